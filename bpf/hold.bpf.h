/* The ways in which a thread waits for user space. abi/holds.h explains the protocol. */
#pragma once

#include "shared.bpf.h"

/* Set before loading. Without a command, the verifier need not look at any of the code that holds. */
const volatile bool has_command __weak = false;

static __always_inline bool is_held(const struct process_state *process)
{
    return has_command && process->inherited.flags & PROCESS_HELD;
}

/* hold_request.bpf.c */

/* Sends the request to every holder. `progress` must be where they look for a request of its kind. */
__hidden void request_send(const struct globals *globals, const struct hold_request *request);
/* Waits, without sleeping, for a holder to do its part. Returns false if none will. */
__hidden bool request_spin(struct globals *globals, __u64 *progress, const struct hold_request *request,
                           struct task_struct *task);

static __always_inline bool holders_can_help(const struct globals *globals)
{
    return globals->holds.holder_count && !globals->holds.holders_are_late;
}

static __always_inline __u64 new_request_id(struct globals *globals)
{
    return next_id(globals) * REQUEST_ID_STEP;
}

/* hold.bpf.c */

/* Submits the record of a fork or an exec, and has the task stopped if its process is held. */
__hidden void hold_in_tracepoint(struct globals *globals, struct process_state *process,
                                 struct task_struct *task, struct task_record *record);
/* The rest are for sleepable programs. The first sends a record, and waits for the answer if held. */
__hidden void hold_in_probe(const struct traced *traced, enum record_type type);
/* These two are for any process. For the first, see abi/loans.h. */
__hidden void hold_for_loan(const struct traced *traced, bool is_in_interpreter);
__hidden void hold_until_rings_stop(const struct traced *traced);
__hidden void hold_until_rings_drain(const struct traced *traced);
/* A task can have one tracer, so a debugger must not reach for its new child while a holder has it. */
__hidden void hold_until_child_is_free(const struct traced *traced);

static __always_inline bool rings_are_filled(const struct globals *globals, __u32 eighths)
{
    return ring_is_filled(globals, RING_HEAP, eighths) || ring_is_filled(globals, RING_STEP, eighths) ||
           ring_is_filled(globals, RING_STACK, eighths);
}

/* Pauses a command rather than let it overflow a ring. */
static __always_inline void hold_if_filling(const struct traced *traced)
{
    if (rings_are_filled(traced->globals, 4))
        hold_until_rings_drain(traced);
}

/* text_guard.bpf.c */

__hidden void text_guard_on_exec(__u32 pid);

/* sched.bpf.c */

/* A parked thread stays runnable, but is recorded as stopped. The second is called if the first said so. */
__hidden bool sched_park_begin(const struct traced *traced);
__hidden void sched_park_end(const struct traced *traced);

/* One call of bpf_loop() makes at most this many turns, so a wait is a loop of such loops. */
enum {
    LOOP_MAX_TURNS = 1 << 23
};
