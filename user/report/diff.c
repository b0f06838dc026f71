#include "report/diff.h"

#include <math.h>

#include "report/json_stream.h"
#include "report/site_changes.h"
#include "report/stack_text.h"
#include "report/trust.h"
#include "report/views.h"

static const char *const side_names[] = {[BEFORE] = "old", [AFTER] = "new"};

struct kind_change {
    const char *name;
    const struct step_kind *kinds[2]; /* NULL where the trace lacks it */
    double wall_change, bytes_change;
};

typedef VECTOR(struct kind_change) kind_changes;

static int by_change(const void *left, const void *right)
{
    const struct kind_change *a = left, *b = right;
    int order = COMPARE(fabs(b->wall_change), fabs(a->wall_change));
    order = order ? order : COMPARE(fabs(b->bytes_change), fabs(a->bytes_change));
    return order ? order : strcmp(a->name, b->name);
}

static kind_changes match_kinds(const struct results *const traces[2])
{
    kind_changes changes = {0};
    for (int side = BEFORE; side <= AFTER; side++) {
        vector_for_each(kind, &traces[side]->kinds) {
            const char *name = (*kind)->name;
            struct kind_change change = {name,
                                         {kind_find(traces[BEFORE], name), kind_find(traces[AFTER], name)}};
            if (!(*kind)->selected || (side == AFTER && change.kinds[BEFORE]))
                continue;
            for (int each = BEFORE; each <= AFTER; each++) {
                const struct step_kind *found = change.kinds[each];
                double sign = each == AFTER ? 1 : -1;
                /* The time outside steps is mostly idle threads', and would always lead. */
                change.wall_change += found && found->index ? sign * (double)times_wall(&found->times) : 0;
                change.bytes_change += found ? sign * (double)found->heap.allocated_bytes : 0;
            }
            vector_push(&changes, change);
        }
    }
    vector_sort(&changes, by_change);
    return changes;
}

static double kind_value(const struct metric *metric, const struct results *const traces[2],
                         const struct kind_change *change, int side)
{
    return change->kinds[side] ? metric_value(metric, traces[side], change->kinds[side]) : NAN;
}

static bool both_have_heap(const struct results *const traces[2])
{
    return traces[BEFORE]->quality.has_heap && traces[AFTER]->quality.has_heap;
}

static bool both_have_cpu(const struct results *const traces[2])
{
    return traces[BEFORE]->quality.has_cpu && traces[AFTER]->quality.has_cpu;
}

/* Text */

static void add_change_row(struct grid *grid, const char *name, enum metric_unit unit, double before,
                           double after)
{
    grid_row(grid, "\t%s\t%s\t%s\t%s\t%s", name, metric_format(unit, before).text,
             metric_format(unit, after).text, metric_format_change(unit, after - before).text,
             metric_format_ratio(before, after).text);
}

static void print_totals(struct page *page, const struct results *const traces[2])
{
    page_blank(page);
    struct grid grid = grid_open(page, "llrrrr", "\tIN ALL\tOLD\tNEW\tCHANGE");
    for (const struct metric *metric = trace_metrics; metric->name; metric++)
        add_change_row(&grid, metric->name, metric->unit, metric_value(metric, traces[BEFORE], NULL),
                       metric_value(metric, traces[AFTER], NULL));
    grid_close(&grid);
}

/* Times never repeat exactly, so only those that moved by a tenth earn a row. */
static bool is_notable(const struct metric *metric, double before, double after)
{
    if (isnan(before) || isnan(after))
        return isnan(before) != isnan(after) && fmax(before, after) > 0;
    return fabs(after - before) > (metric->unit == UNIT_NS ? fabs(before) / 10 : 0);
}

static void print_kind(struct page *page, const struct results *const traces[2],
                       const struct kind_change *change)
{
    const struct step_kind *kind = change->kinds[change->kinds[AFTER] ? AFTER : BEFORE];
    if (!kind->index && !change->bytes_change)
        return;
    const char *state = !change->kinds[BEFORE] ? " (new)" : !change->kinds[AFTER] ? " (gone)" : "";
    page_blank(page);
    struct grid grid =
        grid_open(page, "llrrrr",
                  page_format(page, "\tSTEP %s%s\tOLD\tNEW\tCHANGE", kind_label(page, kind, 48), state));
    for (const struct metric *metric = step_metrics; metric->name; metric++) {
        double before = kind_value(metric, traces, change, BEFORE),
               after = kind_value(metric, traces, change, AFTER);
        bool is_always_shown = strcmp(metric->name, kind->index ? "wall_ns" : "allocated_bytes") == 0;
        if (is_always_shown ||
            (is_notable(metric, before, after) && (kind->index || (metric->sources & FROM_HEAP))))
            add_change_row(&grid, metric->name, metric->unit, before, after);
    }
    grid_close(&grid);
}

static void print_sites(struct page *page, site_changes *changes, enum site_figure figure,
                        enum metric_unit unit, const char *heading)
{
    size_t count = site_changes_sort(changes, figure);
    page_heading(page, "%s%s", heading, count ? "" : ": no change");
    if (!count)
        return;
    struct grid grid = grid_open(page, "lrrrl", "\tCHANGE\tOLD\tNEW\tSITE");
    for (const struct site_change *change = changes->items; change < changes->items + MIN(count, page->top);
         change++) {
        AUTO_FREE char *label = stack_label(change->results->catalog, change->stack,
                                            figure == SITE_CPU_NS ? 0 : page->width - 38);
        grid_row(&grid, "\t%s\t%s\t%s\t%s", metric_format_change(unit, site_growth(change, figure)).text,
                 metric_format(unit, change->figures[figure][BEFORE]).text,
                 metric_format(unit, change->figures[figure][AFTER]).text, page_text(page, label, 0));
    }
    grid_close(&grid);
    page_more(page, count);
}

static void print_all_sites(struct page *page, const struct results *const traces[2])
{
    if (both_have_heap(traces)) {
        site_changes changes = heap_site_changes(traces, NULL);
        print_sites(page, &changes, SITE_LIVE_BYTES, UNIT_BYTES, "LIVE BYTES BY SITE");
        print_sites(page, &changes, SITE_ALLOCATED_BYTES, UNIT_BYTES, "ALLOCATED BYTES BY SITE");
        print_sites(page, &changes, SITE_ALLOCATIONS, UNIT_COUNT, "ALLOCATIONS BY SITE");
        vector_free(&changes);
    } else {
        page_heading(page, "Heap sites cannot be compared: both traces must have measured the heap.");
    }
    if (both_have_cpu(traces)) {
        site_changes changes = cpu_site_changes(traces);
        print_sites(page, &changes, SITE_CPU_NS, UNIT_NS, "CPU TIME BY FUNCTION (sampled)");
        vector_free(&changes);
    }
}

int diff_text(FILE *out, const struct results *before, const struct results *after, size_t top)
{
    const struct results *const traces[2] = {before, after};
    struct page page = page_open(out, after, top);
    for (int side = BEFORE; side <= AFTER; side++)
        page_line(&page, "%s: %s. %s.", side_names[side], page_keep(&page, trust_subject(traces[side])),
                  page_keep(&page, trust_sentence(traces[side])));
    print_totals(&page, traces);
    kind_changes kinds = match_kinds(traces);
    if (before->kinds.count > 1 || after->kinds.count > 1) {
        for (size_t i = 0; i < MIN(kinds.count, top); i++)
            print_kind(&page, traces, &kinds.items[i]);
        page_more(&page, kinds.count);
    }
    vector_free(&kinds);
    print_all_sites(&page, traces);
    if (before->quality.warnings.count || after->quality.warnings.count)
        page_blank(&page);
    for (int side = BEFORE; side <= AFTER; side++)
        vector_for_each(warning, &traces[side]->quality.warnings)
            page_warning(&page, "Warning, in the %s trace: %s", side_names[side], *warning);
    return page_close(&page);
}

/* JSON */

static json_object *change_object(double before, double after)
{
    json_object *object = json_object_new_object();
    JSON_ADD(object, "old", json_number(before));
    JSON_ADD(object, "new", json_number(after));
    JSON_ADD(object, "change", json_number(after - before));
    return object;
}

static void put_kinds(struct json_stream *stream, const struct results *const traces[2])
{
    kind_changes kinds = match_kinds(traces);
    json_stream_open(stream, "steps", '[');
    vector_for_each(change, &kinds) {
        json_object *object = json_object_new_object();
        JSON_ADD(object, "kind", json_text(change->name));
        for (const struct metric *metric = step_metrics; metric->name; metric++)
            JSON_ADD(object, metric->name,
                     change_object(kind_value(metric, traces, change, BEFORE),
                                   kind_value(metric, traces, change, AFTER)));
        json_stream_put(stream, NULL, object);
    }
    json_stream_close(stream, ']');
    vector_free(&kinds);
}

/* The sites in which any of the figures from `first` to `last` changed, by the change in `order`. */
static void put_sites(struct json_stream *stream, const char *key, site_changes changes,
                      enum site_figure order, enum site_figure first, enum site_figure last)
{
    static const char *const names[] = {"allocations", "allocated_bytes", "live_bytes", "bytes_at_peak",
                                        "cpu_ns"};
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
            JSON_ADD(object, names[figure],
                     change_object(change->figures[figure][BEFORE], change->figures[figure][AFTER]));
        json_stream_put(stream, NULL, object);
    }
    json_stream_close(stream, ']');
    vector_free(&changes);
}

int diff_json(FILE *out, const struct results *before, const struct results *after)
{
    const struct results *const traces[2] = {before, after};
    struct json_stream stream = {out};
    json_stream_open(&stream, NULL, '{');
    json_stream_put(&stream, "version", JSON_COUNT(1));
    json_stream_open(&stream, "quality", '{');
    for (int side = BEFORE; side <= AFTER; side++)
        json_stream_put(&stream, side_names[side], json_quality(traces[side]));
    json_stream_close(&stream, '}');
    json_stream_open(&stream, "totals", '{');
    for (const struct metric *metric = trace_metrics; metric->name; metric++)
        json_stream_put(&stream, metric->name,
                        change_object(metric_value(metric, before, NULL), metric_value(metric, after, NULL)));
    json_stream_close(&stream, '}');
    put_kinds(&stream, traces);
    if (both_have_heap(traces))
        put_sites(&stream, "sites", heap_site_changes(traces, NULL), SITE_ALLOCATED_BYTES, SITE_ALLOCATIONS,
                  SITE_BYTES_AT_PEAK);
    else
        json_stream_put(&stream, "sites", NULL);
    if (both_have_cpu(traces))
        put_sites(&stream, "cpu_sites", cpu_site_changes(traces), SITE_CPU_NS, SITE_CPU_NS, SITE_CPU_NS);
    else
        json_stream_put(&stream, "cpu_sites", NULL);
    json_stream_close(&stream, '}');
    return json_stream_finish(&stream);
}
