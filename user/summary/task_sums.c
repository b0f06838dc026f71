#include "summary/task_sums.h"

void task_sums_copy_process(struct results *results, const struct tracked_process *tracked)
{
    if (tracked->number == results->processes.count)
        vector_push(&results->processes, NEW(struct process));
    struct process *process = process_sums_of(results, tracked);
    process->pid = tracked->pid;
    process->parent_pid = tracked->parent_pid;
    process->index = (uint32_t)tracked->number;
    process->name = tracked->name;
    process->allocator = tracked->coverage.allocator;
    process->heap_mode = tracked->coverage.heap_mode;
    process->start = tracked->start;
    process->end = tracked->end;
    process->status = tracked->status;
    process->selected = tracked->selected;
    process->was_running = tracked->was_running;
    process->has_exited = tracked->has_exited;
    process->was_oom_killed = tracked->was_oom_killed;
}

void task_sums_copy_thread(struct results *results, const struct tracked_thread *tracked, uint64_t now)
{
    bool is_new = tracked->number == results->threads.count;
    if (is_new)
        vector_push(&results->threads, NEW(struct thread));
    struct thread *thread = thread_sums_of(results, tracked);
    thread->start = is_new ? now : thread->start;
    thread->end = tracked->has_exited && !thread->has_exited ? now : thread->end;
    thread->process = process_sums_of(results, tracked->process);
    thread->pid = tracked->pid;
    thread->tid = tracked->tid;
    thread->index = (uint32_t)tracked->number;
    thread->name = tracked->name;
    thread->selected = tracked->selected;
    thread->has_exited = tracked->has_exited;
}

void task_sums_free(struct results *results)
{
    vector_for_each(thread, &results->threads) {
        distribution_deinit(&(*thread)->run_queue_delays);
        free(*thread);
    }
    vector_for_each(process, &results->processes) {
        vector_free(&(*process)->readings);
        vector_free(&(*process)->pins);
        vector_free(&(*process)->coverage_changes);
        vector_free(&(*process)->gaps);
        free(*process);
    }
    vector_free(&results->threads);
    vector_free(&results->processes);
    distribution_deinit(&results->run_queue_delays);
}

void task_sums_add_run_queue_delay(struct results *results, const struct span_fact *wait)
{
    distribution_add(&thread_sums_of(results, wait->by.thread)->run_queue_delays, wait->end - wait->begin);
    distribution_add(&results->run_queue_delays, wait->end - wait->begin);
}
