#include "track/task_lifecycle.h"

#include "track/teamwork.h"

/* Exits */

void task_lifecycle_exit_thread(const struct task_lifecycle *lifecycle, struct thread_entry *thread)
{
    if (thread->view.has_exited)
        return;
    thread_states_end_span(lifecycle->states, thread);
    open_steps_end_own(lifecycle->steps, thread, STEP_ABNORMAL);
    teamwork_set_busy(thread, false, lifecycle->environment->stream.now);
    live_heap_on_thread_exit(lifecycle->heap, thread);
    task_table_retire_thread(lifecycle->tasks, thread);
    NOTIFY(lifecycle->environment, thread_changed, &thread->view);
}

/* What exec and exit both take away. */
static void end_program(const struct task_lifecycle *lifecycle, struct process_entry *process)
{
    vector_for_each(thread, &process->threads)
        open_steps_end_own(lifecycle->steps, *thread, STEP_ABNORMAL);
    open_steps_end_others(lifecycle->steps, process, STEP_ABNORMAL);
    live_heap_abandon(lifecycle->heap, process);
    NOTIFY(lifecycle->environment, program_ended, &process->view);
}

void task_lifecycle_exit_process(const struct task_lifecycle *lifecycle, struct process_entry *process,
                                 uint32_t status)
{
    if (process->view.has_exited)
        return;
    while (process->threads.count)
        task_lifecycle_exit_thread(lifecycle, *vector_last(&process->threads));
    end_program(lifecycle, process);
    process->view.end = lifecycle->environment->stream.now;
    process->view.status = status;
    task_table_retire_process(lifecycle->tasks, process);
    NOTIFY(lifecycle->environment, process_changed, &process->view);
}

/* Processes */

static struct process_entry *add_process(const struct task_lifecycle *lifecycle, uint32_t pid)
{
    const struct event_stream *stream = &lifecycle->environment->stream;
    struct process_entry *earlier = task_table_find_process(lifecycle->tasks, pid);
    if (earlier)
        task_lifecycle_exit_process(lifecycle, earlier, 0);
    struct process_entry *process = task_table_add_process(lifecycle->tasks, pid);
    process->view.start = stream->now;
    process->view.selected = filter_selects_pid(stream->filter, pid);
    process->view.coverage = coverage_of_new_process(lifecycle->coverage);
    NOTIFY(lifecycle->environment, process_changed, &process->view);
    return process;
}

struct process_entry *task_lifecycle_process(const struct task_lifecycle *lifecycle, uint32_t pid)
{
    return task_table_find_process(lifecycle->tasks, pid) ?: add_process(lifecycle, pid);
}

static struct process_entry *live_process(const struct task_lifecycle *lifecycle, uint32_t pid)
{
    struct process_entry *process = task_table_find_process(lifecycle->tasks, pid);
    return process && !process->view.has_exited ? process : add_process(lifecycle, pid);
}

void task_lifecycle_start_process(const struct task_lifecycle *lifecycle, const struct event *event)
{
    struct process_entry *process = add_process(lifecycle, event->pid);
    process->view.name = event->process.name;
    process->view.parent_pid = event->process.parent_pid;
    process->view.was_running = event->process.was_running;
    NOTIFY(lifecycle->environment, process_changed, &process->view);
}

void task_lifecycle_exec(const struct task_lifecycle *lifecycle, struct process_entry *process,
                         string_id name)
{
    end_program(lifecycle, process);
    process->view.name = name;
    NOTIFY(lifecycle->environment, process_changed, &process->view);
    vector_for_each(thread, &process->threads)
        task_lifecycle_name_thread(lifecycle, *thread, name);
}

/* Threads */

void task_lifecycle_name_thread(const struct task_lifecycle *lifecycle, struct thread_entry *thread,
                                string_id name)
{
    const struct event_stream *stream = &lifecycle->environment->stream;
    /* The filter may select the thread under one of its names only. */
    thread_states_charge_time(lifecycle->states, thread);
    thread->view.name = name;
    thread->matches =
        thread->process->view.selected &&
        filter_selects_thread(stream->filter, thread->view.tid, catalog_string(stream->catalog, name));
    /*
     * A new thread has its parent's name until it gets its own, and that match alone is no reason to list it.
     */
    thread->view.selected = thread->matches || thread->has_had_origins;
    NOTIFY(lifecycle->environment, thread_changed, &thread->view);
}

static struct thread_entry *add_thread(const struct task_lifecycle *lifecycle, struct process_entry *process,
                                       uint32_t tid, string_id name)
{
    struct thread_entry *earlier = task_table_find_thread(lifecycle->tasks, tid);
    if (earlier)
        task_lifecycle_exit_thread(lifecycle, earlier);
    struct thread_entry *thread = task_table_add_thread(lifecycle->tasks, process, tid);
    thread_states_start(lifecycle->states, thread);
    task_lifecycle_name_thread(lifecycle, thread, name ?: process->view.name);
    return thread;
}

struct thread_entry *task_lifecycle_find_thread(const struct task_lifecycle *lifecycle,
                                                const struct event *event)
{
    struct thread_entry *thread = task_table_find_thread(lifecycle->tasks, event->tid);
    if (!thread || thread->view.pid != event->pid)
        return NULL;
    if (!thread->process->view.has_exited)
        return thread;
    /* Once a new process has the pid, no event can be the old one's. */
    const struct process_entry *latest = task_table_find_process(lifecycle->tasks, event->pid);
    return !latest || latest == thread->process ? thread : NULL;
}

struct thread_entry *task_lifecycle_thread(const struct task_lifecycle *lifecycle, const struct event *event)
{
    struct thread_entry *thread = task_lifecycle_find_thread(lifecycle, event);
    if (thread)
        return thread;
    thread = add_thread(lifecycle, task_lifecycle_process(lifecycle, event->pid), event->tid, 0);
    if (thread->process->view.has_exited)
        task_lifecycle_exit_thread(lifecycle, thread);
    return thread;
}

struct thread_entry *task_lifecycle_live_thread(const struct task_lifecycle *lifecycle,
                                                const struct event *event)
{
    struct thread_entry *thread = task_lifecycle_find_thread(lifecycle, event);
    if (thread && !thread->view.has_exited)
        return thread;
    return add_thread(lifecycle, live_process(lifecycle, event->pid), event->tid, 0);
}

struct thread_entry *task_lifecycle_start_thread(const struct task_lifecycle *lifecycle,
                                                 const struct event *event)
{
    struct thread_entry *thread = task_lifecycle_find_thread(lifecycle, event);
    /* A thread of a live target can be found twice, or act before it is announced. */
    if (thread && !thread->view.has_exited) {
        if (event->thread.name)
            task_lifecycle_name_thread(lifecycle, thread, event->thread.name);
        return thread;
    }
    thread = add_thread(lifecycle, live_process(lifecycle, event->pid), event->tid, event->thread.name);
    thread_states_set_first_state(lifecycle->states, thread, event->thread.state);
    return thread;
}
