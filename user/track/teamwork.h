/*
 * Fills in each step's `team`. Private to this folder.
 *
 * A step of process scope may leave its work to a pool, whose threads are in no step. Nothing tells for whom
 * such a thread works, and neither does its waker, since a pool that is awake takes work from anyone. So its
 * time is a step's for certain only while that is the one such step that is open, apart from those around it.
 * Otherwise it counts for each of them, as time that may be theirs.
 *
 * A *run* is a step whose *parts* are steps on other threads: those of process scope that begin outside any
 * step while it is open. The parts' threads are its workers too, and it does not compete with them for a
 * pool.
 */
#pragma once

#include "track/entries.h"

/* Each of these four needs the threads that work for the step to have been charged. */

/* The step is about to be put into its context, and has just been. */
void teamwork_prepare(const struct step_entry *step);
void teamwork_join(struct step_entry *step, uint64_t now);
/* Brings the `team` of a step that is in a context up to now. */
void teamwork_settle(struct step_entry *step, uint64_t now);
/* It is about to be taken out of its context. */
void teamwork_leave(struct step_entry *step, uint64_t now);

/* For each piece of a thread's time, as it is charged. */
static inline void teamwork_add_time(const struct thread_entry *thread, enum time_state state,
                                     uint64_t length)
{
    const struct step_entry *step = own_step(thread);
    if (!thread->process->shared_step || (step && !step->teaming.is_in_part))
        return;
    struct effort *effort = step ? &thread->process->team.of_parts : &thread->process->team.of_pool;
    effort->on_cpu += state == TIME_ON_CPU ? length : 0;
    effort->runnable += state == TIME_RUNNABLE ? length : 0;
}

/* A thread is busy while it is on a CPU or waits for one. */
void teamwork_set_busy(struct thread_entry *thread, bool is_busy, uint64_t now);
void teamwork_note_cpu(struct process_entry *process, uint32_t cpu);
