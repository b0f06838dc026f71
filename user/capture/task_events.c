#include "capture/task_events.h"

#include "capture/follow.h"
#include "capture/heap_events.h"
#include "capture/readings.h"
#include "capture/step_events.h"

static string_id name_of(struct capture *capture, const struct task_record *record)
{
    return catalog_add_text(capture->catalog, record->name, TASK_NAME_SIZE);
}

static struct event *emit_process_event(struct capture *capture, const struct process *process, uint64_t time,
                                        enum event_type type)
{
    return output_emit(&capture->output, time, type, (uint32_t)process->pid, 0);
}

static void announce(struct capture *capture, struct process *process, uint64_t time, string_id name)
{
    process->is_announced = true;
    struct event *event = emit_process_event(capture, process, time, EVENT_PROCESS_START);
    event->process.name = name;
    event->process.parent_pid = (uint32_t)process->parent_pid;
    event->process.was_running = process->was_running;
    event = emit_process_event(capture, process, time, EVENT_HEAP_MODE);
    event->heap_mode.mode = (uint8_t)process->heap_mode;
    event->heap_mode.interval = process->heap_mode == HEAP_SAMPLED ? process->options->heap_interval : 0;
    event->heap_mode.over_budget = process->options->heap_mode == HEAP_AUTO &&
                                   process->heap_mode == process->granted_mode &&
                                   process->heap_mode != HEAP_EXACT;
    if (process->allocator)
        emit_process_event(capture, process, time, EVENT_ALLOCATOR)->process.name = process->allocator;
}

static void start_thread(struct capture *capture, struct process *process, const struct task_record *record,
                         enum thread_state state)
{
    if (table_find(&process->threads, record->record.tid))
        return;
    struct thread *thread = NEW(struct thread);
    thread->tid = record->record.tid;
    table_set_pointer(&process->threads, thread->tid, thread);
    struct event *event = emit_for(capture, process, &record->record, EVENT_THREAD_START);
    event->thread.name = name_of(capture, record);
    event->thread.state = (uint8_t)state;
}

static void free_thread(struct thread *thread)
{
    vector_free(&thread->steps);
    free(thread);
}

static void end_thread(struct capture *capture, struct process *process, uint32_t tid, uint64_t time)
{
    struct thread *thread = table_find_pointer(&process->threads, tid);
    if (!thread)
        return;
    step_events_end_all(capture, process, thread, time, ~0ULL,
                        process->is_removed ? STEP_CUT : STEP_ABNORMAL);
    heap_events_forget_thread(process, thread);
    output_emit(&capture->output, time, EVENT_THREAD_EXIT, (uint32_t)process->pid, tid);
    table_remove(&process->threads, tid);
    free_thread(thread);
}

static void on_start(struct capture *capture, struct process *process, const struct task_record *record)
{
    if (!process->is_announced)
        announce(capture, process, record->record.time,
                 process->was_running ? catalog_add_string(capture->catalog, process->name)
                                      : name_of(capture, record));
    enum thread_state state = record->record.flags & TASK_ASLEEP ? THREAD_BLOCKED : THREAD_RUNNABLE;
    start_thread(capture, process, record, record->record.flags & TASK_ON_CPU ? THREAD_RUNNING : state);
}

static void on_exec(struct capture *capture, struct process *process, const struct task_record *record)
{
    uint64_t time = record->record.time;
    if (process->awaits_exec) {
        process->awaits_exec = false;
        announce(capture, process, time, name_of(capture, record));
    } else {
        struct thread *thread = table_find_pointer(&process->threads, record->value);
        if (record->value != record->record.tid)
            end_thread(capture, process, record->value, time);
        else if (thread)
            step_events_end_all(capture, process, thread, time, ~0ULL, STEP_ABNORMAL);
        process->heap_pid = (uint32_t)process->pid;
        emit_process_event(capture, process, time, EVENT_PROCESS_EXEC)->process.name =
            name_of(capture, record);
        if (process->allocator)
            emit_process_event(capture, process, time, EVENT_ALLOCATOR)->process.name = process->allocator;
    }
    start_thread(capture, process, record, THREAD_RUNNING);
}

static void on_task_exit(struct capture *capture, struct process *process, const struct task_record *record)
{
    end_thread(capture, process, record->record.tid, record->record.time);
    if (!(record->record.flags & TASK_LAST))
        return;
    capture->command_has_failed |= process->awaits_exec;
    if (process->is_announced)
        emit_process_event(capture, process, record->record.time, EVENT_PROCESS_EXIT)->process.status =
            record->value;
    follow_forget(capture, process);
}

void task_events_deliver(struct capture *capture, struct process *process, const struct record *record)
{
    const struct task_record *task = (const struct task_record *)record;
    if (record->type == RECORD_EXEC)
        on_exec(capture, process, task);
    else if (record->type == RECORD_THREAD_EXIT)
        on_task_exit(capture, process, task);
    else if (process->awaits_exec)
        return;
    else if (record->type == RECORD_THREAD_START)
        on_start(capture, process, task);
    else if (record->type == RECORD_THREAD_NAME && table_find(&process->threads, record->tid))
        emit_for(capture, process, record, EVENT_THREAD_NAME)->thread.name = name_of(capture, task);
    else if (record->type == RECORD_MEMORY)
        readings_deliver(capture, process, (const struct memory_record *)record);
}

void task_events_cut_steps(struct capture *capture, struct process *process, uint64_t time, uint64_t groups)
{
    process->cut_groups |= groups;
    table_for_each(struct thread *, thread, &process->threads)
        step_events_end_all(capture, process, *thread, time, groups, STEP_CUT);
}

void task_events_forget(struct process *process)
{
    table_for_each(struct thread *, thread, &process->threads)
        free_thread(*thread);
    table_free(&process->threads);
    vector_free(&process->reallocating);
}
