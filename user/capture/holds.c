#include "capture/holds.h"

#include "capture/probing.h"
#include "capture/readings.h"

int holds_start_holders(struct capture *capture)
{
    if (capture->holders)
        return 0;
    struct holder_maps maps = programs_holder_maps(capture->programs);
    maps.clock_offset = capture->output.clock_offset;
    capture->holders = holders_create(&maps, &capture->programs->control->holds, capture->wake_fd);
    return capture->holders ? 0 : -EAGAIN;
}

int holds_start(struct capture *capture)
{
    TRY(holds_start_holders(capture));
    if (!capture->lease)
        capture->lease = lease_create(&capture->programs->control->holds, capture->output.clock_offset);
    return capture->lease ? 0 : -EAGAIN;
}

void holds_check_holders(struct capture *capture)
{
    if (!capture->holders)
        return;
    for (unsigned i = 0; capture->programs->control->holds.holders_are_late && i < MAX_HOLDERS; i++)
        holders_nudge(capture->holders, i);
    if (!holders_poll(capture->holders))
        output_warn(&capture->output, WARN_ONLY,
                    "A helper process of heapstep was killed, so from then on no fork or exec was held, and "
                    "no moved code was repaired.");
}

void holds_add(struct process *process, const struct task_record *record)
{
    if (record->hold)
        vector_push(&process->holds, (struct hold){record->hold, (pid_t)record->record.tid,
                                                   record->record.time, record->record.type});
}

bool holds_are_pending(const struct capture *capture)
{
    for (size_t i = 0; capture->lease && i < capture->processes.count; i++)
        if (capture->processes.items[i]->holds.count)
            return true;
    return false;
}

bool holds_may_park(const struct capture *capture)
{
    for (size_t i = 0; capture->lease && i < capture->processes.count; i++)
        if (capture->processes.items[i]->state->thread_count > 1)
            return true;
    return false;
}

static bool is_parked(const struct hold *hold)
{
    return hold->reason != RECORD_THREAD_START && hold->reason != RECORD_EXEC;
}

bool holds_are_settled(struct capture *capture, struct process *process)
{
    struct hold_state *state = &process->state->hold;
    __u64 progress = __atomic_load_n(&state->errand, __ATOMIC_SEQ_CST);
    if (!process->holds.count || !progress || errand_stage(progress) == ERRAND_HELD)
        return true;
    const struct hold *latest = vector_last(&process->holds);
    uint64_t now = output_now(&capture->output);
    /* A task that is being checked has only to get a CPU, which on a busy machine may take long. */
    bool has_time = now < latest->since + ERRAND_PATIENCE_NS || errand_stage(progress) != ERRAND_WANTED;
    if ((has_time && holders_poll(capture->holders)) ||
        !__atomic_compare_exchange_n(&state->errand, &progress, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return false;
    capture->programs->control->holds.holders_are_late = true;
    if (!is_parked(latest) || errand_stage(progress) != ERRAND_WANTED) {
        state->lapse_time = now;
        state->lapsed = latest->number;
    }
    return true;
}

bool holds_have_lapsed(struct capture *capture, const struct process *process)
{
    const struct hold_state *state = &process->state->hold;
    if (!process->is_held)
        return false;
    /* The kernel lets go the tracees of a holder that dies. */
    bool was_stopped = __atomic_load_n(&state->errand, __ATOMIC_SEQ_CST);
    return __atomic_load_n(&state->lapsed, __ATOMIC_SEQ_CST) > state->answered ||
           (was_stopped && !holders_poll(capture->holders));
}

void holds_report_pause(struct capture *capture, pid_t tid, uint64_t duration)
{
    struct event *event = &output_note(&capture->output, EVENT_PAUSE, 0)->event;
    event->tid = (uint32_t)tid;
    event->interval.duration = duration;
}

/*
 * Probes are bound to one thread, and go silent when it exits. A thread that has left before may still seem
 * to be alive; and the one that is chosen may exit while its probes are being placed.
 */
static void move_anchor(struct capture *capture, struct process *process, const struct hold *hold)
{
    const int most_moves = 4;
    int moves = 0;
    while (moves < most_moves && (moves ? !proc_is_live(process->anchor) : process->anchor == hold->tid)) {
        vector_push(&process->former_anchors, process->anchor);
        pid_t anchor = proc_find_other_thread(process->pid, &process->former_anchors);
        if (anchor <= 0)
            break;
        probing_rebind(capture, process, anchor);
        moves++;
    }
    /* The exit of a thread that is no longer the anchor would not be taken for a gap. */
    if (moves > 1 || (moves && holds_have_lapsed(capture, process)))
        probing_report_gap(capture, process, hold->since, GAP_LEADER_EXIT);
}

static void answer(struct capture *capture, struct process *process)
{
    struct hold_state *state = &process->state->hold;
    uint32_t latest = 0;
    vector_for_each(hold, &process->holds) {
        if (hold->reason == RECORD_THREAD_LEAVING)
            move_anchor(capture, process, hold);
        else if (hold->reason == RECORD_PROCESS_LEAVING)
            process->has_exact_reading = readings_take(capture, process);
        uint64_t end = state->lapsed >= hold->number ? state->lapse_time : output_now(&capture->output);
        if (capture->is_released)
            holds_report_pause(capture, hold->tid, end - MIN(end, hold->since));
        latest = MAX(latest, hold->number);
    }
    process->holds.count = 0;
    __atomic_store_n(&state->answered, MAX(latest, state->answered), __ATOMIC_SEQ_CST);
    if (!holders_poll(capture->holders))
        state->errand = 0;
    else if (state->errand)
        holders_nudge(capture->holders, state->holder);
}

static bool can_be_answered(struct capture *capture, struct process *process, uint64_t delivered)
{
    if (!process->holds.count || vector_last(&process->holds)->since >= delivered)
        return false;
    /* A number is drawn before its record is sent, and an answer to a later one would release that too. */
    uint32_t latest = 0;
    vector_for_each(hold, &process->holds)
        latest = MAX(latest, hold->number);
    bool has_all_records = latest <= process->state->hold.answered + process->holds.count;
    return (has_all_records && !process->sync.since && holds_are_settled(capture, process)) ||
           process->has_exited;
}

void holds_answer(struct capture *capture, uint64_t delivered)
{
    vector_for_each(entry, &capture->processes) {
        struct process *process = *entry;
        if (!can_be_answered(capture, process, delivered))
            continue;
        if (!capture->is_released && process->pid == capture->launch.pid && process->is_loaded &&
            !process->awaits_exec && !process->has_exited && !holds_have_lapsed(capture, process))
            capture->is_command_ready = true;
        else
            answer(capture, process);
    }
}

void holds_release_command(struct capture *capture)
{
    struct process *command = table_find_pointer(&capture->running, (uint64_t)capture->launch.pid);
    if (command && capture->is_command_ready && !capture->is_released)
        answer(capture, command);
    capture->is_released = true;
}
