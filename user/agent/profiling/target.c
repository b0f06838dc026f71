#include "agent/profiling/target.h"

#include "base/estimate.h"

static const enum traced_signal signal_of_profile[PROFILE_KIND_COUNT] = {[PROFILE_CPU] = TRACED_CPU,
                                                                         [PROFILE_OFF_CPU] = TRACED_SCHED,
                                                                         [PROFILE_HEAP] = TRACED_HEAP,
                                                                         [PROFILE_GROWTH] = TRACED_FAULTS};

void target_deinit(struct target *target)
{
    vector_free(&target->dropped_sources);
}

/* A missed allocation or free leaves the live bytes wrong for as long as the process runs. */
static bool may_have_missed_heap_events(const struct target *target, const struct trace_coverage *coverage)
{
    uint64_t last = target->gap_end;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        if (cause != LOSS_STEP_RING && cause != LOSS_SCHED_RING && cause != LOSS_SAMPLE_RING &&
            cause != LOSS_STACK)
            last = MAX(last, coverage->last_lost_at[cause]);
    return last > target->process->coverage.heap.began_at;
}

static struct signal_state heap_state(const struct target *target, const struct trace_coverage *coverage)
{
    if (target_has_heap(target))
        return (struct signal_state){target->process->coverage.heap.precision,
                                     may_have_missed_heap_events(target, coverage) ? SHORTFALL_MISSED_EVENTS
                                                                                   : SHORTFALL_NONE};
    if (target->is_heap_dropped)
        return (struct signal_state){PRECISION_NONE, SHORTFALL_BUDGET};
    return (struct signal_state){PRECISION_NONE,
                                 target->rule->heap == RULE_HEAP_OFF ? SHORTFALL_OFF : SHORTFALL_UNAVAILABLE};
}

static struct signal_state as_configured(enum precision precision)
{
    return (struct signal_state){precision, precision == PRECISION_NONE ? SHORTFALL_OFF : SHORTFALL_NONE};
}

struct signal_state target_signal(const struct target *target, const struct track *track,
                                  enum traced_signal signal)
{
    const struct trace_coverage *coverage = track_coverage(track);
    const struct process_signal *sched = &target->process->coverage.sched;
    switch (signal) {
    case TRACED_HEAP:
        return heap_state(target, coverage);
    case TRACED_SCHED:
        if (sched->ended_at || target->are_wait_stacks_dropped)
            return (struct signal_state){sched->precision, SHORTFALL_BUDGET};
        break;
    case TRACED_FAULTS:
        if (!target_wants_growth(target))
            return as_configured(PRECISION_NONE);
        break;
    case TRACED_CPU:
    case TRACED_STEPS:
        break;
    }
    return as_configured(coverage->signals[signal].precision);
}

static void refresh_profiles(struct target *target, const struct track *track)
{
    for (size_t kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        presence_set(&target->profiles[kind], track_stream(track)->now,
                     target_signal(target, track, signal_of_profile[kind]).precision != PRECISION_NONE);
}

void target_start(struct target *target, const struct track *track, const struct tracked_process *process)
{
    target_deinit(target);
    *target = (struct target){target->rule, target->series, target->attached_at, process,
                              .counted_from = process->start};
    for (size_t kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        target->profiles[kind].since = process->start;
    refresh_profiles(target, track);
}

void target_set_allocator(struct target *target, const struct track *track, bool has_allocator)
{
    target->has_allocator = has_allocator;
    refresh_profiles(target, track);
}

void target_change(struct target *target, const struct track *track, const struct coverage_change *change)
{
    if (change->signal == TRACED_HEAP) {
        target->is_heap_dropped = change->precision == PRECISION_NONE && change->reason == REASON_BUDGET;
        /* A process that samples itself has an interval of its own, which only its blocks tell. */
        bool is_ours = target->process->coverage.heap_mode == HEAP_SAMPLED;
        if (change->precision != PRECISION_NONE)
            target->heap_interval = is_ours ? target->rule->heap_interval : 0;
    } else if (change->signal == TRACED_STEPS) {
        struct dropped_source dropped = {change->source, {.is_on = true, .since = target->counted_from}};
        presence_set(&dropped.presence, change->time, false);
        vector_push(&target->dropped_sources, dropped);
    }
    refresh_profiles(target, track);
}

void target_add_gap(struct target *target, const struct event *gap)
{
    uint64_t until = gap->time, from = saturating_subtract(until, gap->interval.duration);
    /* Placing its first probes is told as such a gap, but only means that its tracing began then. */
    if (gap->interval.cause == GAP_LIBRARY && from < target->attached_at)
        return;
    /* Gaps are told in the order of their ends, and may overlap. */
    uint64_t duration = saturating_subtract(until, MAX(from, target->gap_end));
    target->gap_end = MAX(target->gap_end, until);
    target->series->coverage.gap_time += duration;
    stats_add_gap(target->series->service, duration);
}

void target_add_block(struct target *target, const struct track *track, const struct block_fact *block)
{
    if (!target->has_allocator)
        target_set_allocator(target, track, true);
    if (!target->heap_interval && block->size && block->weight > block->size)
        target->heap_interval = estimate_interval(block->size, 1 / block->count);
}

/* No free is seen while the heap is not traced, so any block from before such a time may be gone. */
bool target_next_block(const struct target *target, const struct track *track, struct block_cursor *cursor,
                       struct block_fact *block)
{
    while (target_has_heap(target) && track_next_block(track, target->process, cursor, block))
        if (block->allocated_at >= target->process->coverage.heap.ended_at)
            return true;
    return false;
}

void target_report_coverage(struct target *target, const struct track *track)
{
    struct interval_coverage *coverage = &target->series->coverage;
    const struct tracked_process *process = target->process;
    uint64_t now = track_stream(track)->now;
    coverage->processes++;
    coverage->found_late += process->was_running && process->start == target->counted_from;
    for (size_t kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        tally_add(&coverage->profiles[kind], &target->profiles[kind], now);
    vector_for_each(dropped, &target->dropped_sources)
        tally_add(interval_coverage_of_source(coverage, dropped->name), &dropped->presence, now);
    coverage->is_heap_dropped |= target->is_heap_dropped;
    coverage->without_wait_stacks += target->are_wait_stacks_dropped && !process->coverage.sched.ended_at;
    coverage->heap_interval = MAX(coverage->heap_interval, target->heap_interval);
    if (!process->has_exited && target_has_heap(target)) {
        coverage->with_live_heap++;
        coverage->with_missed_heap_events += may_have_missed_heap_events(target, track_coverage(track));
        coverage->heap_began_at = MAX(coverage->heap_began_at, process->coverage.heap.began_at);
    } else if (!process->has_exited) {
        coverage->without_live_heap++;
    }
    target->counted_from = now;
}
