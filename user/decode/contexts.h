/*
 * The contexts of one process, and which of them each thread runs. Private to this folder.
 *
 * A context is a stack with open steps on it: a thread's own, or a fiber's. A fiber is known only while it
 * has some. A thread is taken to run the context on whose stack its latest record was made, and EVENT_CONTEXT
 * says when that changes. So a program whose threads stay on their own stacks has no such event.
 */
#pragma once

#include "decode/stack_match.h"

/* A thread, as the one that runs contexts. */
struct runner {
    uint64_t stack_top; /* 0 until it has hit a step's probe */
    bool is_on_main_stack;
    struct context own;
    struct context *running; /* NULL for a fiber that is in no step */
};

void runner_init(struct runner *runner, uint32_t tid);
void runner_deinit(struct runner *runner);
/* Fibers' stacks may lie in this range too. */
bool runner_may_own(const struct runner *runner, uint64_t sp);

struct contexts *contexts_create(void);
void contexts_destroy(struct contexts *contexts);

struct found_context {
    struct context *context; /* NULL if the place is in no step, or if that cannot be told */
    struct context *guess;   /* in that last case, the likeliest; otherwise NULL */
};

struct found_context contexts_find(const struct decoded_process *process, struct contexts *contexts,
                                   struct runner *runner, const struct place *place);
/* For a place that is in none. It is the runner's own or a new fiber, which then gets this number. */
struct context *contexts_add(struct contexts *contexts, struct runner *runner, const struct place *place,
                             uint64_t number);
/* A step is about to begin there. Its event tells of the switch. */
void contexts_enter(struct contexts *contexts, struct runner *runner, struct context *context,
                    const struct place *place);
/* The runner is seen in this context, or with NULL in a fiber that is in no step. */
void contexts_switch(const struct decoded_process *process, struct runner *runner, struct context *context,
                     const struct record *record);
/* Forgets a fiber that has no open step. It takes any context, and NULL. */
void contexts_drop_if_empty(struct contexts *contexts, struct context *context);

/* Whether any step has been on a fiber. */
bool contexts_have_had_fibers(const struct contexts *contexts);
size_t contexts_fiber_count(const struct contexts *contexts);
/* Fibers are in the order of their addresses, and dropping one moves only those after it. */
struct context *contexts_fiber_at(const struct contexts *contexts, size_t index);
/* The index of the first whose stack could hold this address. */
size_t contexts_first_fiber_above(const struct contexts *contexts, uint64_t address);

/* Whether the place shows that this step of the context has been left. */
bool contexts_is_frame_gone(const struct decoded_process *process, struct contexts *contexts,
                            const struct runner *runner, const struct context *context,
                            const struct open_step *step, const struct place *place);
