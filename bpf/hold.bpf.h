/* The ways in which a thread waits for user space. hold_events.h explains the protocol. */
#pragma once

#include "shared.bpf.h"

/* Set before loading. Without a command, the verifier need not look at any of the code that holds. */
const volatile bool has_command __weak = false;

static __always_inline bool is_held(const struct process_state *process)
{
    return has_command && process->flags & PROCESS_HELD;
}

/* errand.bpf.c */

/* Sends the errand to every holder. `progress` must be where they look for an errand of its kind. */
__hidden void errand_send(const struct control *control, const struct errand *errand);
/* Waits, without sleeping, for a holder to do its part. Returns false if none will. */
__hidden bool errand_spin(struct control *control, __u64 *progress, const struct errand *errand,
                          struct task_struct *task);

static __always_inline bool holders_can_help(const struct control *control)
{
    return control->holds.holder_count && !control->holds.holders_are_late;
}

static __always_inline __u64 new_errand_id(struct control *control)
{
    return (__u64)next_id(control) * ERRAND_ID_STEP;
}

/* hold.bpf.c */

/* Submits the record of a fork or an exec, and has the task stopped if its process is held. */
__hidden void hold_in_tracepoint(struct control *control, struct process_state *process,
                                 struct task_struct *task, struct task_record *record);
/* The rest are for sleepable programs. The first sends a record, and waits for the answer if held. */
__hidden void hold_in_probe(const struct subject *subject, enum record_type type);
__hidden void hold_until_rings_drain(const struct subject *subject);
/* A task can have one tracer, so a debugger must not reach for its new child while a holder has it. */
__hidden void hold_until_child_is_free(const struct subject *subject);

static __always_inline bool rings_are_filled(const struct control *control, __u32 eighths)
{
    return ring_is_filled(control, RING_HEAP, eighths) || ring_is_filled(control, RING_STEP, eighths) ||
           ring_is_filled(control, RING_STACK, eighths);
}

/* Pauses a command rather than let it overflow a ring. */
static __always_inline void hold_if_filling(const struct subject *subject)
{
    if (rings_are_filled(subject->control, 4))
        hold_until_rings_drain(subject);
}

/* text_guard.bpf.c */

__hidden void text_guard_on_exec(__u32 pid);

/* sched.bpf.c */

/* A parked thread stays runnable, but is recorded as stopped. The second is called if the first said so. */
__hidden bool sched_park_begin(const struct subject *subject);
__hidden void sched_park_end(const struct subject *subject);

/* One call of bpf_loop() makes at most this many turns, so a wait is a loop of such loops. */
enum {
    LOOP_MAX_TURNS = 1 << 23
};
