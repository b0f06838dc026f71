#include "track/coverage.h"

#include "base/estimate.h"

#include "base/memory.h"

/* A time of 0 means "never", so what happens at the very start is dated a nanosecond later. */
static uint64_t date(uint64_t now)
{
    return MAX(now, 1);
}

static void keep_first_date(uint64_t *first, uint64_t now)
{
    if (!*first)
        *first = date(now);
}

static enum precision precision_of_period(uint64_t period)
{
    return !period ? PRECISION_NONE : period == 1 ? PRECISION_EXACT : PRECISION_SAMPLED;
}

static enum precision precision_of_mode(enum heap_mode mode)
{
    switch (mode) {
    case HEAP_OFF:
        return PRECISION_NONE;
    case HEAP_EXACT:
        return PRECISION_EXACT;
    case HEAP_SAMPLED:
    case HEAP_PRELOAD:
    case HEAP_AUTO:
        break;
    }
    return PRECISION_SAMPLED;
}

void coverage_start(struct trace_coverage *trace, const struct trace_info *info)
{
    trace->is_heap_asked_for = info->heap_mode != HEAP_OFF;
    trace->steps.precision = PRECISION_EXACT; /* steps are never sampled */
    trace->sched.precision = precision_of_period(info->sched_period);
    trace->faults.precision = precision_of_period(info->fault_period);
    trace->cpu.precision = info->sample_period_ns ? PRECISION_SAMPLED : PRECISION_NONE;
}

struct process_coverage coverage_of_new_process(const struct trace_coverage *trace)
{
    return (struct process_coverage){.sched.precision = trace->sched.precision};
}

static void derive_heap(struct trace_coverage *trace)
{
    trace->heap_mode = trace->announced_heap_mode;
    if (trace->heap_mode == HEAP_OFF && trace->has_blocks)
        trace->heap_mode = trace->has_weighted_blocks ? HEAP_SAMPLED : HEAP_EXACT;
    trace->heap.precision =
        trace->has_weighted_blocks ? PRECISION_SAMPLED : precision_of_mode(trace->heap_mode);
}

struct coverage_change coverage_set_heap_mode(struct trace_coverage *trace, struct process_coverage *process,
                                              const struct event *event, uint64_t now)
{
    /* A mode that we do not know cannot be taken for exact. */
    enum heap_mode mode = event->heap_mode.mode < HEAP_AUTO ? event->heap_mode.mode : HEAP_SAMPLED;
    if (mode == HEAP_OFF && process->heap_mode != HEAP_OFF)
        process->heap.ended_at = date(now);
    else if (mode != HEAP_OFF && process->heap_mode == HEAP_OFF)
        process->heap.began_at = now;
    process->has_heap_resumed |= process->is_heap_dropped && mode != HEAP_OFF;
    process->is_heap_dropped = mode == HEAP_OFF && event->heap_mode.over_budget;
    if (mode != HEAP_OFF)
        process->was_heap_in_process = event->heap_mode.in_process || mode == HEAP_PRELOAD;
    process->heap_mode = mode;
    process->heap.precision = precision_of_mode(mode);

    trace->announced_heap_mode = MAX(trace->announced_heap_mode, mode);
    trace->heap_interval = MAX(trace->heap_interval, event->heap_mode.interval);
    trace->is_heap_in_process |= event->heap_mode.in_process || mode == HEAP_PRELOAD;
    trace->has_hooks |= event->heap_mode.in_process && mode != HEAP_PRELOAD;
    derive_heap(trace);
    struct coverage_change change = {now, TRACED_HEAP, .precision = process->heap.precision};
    if (event->heap_mode.over_budget) {
        trace->budget_cuts++;
        keep_first_date(mode == HEAP_OFF ? &trace->heap.dropped_at : &trace->heap.thinned_at, now);
        change.reason = REASON_BUDGET;
    } else if (mode == HEAP_OFF && trace->is_heap_asked_for) {
        change.reason = REASON_UNAVAILABLE;
    }
    return change;
}

void coverage_set_allocator(struct trace_coverage *trace, struct process_coverage *process, string_id name)
{
    process->allocator = name;
    trace->has_allocator |= name != 0;
}

struct coverage_change coverage_end_sched(struct trace_coverage *trace, struct process_coverage *process,
                                          uint64_t now)
{
    process->sched = (struct process_signal){PRECISION_NONE, .ended_at = date(now)};
    trace->budget_cuts++;
    keep_first_date(&trace->sched.dropped_at, now);
    return (struct coverage_change){now, TRACED_SCHED, 0, PRECISION_NONE, REASON_BUDGET};
}

struct coverage_change coverage_resume_sched(const struct trace_coverage *trace,
                                             struct process_coverage *process, uint64_t now)
{
    process->sched = (struct process_signal){trace->sched.precision, .began_at = now};
    return (struct coverage_change){now, TRACED_SCHED, 0, trace->sched.precision};
}

struct coverage_change coverage_end_steps(struct trace_coverage *trace, string_id source, uint64_t now)
{
    trace->budget_cuts++;
    keep_first_date(&trace->steps.dropped_at, now);
    return (struct coverage_change){now, TRACED_STEPS, source, PRECISION_NONE, REASON_BUDGET};
}

uint64_t coverage_lost_events(const struct trace_coverage *trace)
{
    uint64_t count = 0;
    for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        count += cause == LOSS_STACK ? 0 : trace->lost[cause];
    return count;
}

static void mark_signals_hit_by(struct trace_coverage *trace, enum loss_cause cause)
{
    switch (cause) {
    case LOSS_HEAP_RING:
    case LOSS_SAMPLED_TABLE:
    case LOSS_UNREADABLE:
    case LOSS_OPEN_CALL:
        trace->heap.has_losses = true;
        break;
    case LOSS_STEP_RING:
        trace->steps.has_losses = true;
        break;
    case LOSS_SCHED_RING:
        trace->sched.has_losses = true;
        break;
    case LOSS_SAMPLE_RING:
        trace->cpu.has_losses = trace->faults.has_losses = true;
        break;
    /* A thread or a process that is not followed sends no events of any kind. */
    case LOSS_PROCESS_RING:
    case LOSS_THREAD_TABLE:
    case LOSS_PROCESS_TABLE:
    case LOSS_NO_SCRATCH:
        trace->heap.has_losses = trace->steps.has_losses = trace->sched.has_losses = true;
        trace->cpu.has_losses = trace->faults.has_losses = true;
        break;
    /* The event itself has arrived, and counts. */
    case LOSS_STACK:
    case LOSS_CAUSE_COUNT:
        break;
    }
}

void coverage_add_loss(struct trace_coverage *trace, const struct event *event, uint64_t now)
{
    /* A cause from a later version may have hit anything. */
    enum loss_cause cause = event->loss.cause < LOSS_CAUSE_COUNT ? event->loss.cause : LOSS_NO_SCRATCH;
    if (!event->loss.count)
        return;
    trace->lost[cause] += event->loss.count;
    trace->last_lost_at[cause] = now;
    mark_signals_hit_by(trace, cause);
}

void coverage_add_gap(struct trace_coverage *trace, const struct event *event)
{
    trace->gaps++;
    trace->gaps_by_cause[MIN(event->interval.cause, GAP_CAUSE_COUNT - 1)]++;
    trace->gap_time += event->interval.duration;
}

/* Returns false if it cannot be kept. */
static bool add_flaw(struct trace_coverage *trace, const struct event *event)
{
    if (!event->warning.source || trace->flaw_count == MAX_STEP_FLAWS)
        return false;
    trace->flaws[trace->flaw_count++] = (struct step_flaw){event->warning.text, event->warning.source,
                                                           event->warning.kind, event->warning.steps_wrong};
    return true;
}

void coverage_add_warning(struct trace_coverage *trace, const struct event *event)
{
    trace->has_heap_warning |= event->warning.heap_incomplete;
    trace->heap.has_losses |= event->warning.heap_incomplete;
    trace->steps.has_losses |= event->warning.steps_incomplete && !add_flaw(trace, event);
}

void coverage_add_unknown_step(struct trace_coverage *trace, string_id source, uint64_t length)
{
    struct unknown_step *step = trace->unknown_steps;
    while (step < &trace->unknown_steps[MAX_STEP_FLAWS - 1] && step->length && step->source != source)
        step++;
    /* The last place stands for all further sources. */
    *step = (struct unknown_step){!step->length || step->source == source ? source : 0,
                                  MAX(step->length, length)};
}

uint64_t coverage_longest_unknown_step(const struct trace_coverage *trace, string_id source)
{
    uint64_t longest = 0;
    for (const struct unknown_step *step = trace->unknown_steps; step < trace->unknown_steps + MAX_STEP_FLAWS;
         step++)
        if (!source || !step->source || step->source == source)
            longest = MAX(longest, step->length);
    return longest;
}

void coverage_end_trace(struct trace_coverage *trace, const struct event *event)
{
    trace->has_end = true;
    trace->end_reason = event->end.reason;
}

void coverage_add_block(struct trace_coverage *trace, uint64_t size, uint64_t weight)
{
    bool is_weighted = weight > size && size;
    if (is_weighted && !trace->heap_interval)
        trace->heap_interval = estimate_interval(size, (double)size / (double)weight);
    trace->has_blocks = trace->has_allocator = true;
    trace->has_weighted_blocks |= is_weighted;
    derive_heap(trace);
}

void coverage_add_missed_free(struct trace_coverage *trace)
{
    trace->missed_frees++;
    trace->heap.has_losses = true;
}

void coverage_add_missed_switch(struct trace_coverage *trace)
{
    trace->missed_switches++;
}
