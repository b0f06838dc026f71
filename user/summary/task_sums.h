/*
 * Keeps a record in the results of every process and thread that track has seen, and adds up each thread's
 * time. A record's place in its list is track's `number`. Private to this folder.
 */
#pragma once

#include "summary/results.h"
#include "track/observer.h"

/* These add the record if it is new. */
void task_sums_copy_process(struct results *results, const struct tracked_process *tracked);
void task_sums_copy_thread(struct results *results, const struct tracked_thread *tracked, uint64_t now);
void task_sums_free(struct results *results);

void task_sums_add_run_queue_delay(struct results *results, const struct span_fact *wait);

static inline struct process *process_sums_of(const struct results *results,
                                              const struct tracked_process *tracked)
{
    return results->processes.items[tracked->number];
}

static inline struct thread *thread_sums_of(const struct results *results,
                                            const struct tracked_thread *tracked)
{
    return results->threads.items[tracked->number];
}

static inline void task_sums_add_time(struct results *results, const struct time_fact *time)
{
    struct thread *thread = thread_sums_of(results, time->thread);
    times_add_in_state(&thread->times, time->state, time->length);
    if (time->state == TIME_BLOCKED || time->state == TIME_STOPPED)
        thread->blocked_by_reason[time->reason] += time->length;
}

static inline struct origin origin_of(stack_id stack, const struct attribution *by)
{
    return (struct origin){stack, by->kind->index, (uint32_t)by->thread->number};
}
