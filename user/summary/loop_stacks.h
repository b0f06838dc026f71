/*
 * Tells from a stack whether its thread is in an event loop, asyncio's or uvloop's, and in which task. Python
 * frames have their names from the start, so this need not wait for any look-up. Private to this folder.
 */
#pragma once

#include "base/vector.h"
#include "event/catalog.h"

enum loop_part {
    LOOP_NOT_ASKED,
    LOOP_UNKNOWN, /* the stack has no Python frames, or is cut short */
    LOOP_OUTSIDE,
    LOOP_ITSELF, /* its poll, or its own work between tasks */
    LOOP_TASK
};

struct loop_place {
    enum loop_part part;
    string_id task;     /* the outermost function that the loop has called: a coroutine, or a callback */
    string_id function; /* the innermost Python function, in a loop or not */
};

/* All zeros is ready for use. */
struct loop_stacks {
    VECTOR(struct loop_place) places; /* by stack */
};

struct loop_place loop_stacks_place(struct loop_stacks *stacks, const struct catalog *catalog,
                                    stack_id stack);
void loop_stacks_deinit(struct loop_stacks *stacks);
