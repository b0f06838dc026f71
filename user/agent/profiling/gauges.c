#include "agent/profiling/gauges.h"

#include "agent/profiling/step_sources.h"
#include "base/estimate.h"
#include "base/text.h"

struct open_step {
    const struct tracked_kind *kind;
    uint64_t begin, process_number;
    uint32_t pid;
    string_id source;
};

/* What a capture missed, and what it cost its targets. */
struct capture_totals {
    uint64_t lost_events[LOSS_CAUSE_COUNT];
    uint64_t gaps, budget_cuts, probe_ns, target_cpu_ns;
};

struct gauges {
    const struct track *track;
    const doubt_list *doubts;
    struct stats *stats;
    VECTOR(string_id) placed_sources;
    struct table open_steps; /* by serial */
    /* The track's totals, as far as they have been added to `stats`, which outlives the track. */
    struct capture_totals counted;
};

struct gauges *gauges_create(const struct track *track, const doubt_list *doubts, struct stats *stats)
{
    struct gauges *gauges = NEW(struct gauges);
    *gauges = (struct gauges){track, doubts, stats, .open_steps = TABLE_OF(struct open_step)};
    return gauges;
}

void gauges_destroy(struct gauges *gauges)
{
    if (!gauges)
        return;
    vector_free(&gauges->placed_sources);
    table_free(&gauges->open_steps);
    free(gauges);
}

static const char *text_of(const struct gauges *gauges, string_id id)
{
    return catalog_string(track_stream(gauges->track)->catalog, id);
}

/* The capture as a whole */

/*
 * How far a total has grown since the last call. An estimate may fall, but a counter in the metrics must not.
 */
static uint64_t increase(uint64_t *counted, uint64_t total)
{
    uint64_t more = saturating_subtract(total, *counted);
    *counted += more;
    return more;
}

uint64_t gauges_update_counters(struct gauges *gauges)
{
    const struct trace_coverage *coverage = track_coverage(gauges->track);
    const struct tracing_cost *cost = track_cost(gauges->track);
    struct stats *stats = gauges->stats;
    struct capture_totals *counted = &gauges->counted;
    uint64_t all_lost = 0;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        uint64_t lost = increase(&counted->lost_events[cause], coverage->lost[cause]);
        stats_add_lost(stats, cause, lost);
        all_lost += lost;
    }
    stats_add(stats, STAT_GAPS, (int64_t)increase(&counted->gaps, coverage->gaps));
    stats_add(stats, STAT_BUDGET_CUTS, (int64_t)increase(&counted->budget_cuts, coverage->budget_cuts));
    uint64_t probe_ns = cost->probe_ns + cost->refilling_ns +
                        cost->library_samples * track_stream(gauges->track)->info->sample_period_ns;
    stats_add(stats, STAT_PROBE_NS,
              (int64_t)increase(&counted->probe_ns, MIN(probe_ns, cost->target_cpu_ns)));
    stats_add(stats, STAT_TARGET_CPU_NS, (int64_t)increase(&counted->target_cpu_ns, cost->target_cpu_ns));
    return all_lost;
}

/* Steps */

void gauges_add_source(struct gauges *gauges, string_id source)
{
    vector_push(&gauges->placed_sources, source);
}

void gauges_begin_step(struct gauges *gauges, const struct event *event, const struct attribution *by)
{
    struct open_step *step = table_insert(&gauges->open_steps, by->serial, NULL);
    *step = (struct open_step){by->kind, track_stream(gauges->track)->now, by->thread->process->number,
                               event->pid, event->step.source};
}

string_id gauges_end_step(struct gauges *gauges, const struct tracked_step *step)
{
    const struct open_step *open = table_find(&gauges->open_steps, step->serial);
    string_id source = open ? open->source : 0;
    table_remove(&gauges->open_steps, step->serial);
    return source;
}

static void add_open_steps(const struct gauges *gauges, const struct table *targets)
{
    uint64_t now = track_stream(gauges->track)->now;
    uint64_t lost_at = track_coverage(gauges->track)->last_lost_at[LOSS_STEP_RING];
    table_for_each(struct open_step, step, &gauges->open_steps) {
        const struct target *target = table_find(targets, step->pid);
        if (!target || !target->process || target->process->number != step->process_number)
            continue;
        struct step_name name = {step->kind->name, text_of(gauges, step->source)};
        /* If its end was among the lost events, it would seem to hang for ever. */
        stats_add_open_step(gauges->stats, target->series->service, name, now - step->begin,
                            step->begin >= lost_at);
    }
}

/* A spec may leave out a function's namespace, or put its library before it. */
static bool is_of_whole_source(const struct gauges *gauges, const struct doubt *doubt)
{
    const char *source = text_of(gauges, doubt->source), *kind = text_of(gauges, doubt->kind);
    return !doubt->kind || text_ends_with(kind, source) || text_ends_with(source, kind);
}

static struct signal_state source_state(const struct gauges *gauges, const struct target *target,
                                        const char *source)
{
    vector_for_each(dropped, &target->dropped_sources)
        if (strcmp(text_of(gauges, dropped->name), source) == 0)
            return (struct signal_state){PRECISION_NONE, SHORTFALL_BUDGET};
    struct signal_state state = {PRECISION_NONE, SHORTFALL_UNAVAILABLE};
    vector_for_each(placed, &gauges->placed_sources)
        if (strcmp(text_of(gauges, *placed), source) == 0)
            state = (struct signal_state){PRECISION_EXACT};
    vector_for_each(doubt, gauges->doubts) {
        if (!doubt->is_of_steps || (doubt->source && strcmp(text_of(gauges, doubt->source), source) != 0) ||
            !doubt_concerns(doubt, gauges->track, target))
            continue;
        state.why = SHORTFALL_WARNING;
        if (doubt->is_wrong && is_of_whole_source(gauges, doubt))
            state.precision = PRECISION_NONE;
    }
    return state;
}

/* Most services have no markers and no preset, so those are listed only once they have given a step. */
static void add_sources(const struct gauges *gauges, const struct target *target)
{
    struct service_stats *service = target->series->service;
    for (struct source_cursor source = {0}; step_sources_next(target->rule, &source);) {
        struct signal_state state = source_state(gauges, target, source.name);
        bool has_given = stats_has_source(service, source.name) ||
                         (state.precision != PRECISION_NONE && stats_has_source(service, ""));
        if (source.is_asked_for || state.why == SHORTFALL_BUDGET || has_given)
            stats_add_source(service, source.name, state);
    }
}

/* Processes */

void gauges_apply_doubts(const struct gauges *gauges, const struct target *target)
{
    vector_for_each(doubt, gauges->doubts) {
        if (!doubt_concerns(doubt, gauges->track, target))
            continue;
        struct step_name name = {text_of(gauges, doubt->kind), text_of(gauges, doubt->source)};
        if (doubt->is_of_steps)
            stats_doubt_steps(target->series->service, name, doubt->is_wrong);
        if (doubt->is_of_heap)
            stats_doubt_heap(target->series->service);
    }
}

static struct signal_state heap_state(const struct gauges *gauges, const struct target *target)
{
    struct signal_state state = target_signal(target, gauges->track, TRACED_HEAP);
    vector_for_each(doubt, gauges->doubts)
        if (state.precision != PRECISION_NONE && doubt->is_of_heap &&
            doubt_concerns(doubt, gauges->track, target))
            state.why = SHORTFALL_WARNING;
    return state;
}

static void add_heap(const struct gauges *gauges, const struct target *target)
{
    struct live_heap_sums heap = {.interval = target->heap_interval,
                                  .traced_ns = track_stream(gauges->track)->now -
                                               target->process->coverage.heap.began_at};
    struct block_fact block;
    for (struct block_cursor cursor = {0}; target_next_block(target, gauges->track, &cursor, &block);) {
        heap.bytes += block.weight;
        heap.variance += estimate_variance((double)block.weight, block.count);
    }
    enum heap_catcher catcher = target->process->coverage.heap_mode == HEAP_PRELOAD ? CAUGHT_BY_USDTS
                                : target->is_heap_in_process                        ? CAUGHT_BY_HOOKS
                                                                                    : CAUGHT_BY_UPROBES;
    stats_add_heap(target->series->service, catcher, &heap);
}

static void add_target(const struct gauges *gauges, const struct target *target)
{
    struct service_stats *service = target->series->service;
    stats_add_process(service, target->process->has_memory ? &target->process->memory : NULL);
    stats_add_signal(service, TRACED_HEAP, heap_state(gauges, target));
    for (enum traced_signal signal = TRACED_SCHED; signal < TRACED_STEPS; signal++)
        stats_add_signal(service, signal, target_signal(target, gauges->track, signal));
    if (target_has_heap(target))
        add_heap(gauges, target);
    add_sources(gauges, target);
    gauges_apply_doubts(gauges, target);
}

void gauges_update(const struct gauges *gauges, const struct table *targets)
{
    stats_clear_gauges(gauges->stats);
    add_open_steps(gauges, targets);
    table_for_each(struct target, target, targets)
        if (target->process)
            add_target(gauges, target);
    stats_finish_gauges(gauges->stats);
}
