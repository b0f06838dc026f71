#include "capture/follow.h"

#include "base/clock.h"
#include "capture/budget.h"
#include "capture/halide.h"
#include "capture/holds.h"
#include "capture/moved_text.h"
#include "capture/probing.h"
#include "capture/pump.h"
#include "capture/readings.h"
#include "capture/space.h"
#include "capture/stacks.h"
#include "capture/task_events.h"
#include "target/proc.h"

enum {
    MAX_ADOPTING_PASSES = 4
};
#define LAZY_REFRESH_NS (10 * NS_PER_S)
/*
 * Placing a process's probes takes about half of this, and holds up every fork on the host. So when a live
 * target's last child lived for less, its next is probed only once it has lived for longer.
 */
#define BRIEF_LIFE_NS (2 * NS_PER_MS)

static struct process *add_process(struct capture *capture, pid_t pid, uint32_t slot,
                                   const struct target_options *options)
{
    struct process *process = NEW(struct process);
    *process = (struct process){
        .pid = pid, .anchor = pid, .slot = slot, .options = options, .threads = TABLE_OF(struct thread *)};
    process->state = &capture->programs->processes[slot];
    process->serial = process->state->serial;
    process->state->ticket = process->ticket = capture->last_ticket += TICKET_STEP;
    process->state->hold.anchor = (uint32_t)pid;
    capture->by_slot[slot] = process;
    table_set_pointer(&capture->running, (uint64_t)pid, process);
    vector_push(&capture->processes, process);
    return process;
}

static int check_adoptable(const struct capture *capture, pid_t pid, struct proc_status *status,
                           pid_t *anchor)
{
    TRY(proc_read_status(pid, status));
    if (status->pid != pid)
        return fail(-EINVAL,
                    "%d is a thread of process %d; give -p %d, and use `report --thread` to see one thread",
                    pid, status->pid, status->pid);
    if (pid == getpid() || holders_include(capture->holders, pid))
        return fail(-EINVAL, "heapstep cannot trace itself; give another pid");
    if (table_find(&capture->running, (uint64_t)pid))
        return fail(-EEXIST, "process %d is traced already", pid);
    *anchor = status->has_memory ? pid : proc_find_live_thread(pid, 0);
    TRY(*anchor);
    if (!*anchor && status->is_zombie)
        return fail(-ESRCH, "process %d has exited; give the pid of a running process", pid);
    if (!*anchor)
        return fail(-ESRCH, "%d (%s) is a kernel thread, or is exiting; give the pid of a running program",
                    pid, status->name);
    return 0;
}

/* A thread not yet adopted can start another behind the iterator, so it runs until the counts agree. */
static int adopt_threads(struct capture *capture, const struct process *process)
{
    for (int pass = 0; pass < MAX_ADOPTING_PASSES; pass++) {
        TRY(programs_adopt(capture->programs, process->pid, process->slot, pass > 0));
        struct proc_status status;
        int result = proc_read_status(process->pid, &status);
        if (error_is_shortage(-result))
            return result;
        if (result < 0 || status.thread_count == process->state->thread_count)
            break;
    }
    return 0;
}

struct process *follow_adopt(struct capture *capture, pid_t pid, const struct target_options *options)
{
    struct proc_status status;
    pid_t anchor;
    int result = check_adoptable(capture, pid, &status, &anchor);
    int slot = result < 0 ? result : programs_take_slot(capture->programs);
    if (slot < 0) {
        errno = -slot;
        return NULL;
    }
    struct process_state *state = &capture->programs->processes[slot];
    state->serial = programs_next_id(capture->programs);
    state->image = programs_next_id(capture->programs);
    state->flags = options->ignore_children ? PROCESS_IGNORE_CHILDREN : 0;

    struct process *process = add_process(capture, pid, (uint32_t)slot, options);
    snprintf(process->name, sizeof(process->name), "%s", status.name);
    process->anchor = anchor;
    process->parent_pid = status.parent_pid;
    process->was_running = process->is_loaded = true;
    process->heap_pid = (uint32_t)pid;
    process->dropped_groups = options->lazy_libraries ? 1ULL << GROUP_PROCESS : 0;
    process->heap_mode = process->granted_mode =
        options->heap_mode == HEAP_AUTO ? HEAP_EXACT : options->heap_mode;
    /* Its unwind rules are in place before its first stack is taken, at the price of a second look later. */
    result = options->lazy_libraries ? 0 : space_refresh(capture, process, true);
    if (result == 0)
        result = hooks_attach_scheduler(&capture->programs->hooks);
    if (result == 0)
        result = pump_start(capture);
    if (result == 0)
        result = adopt_threads(capture, process);
    if (result < 0 || !state->thread_count) {
        if (result == 0)
            result = fail(-ESRCH, "process %d has exited, or is traced already", pid);
        follow_forget(capture, process);
        errno = -result;
        return NULL;
    }
    process->cpu_before_ns = proc_cpu_ns(pid);
    if (!capture->request)
        capture->request = options->probes;
    probing_invalidate(process, output_now(&capture->output), GAP_LIBRARY, true);
    return process;
}

static void mark_gone(struct capture *capture, struct process *process)
{
    moved_text_release(capture, process);
    probing_stop(capture, process);
    if (table_find_pointer(&capture->running, (uint64_t)process->pid) == process)
        table_remove(&capture->running, (uint64_t)process->pid);
}

void follow_remove(struct capture *capture, struct process *process)
{
    process->is_removed = true;
    process->state->enabled_groups = 0;
    mark_gone(capture, process);
    programs_release(capture->programs, process->slot);
}

static void on_fork(struct capture *capture, const struct task_record *record)
{
    const struct process *parent = capture->by_slot[record->value % MAX_PROCESSES];
    if (!parent) {
        programs_release(capture->programs, record->record.slot);
        return;
    }
    struct process *child = add_process(capture, (pid_t)record->pid, record->record.slot, parent->options);
    memcpy(child->name, record->name, sizeof(child->name) - 1);
    child->parent_pid = parent->pid;
    child->is_held = parent->is_held;
    child->birth_time = record->record.time;
    if (parent->has_brief_children && !child->is_held)
        child->probe_after = child->birth_time + BRIEF_LIFE_NS;
    child->is_stopped = parent->is_stopped;
    child->is_loaded = parent->is_loaded;
    child->heap_mode = parent->heap_mode;
    child->granted_mode = parent->granted_mode;
    child->dropped_groups = parent->dropped_groups;
    child->allocator = parent->allocator;
    child->heap_pid = record->record.flags & TASK_SHARES_VM ? parent->heap_pid : record->pid;
    space_inherit(capture, child, parent);
    probing_inherit(child, parent, record->record.time, record->hold);
    holds_add(child, record);
}

static void on_exec(struct capture *capture, struct process *process, const struct task_record *record)
{
    memcpy(process->name, record->name, sizeof(process->name) - 1);
    process->is_loaded = process->options->lazy_libraries;
    process->allocator = 0;
    bool has_moved = record->value != (uint32_t)process->anchor || process->anchor != process->pid;
    if (has_moved || process->is_rebinding) {
        process->is_rebinding = false;
        probing_stop(capture, process);
        probing_rebind(capture, process, process->pid);
    }
    probing_invalidate(process, record->record.time, GAP_EXEC, record->hold);
}

static void on_thread_exit(struct capture *capture, struct process *process, const struct task_record *record)
{
    process->exited_threads_cpu_ns += record->cpu_ns;
    if (record->record.flags & TASK_LAST && !process->is_removed) {
        struct process *parent = table_find_pointer(&capture->running, (uint64_t)process->parent_pid);
        if (parent)
            parent->has_brief_children = record->record.time < process->birth_time + BRIEF_LIFE_NS;
        process->has_exited = true;
        process->is_rebinding = false;
        mark_gone(capture, process);
        capture->command_has_exited |= process->pid == capture->launch.pid;
    } else if (record->record.tid == (uint32_t)process->anchor && record->record.flags & TASK_ALONE) {
        process->is_rebinding = true;
        probing_invalidate(process, record->record.time, GAP_LEADER_EXIT, false);
    }
}

static void on_change(struct capture *capture, struct process *process, const struct task_record *record)
{
    if (record->record.type == RECORD_EXEC) {
        on_exec(capture, process, record);
    } else if (record->record.type == RECORD_LIBRARIES) {
        process->is_loaded = true;
        probing_invalidate(process, record->record.time, GAP_LIBRARY, record->hold);
    } else if (record->record.type == RECORD_PAUSE) {
        holds_report_pause(capture, (pid_t)record->record.tid, record->cpu_ns);
    }
    holds_add(process, record);
}

void follow_record(struct capture *capture, const struct task_record *record)
{
    struct process *process = capture->by_slot[record->record.slot % MAX_PROCESSES];
    if (record->record.type == RECORD_THREAD_START && record->record.flags & TASK_FIRST)
        on_fork(capture, record);
    else if (process && record->record.type == RECORD_THREAD_EXIT)
        on_thread_exit(capture, process, record);
    else if (process && !process->is_removed)
        on_change(capture, process, record);
}

static void rebind(struct capture *capture, struct process *process)
{
    pid_t anchor = proc_find_live_thread(process->pid, process->anchor);
    if (anchor <= 0)
        return;
    process->is_rebinding = false;
    probing_rebind(capture, process, anchor);
    probing_report_gap(capture, process, process->sync.since, GAP_LEADER_EXIT);
    process->sync.since = 0;
    probing_invalidate(process, output_now(&capture->output), GAP_LIBRARY, false);
}

void follow_sync(struct capture *capture)
{
    uint64_t now = clock_now_ns();
    capture->has_deferred_sync = false;
    vector_for_each(entry, &capture->processes) {
        struct process *process = *entry;
        if (process->options->lazy_libraries && now > process->last_snapshot_time + LAZY_REFRESH_NS)
            probing_invalidate(process, output_now(&capture->output), GAP_LIBRARY, false);
        if (!process->sync.since || process->has_exited || process->is_removed || process->is_stopped)
            continue;
        if (output_now(&capture->output) < process->probe_after || !holds_are_settled(capture, process)) {
            capture->has_deferred_sync = true;
            continue;
        }
        if (process->is_rebinding)
            rebind(capture, process);
        if (process->is_rebinding)
            continue;
        probing_sync(capture, process);
        readings_take(capture, process);
    }
}

void follow_forget(struct capture *capture, struct process *process)
{
    mark_gone(capture, process);
    budget_settle(capture, process);
    stacks_forget(capture, process);
    halide_forget(process);
    task_events_forget(process);
    space_deinit(capture, process);
    vector_free(&process->holds);
    vector_free(&process->former_anchors);
    programs_return_slot(capture->programs, process->slot);
    capture->by_slot[process->slot] = NULL;
    for (size_t i = 0; i < capture->processes.count; i++)
        if (capture->processes.items[i] == process)
            vector_remove(&capture->processes, i);
    free(process);
}
