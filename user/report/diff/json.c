/* `heapstep diff -f json`. */
#include "figures/growth_changes.h"
#include "report/diff/diff.h"
#include "report/json/quality.h"
#include "report/json/values.h"

static json_object *change_object(struct change change)
{
    json_object *object = json_object_new_object();
    for (int side = BEFORE; side <= AFTER; side++)
        JSON_ADD(object, trace_side_names[side], json_figure(change.sides[side]));
    JSON_ADD(object, "change", json_number(change.difference));
    if (change.error != 0 && !isnan(change.difference))
        JSON_ADD(object, "change_error", json_number(change.error));
    for (int side = BEFORE; side <= AFTER; side++) {
        AUTO_FREE char *part = coverage_text(&change.sides[side].coverage);
        if (part)
            JSON_ADD(object, side == BEFORE ? "old_partial" : "new_partial", json_text(part));
    }
    return object;
}

static void put_kinds(struct json_stream *stream, const struct results *const traces[2])
{
    kind_changes kinds = kind_changes_of(traces);
    json_stream_open(stream, "steps", '[');
    vector_for_each(change, &kinds) {
        json_object *object = json_object_new_object();
        JSON_ADD(object, "kind", json_text(change->name));
        for (const struct metric *metric = step_metrics; metric->name; metric++)
            JSON_ADD(object, metric->name, change_object(change_of_metric(metric, traces, change)));
        json_stream_put(stream, NULL, object);
    }
    json_stream_close(stream, ']');
    vector_free(&kinds);
}

/* Lists the sites in which any figure from `first` to `last` changed, sorted by the change in `order`. */
static void put_sites(struct json_stream *stream, const char *key, const struct results *const traces[2],
                      site_changes changes, enum site_figure order, enum site_figure first,
                      enum site_figure last)
{
    static const char *const names[SITE_FIGURE_COUNT] = {
        [SITE_ALLOCATIONS] = "allocations", [SITE_ALLOCATED_BYTES] = "allocated_bytes",
        [SITE_LIVE_BYTES] = "live_bytes",   [SITE_BYTES_AT_PEAK] = "bytes_at_peak",
        [SITE_CPU_NS] = "cpu_ns",
    };
    site_changes_sort(&changes, order);
    json_stream_open(stream, key, '[');
    vector_for_each(change, &changes) {
        bool has_changed = false;
        for (enum site_figure figure = first; figure <= last; figure++)
            has_changed |= figure != SITE_BYTES_AT_PEAK && fabs(site_growth(change, figure)) >= 0.5;
        if (!has_changed)
            continue;
        json_object *object = json_object_new_object();
        JSON_ADD(object, "stack", json_stack(change->results->catalog, change->stack));
        for (enum site_figure figure = first; figure <= last; figure++)
            JSON_ADD(object, names[figure], change_object(change_of_site(change, figure, traces)));
        json_stream_put(stream, NULL, object);
    }
    json_stream_close(stream, ']');
    vector_free(&changes);
}

static void put_growth(struct json_stream *stream, const struct results *const traces[2])
{
    growth_changes changes = growth_changes_of(traces);
    json_stream_open(stream, "growth", '[');
    vector_for_each(change, &changes) {
        json_object *object = json_site(change->results, change->stack);
        JSON_ADD(object, "domain", json_text(change->domain));
        JSON_ADD(object, "bytes_per_s", change_object(change->bytes_per_s));
        for (int side = BEFORE; side <= AFTER; side++)
            JSON_ADD(
                object, side == BEFORE ? "old_verdict" : "new_verdict",
                JSON_IF(change->is_present[side], json_text(growth_verdict_names[change->verdicts[side]])));
        json_stream_put(stream, NULL, object);
    }
    json_stream_close(stream, ']');
    vector_free(&changes);
}

int diff_json(FILE *out, const struct results *before, const struct results *after)
{
    const struct results *const traces[2] = {before, after};
    struct json_stream *stream = json_stream_start(out);
    json_stream_put(stream, "version", JSON_COUNT(1));
    json_stream_open(stream, "quality", '{');
    for (int side = BEFORE; side <= AFTER; side++)
        json_quality_put(stream, trace_side_names[side], traces[side]);
    json_stream_close(stream, '}');
    json_stream_open(stream, "totals", '{');
    for (const struct metric *metric = trace_metrics; metric->name; metric++)
        json_stream_put(stream, metric->name, change_object(change_of_metric(metric, traces, NULL)));
    json_stream_close(stream, '}');
    put_kinds(stream, traces);
    if (changes_are_comparable(traces, SIGNAL_HEAP))
        put_sites(stream, "sites", traces, heap_site_changes(traces, NULL), SITE_ALLOCATED_BYTES,
                  SITE_ALLOCATIONS, SITE_BYTES_AT_PEAK);
    else
        json_stream_put(stream, "sites", NULL);
    if (changes_are_comparable(traces, SIGNAL_HEAP))
        put_growth(stream, traces);
    else
        json_stream_put(stream, "growth", NULL);
    if (changes_are_comparable(traces, SIGNAL_CPU))
        put_sites(stream, "cpu_sites", traces, cpu_site_changes(traces), SITE_CPU_NS, SITE_CPU_NS,
                  SITE_CPU_NS);
    else
        json_stream_put(stream, "cpu_sites", NULL);
    return json_stream_finish(stream);
}
