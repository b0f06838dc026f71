/* Finds the calls of step functions in a stack. Private to this folder. */
#pragma once

#include "code/address_space.h"

/* Writes the entry probe of each call, outermost first, and returns how many there are, up to `capacity`. */
size_t step_frames_find(const struct address_space *space, const struct catalog *catalog,
                        const struct probe_request *request, stack_id stack, const struct probe **entries,
                        size_t capacity);
