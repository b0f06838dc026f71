/*
 * Follows each thread between running, runnable and blocked. Private to this folder.
 *
 * Every moment of a thread's life is in exactly one state, so its times add up to the wall time whatever
 * events are missing. A missing event only moves time from one state to another.
 *
 * Time is reported in two ways. A span lasts until the state changes. Charging cuts the same time finer: it
 * must be done just before anything changes that decides whose the time is, such as the thread's step.
 */
#pragma once

#include "track/entries.h"

/* Each thread's state is in its own entry, so this has only what it borrows. */
struct thread_states {
    const struct environment *environment;
    struct trace_coverage *coverage;
};

/* A new thread counts as running. */
void thread_states_start(const struct thread_states *states, struct thread_entry *thread);
/* Takes the state that EVENT_THREAD_START gives, if an event will come to end it. */
void thread_states_set_first_state(const struct thread_states *states, struct thread_entry *thread,
                                   enum thread_state state);

/* Its process's scheduler events are about to come again, after a time without. */
void thread_states_forget(const struct thread_states *states, struct thread_entry *thread);

/* Adds the time since the last charge to the thread's clock, and reports it. */
void thread_states_charge_time(const struct thread_states *states, struct thread_entry *thread);
/* Charges, and reports the span so far. The state stays as it is, in a new span. */
void thread_states_end_span(const struct thread_states *states, struct thread_entry *thread);
/* The span so far, without ending it. */
struct span_fact thread_states_open_span(const struct thread_states *states,
                                         const struct thread_entry *thread);

/* False once the thread has exited, and while its process has no scheduler events. */
static inline bool thread_states_are_followed(const struct thread_entry *thread)
{
    return !thread->view.has_exited && !thread->process->view.coverage.sched.ended_at;
}

static inline bool thread_states_is_known(const struct thread_entry *thread)
{
    return thread_states_are_followed(thread) && !thread->clock.is_unknown;
}

/* The next three are for a thread whose states are followed. */
void thread_states_switch_out(const struct thread_states *states, struct thread_entry *thread,
                              const struct event *event);
void thread_states_wake(const struct thread_states *states, struct thread_entry *thread,
                        const struct event *event);
void thread_states_switch_in(const struct thread_states *states, struct thread_entry *thread,
                             const struct event *event);

/* Ends a wait whose end no scheduler event told of. */
void thread_states_repair(const struct thread_states *states, struct thread_entry *thread);

/* The thread has done something that it can do only on a CPU. */
static inline void thread_states_seen_running(const struct thread_states *states, struct thread_entry *thread)
{
    if (thread->clock.span.state != THREAD_RUNNING)
        thread_states_repair(states, thread);
}
