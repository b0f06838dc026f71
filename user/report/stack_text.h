/* Stacks as people want to read them: the user's own code first. The caller frees each text, which is raw. */
#pragma once

#include "event/catalog.h"

/* Without return type, template arguments and parameters: `std::vector<>::push_back`. */
char *stack_short_name(const char *function);
/* Whether the frame is the C, C++ or Rust runtime's, or an allocator's. */
bool stack_is_runtime(const struct catalog *catalog, const struct frame_cursor *frame);
/* Moves a zeroed cursor to the frame that a stack should be known by. False if the stack is empty. */
bool stack_lead(const struct catalog *catalog, stack_id stack, struct frame_cursor *frame);
/*
 * `cache_put  pool.cc:61  < handle_request < worker`, with as many callers as fit in `width`.
 * `<<` stands where frames of the runtime, or without a name, are left out.
 */
char *stack_label(const struct catalog *catalog, stack_id stack, size_t width);
/* For CPU samples, where the innermost function matters: `memset in fill_buffer  pool.cc:22`. */
char *stack_cpu_label(const struct catalog *catalog, stack_id stack, size_t width);
/* `cache_put  pool.cc:61` */
char *stack_frame_text(const struct frame_cursor *frame);
/* Up to `depth` of the user's functions, without what changes between builds, to match sites of two traces.
 */
char *stack_identity(const struct catalog *catalog, stack_id stack, size_t depth);
