#include "decode/tasks.h"

#include <signal.h>

#include "base/loader_names.h"
#include "decode/allocations.h"
#include "decode/pairing.h"

static string_id name_in(const struct decoded_process *process, const struct task_record *record)
{
    return catalog_add_text(process->decoding->catalog, record->name, TASK_NAME_SIZE);
}

/* Control has looked up which program it is that a loader runs. */
static string_id first_name(const struct decoded_process *process, const struct task_record *record)
{
    return is_name_of_loader(record->name)
               ? catalog_add_string(process->decoding->catalog, process->description.name)
               : name_in(process, record);
}

/* An event of the process as a whole. */
static struct event *emit(const struct decoded_process *process, uint64_t time, enum event_type type)
{
    return output_emit(process->decoding->output, time, type, process->description.pid, 0);
}

static void emit_allocator(const struct decoded_process *process, uint64_t time)
{
    if (process->description.allocator)
        emit(process, time, EVENT_ALLOCATOR)->process.name = process->description.allocator;
}

/* Everything that a process starts with, whether inherited or not, comes from its one description. */
static void start_process(struct decoded_process *process, const struct task_record *record)
{
    const struct process_description *description = &process->description;
    uint64_t time = record->record.time;
    bool was_running = description->arrival == ARRIVAL_ADOPTED;
    /* The first thread that is adopted need not be the leader, whose name is the process's. */
    string_id name = was_running ? catalog_add_string(process->decoding->catalog, description->name)
                                 : first_name(process, record);
    process->has_started = true;
    struct event *event = emit(process, time, EVENT_PROCESS_START);
    event->process.name = name;
    event->process.parent_pid = description->parent_pid;
    event->process.was_running = was_running;
    emit(process, time, EVENT_HEAP_MODE)->heap_mode = description->heap;
    tasks_on_heap_mode(process, &description->heap);
    emit_allocator(process, time);
    if (description->has_sched_ended)
        emit(process, time, EVENT_SCHED_END);
    for (unsigned group = GROUP_MARKERS; group < GROUP_LIMIT; group++)
        if (description->dropped_groups >> group & 1)
            pairing_drop_group(process, time, group);
}

static void start_thread(const struct decoded_process *process, const struct task_record *record,
                         enum thread_state state)
{
    if (!pairing_add_thread(process->pairing, record->record.tid))
        return;
    struct event *event = process_emit(process, &record->record, EVENT_THREAD_START);
    event->thread.name = first_name(process, record);
    event->thread.state = (uint8_t)state;
}

static void end_thread(const struct decoded_process *process, uint32_t tid, uint64_t time)
{
    if (!pairing_has_thread(process->pairing, tid))
        return;
    pairing_end_all(process, tid, time, process->is_detached ? STEP_CUT : STEP_ABNORMAL);
    pairing_remove_thread(process->pairing, tid);
    allocations_forget_thread(process->allocations, tid);
    output_emit(process->decoding->output, time, EVENT_THREAD_EXIT, process->description.pid, tid);
}

static enum thread_state state_at_start(const struct record *record)
{
    if (record->flags & TASK_ON_CPU)
        return THREAD_RUNNING;
    return record->flags & TASK_ASLEEP ? THREAD_BLOCKED : THREAD_RUNNABLE;
}

void tasks_on_start(struct decoded_process *process, const struct task_record *record,
                    const struct decoded_process *heap_owner)
{
    if (!process->has_started && process->description.arrival == ARRIVAL_LAUNCHED)
        return;
    if (heap_owner)
        process->heap_pid = heap_owner->heap_pid;
    if (!process->has_started)
        start_process(process, record);
    start_thread(process, record, state_at_start(&record->record));
}

void tasks_on_name(const struct decoded_process *process, const struct task_record *record)
{
    if (pairing_has_thread(process->pairing, record->record.tid))
        process_emit(process, &record->record, EVENT_THREAD_NAME)->thread.name = name_in(process, record);
}

void tasks_on_exec(struct decoded_process *process, const struct task_record *record)
{
    uint64_t time = record->record.time;
    uint32_t former_tid = record->value;
    if (!process->has_started) {
        start_process(process, record);
    } else {
        /* A thread that execs takes over the id of its leader. */
        if (former_tid != record->record.tid)
            end_thread(process, former_tid, time);
        else
            pairing_end_all(process, former_tid, time, STEP_ABNORMAL);
        process->heap_pid = process->description.pid;
        emit(process, time, EVENT_PROCESS_EXEC)->process.name = first_name(process, record);
        emit_allocator(process, time);
    }
    start_thread(process, record, THREAD_RUNNING);
}

void tasks_on_exit(const struct decoded_process *process, const struct task_record *record)
{
    end_thread(process, record->record.tid, record->record.time);
    if (!record_ends_process(&record->record) || !process->has_started)
        return;
    struct event *event = emit(process, record->record.time, EVENT_PROCESS_EXIT);
    event->process.status = record->value;
    /* The OOM killer also chooses a process that is exiting anyway, and then sends it no signal. */
    event->process.was_oom_killed = record->record.flags & TASK_OOM_VICTIM && record->value == SIGKILL;
}

void tasks_on_detached(struct decoded_process *process)
{
    process->is_detached = true;
}

void tasks_on_heap_mode(struct decoded_process *process, const heap_description *heap)
{
    process->is_heap_dropped = heap->mode == HEAP_OFF && heap->over_budget;
}
