#include "report/json/quality.h"

#include "report/json/values.h"
#include "summary/history.h"

static const char *const precision_names[] = {
    [PRECISION_NONE] = "none", [PRECISION_SAMPLED] = "sampled", [PRECISION_EXACT] = "exact"};

static const char *why(const struct covered_range *range, const struct figure_coverage *coverage,
                       const struct catalog *catalog)
{
    switch (range->reason) {
    case REASON_BUDGET:
        return "over budget";
    case REASON_GAP:
        return "probes missing";
    case REASON_NO_ALLOCATOR:
        return "no allocator";
    case REASON_UNAVAILABLE:
        return "not available";
    case REASON_AS_ASKED:
        break;
    }
    if (range->precision == PRECISION_NONE)
        return "switched off";
    if (coverage->flaw)
        return catalog_string(catalog, coverage->flaw->text);
    return coverage->has_losses ? "incomplete" : "";
}

static void put_ranges(struct json_stream *stream, const struct results *results,
                       const struct process *process, struct signal_key key, struct figure_coverage coverage)
{
    covered_ranges ranges = history_ranges(results, process, key);
    vector_for_each(range, &ranges) {
        json_object *object = json_object_new_object();
        JSON_ADD(object, "pid", JSON_COUNT(process->pid));
        JSON_ADD(object, "signal",
                 key.source ? json_string_id(results, key.source)
                            : json_text(figure_signal_names[coverage.signal]));
        JSON_ADD(object, "from_ns", JSON_COUNT(range->time.from));
        JSON_ADD(object, "until_ns", JSON_COUNT(range->time.until));
        JSON_ADD(object, "how", json_text(precision_names[range->precision]));
        JSON_ADD(object, "why", json_text(why(range, &coverage, results->catalog)));
        json_stream_put(stream, NULL, object);
    }
    vector_free(&ranges);
}

static void put_coverage(struct json_stream *stream, const struct results *results)
{
    json_stream_open(stream, "coverage", '[');
    vector_for_each(process, &results->processes) {
        put_ranges(stream, results, *process, (struct signal_key){TRACED_HEAP},
                   coverage_of(results, SIGNAL_HEAP));
        put_ranges(stream, results, *process, (struct signal_key){TRACED_SCHED},
                   coverage_of(results, SIGNAL_WAITS));
        put_ranges(stream, results, *process, (struct signal_key){TRACED_CPU},
                   coverage_of(results, SIGNAL_CPU));
        vector_for_each(source, &results->quality.sources)
            put_ranges(stream, results, *process, (struct signal_key){TRACED_STEPS, source->name},
                       coverage_of_source(results, source));
    }
    json_stream_close(stream, ']');
}

static void add_what_was_missed(json_object *object, const struct results *results)
{
    const struct quality *quality = &results->quality;
    const struct trace_coverage *coverage = quality->coverage;
    json_object *lost = json_object_new_object();
    for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        if (coverage->lost[cause])
            JSON_ADD(lost, loss_cause_names[cause], JSON_COUNT(coverage->lost[cause]));
    JSON_ADD(object, "heap_dropped_at_ns",
             JSON_IF(coverage->heap.dropped_at, JSON_COUNT(coverage->heap.dropped_at)));
    JSON_ADD(object, "heap_unseen", JSON_FLAG(quality->heap_unseen));
    JSON_ADD(object, "events", JSON_COUNT(results->event_count));
    JSON_ADD(object, "lost_events", JSON_COUNT(coverage_lost_events(coverage)));
    JSON_ADD(object, "lost", lost);
    JSON_ADD(object, "missed_switches",
             JSON_IF(signal_is_measured(results, SIGNAL_SCHED), JSON_COUNT(coverage->missed_switches)));
    JSON_ADD(object, "gaps", JSON_COUNT(coverage->gaps));
    JSON_ADD(object, "gap_ns", JSON_COUNT(coverage->gap_time));
    JSON_ADD(object, "stacks", JSON_COUNT(quality->stacks));
    JSON_ADD(object, "truncated_stacks", JSON_COUNT(quality->truncated_stacks));
}

static void add_cost(json_object *object, const struct tracing_cost *cost)
{
    JSON_ADD(object, "overhead_percent", JSON_IF(cost->has_overhead, json_decimal(cost->overhead.percent)));
    JSON_ADD(object, "overhead_low_percent", JSON_IF(cost->has_overhead, json_decimal(cost->overhead.low)));
    JSON_ADD(object, "overhead_high_percent",
             JSON_IF(cost->has_overhead && cost->has_parts, json_decimal(cost->overhead.high)));
    JSON_ADD(object, "tracer_cpu_ns", JSON_IF(cost->has_overhead, JSON_COUNT(cost->tracer_cpu_ns)));
    JSON_ADD(object, "stolen_ns", JSON_IF(cost->machine_busy_ns, JSON_COUNT(cost->machine_stolen_ns)));
    JSON_ADD(object, "paused_ns", JSON_COUNT(cost->paused_ns));
}

void json_quality_put(struct json_stream *stream, const char *key, const struct results *results)
{
    const struct quality *quality = &results->quality;
    json_object *object = json_object_new_object(), *warnings = json_object_new_array();
    vector_for_each(warning, &quality->warnings)
        json_object_array_add(warnings, json_text(*warning));
    JSON_ADD(object, "complete", JSON_FLAG(quality->complete));
    JSON_ADD(object, "exact", JSON_FLAG(quality->exact));
    JSON_ADD(object, "cut_short", JSON_FLAG(quality->cut_short));
    JSON_ADD(object, "heap_mode", json_text(heap_mode_names[quality->coverage->heap_mode]));
    JSON_ADD(object, "heap_via",
             JSON_IF(quality->coverage->heap_mode != HEAP_OFF,
                     json_text(quality->coverage->is_heap_in_process ? "process" : "uprobes")));
    JSON_ADD(object, "heap_mode_requested", json_text(heap_mode_names[results->info->heap_mode]));
    add_what_was_missed(object, results);
    add_cost(object, quality->cost);
    JSON_ADD(object, "warnings", warnings);
    json_stream_open(stream, key, '{');
    json_stream_put_members(stream, object);
    put_coverage(stream, results);
    json_stream_close(stream, '}');
}
