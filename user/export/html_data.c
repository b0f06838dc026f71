#include "export/html_data.h"

#include <json-c/json.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"
#include "export/flame.h"
#include "figures/metrics.h"
#include "figures/trust.h"
#include "summary/history.h"

/* With these limits, everything but the flame graphs fits in 3 MB, even if every byte needs escaping. */
enum {
    MOST_BYTES = 4000000,
    MOST_ROWS = 250,
    MOST_WARNINGS = 50,
    MOST_NAME_BYTES = 400,
    MOST_SENTENCE_BYTES = 1200,
    MOST_FRAMES = 30000,
    MOST_DEPTH = 600
};

struct page {
    const struct results *results;
    json_object *pruned;
    size_t clipped_texts;
};

static const struct graph {
    const char *id, *title, *unit, *description;
} graphs[MEASURE_COUNT] = {
    [MEASURE_LIVE_BYTES] = {"live", "Live heap", "bytes", "Allocated during the trace and not freed."},
    [MEASURE_ALLOCATED_BYTES] = {"allocated", "Allocated", "bytes", "All bytes allocated, freed or not."},
    [MEASURE_ALLOCATIONS] = {"allocations", "Allocations", "blocks",
                             "Blocks allocated, whatever their size."},
    [MEASURE_CPU_SAMPLES] = {"cpu", "On CPU", "samples", "Where threads were running."},
    [MEASURE_BLOCKED_NS] = {"offcpu", "Blocked", "nanoseconds", "Where threads slept, idle ones too."},
};

static json_object *new_text(struct page *page, const char *text, size_t most_bytes)
{
    AUTO_FREE char *printable = text_printable(text);
    if (strlen(printable) > most_bytes) {
        size_t end = most_bytes - strlen("…");
        while ((printable[end] & 0xc0) == 0x80)
            end--;
        memcpy(printable + end, "…", sizeof("…"));
        page->clipped_texts++;
    }
    return json_object_new_string(printable);
}

static void add_name(struct page *page, json_object *object, const char *key, const char *name)
{
    json_object_object_add(object, key, new_text(page, name, MOST_NAME_BYTES));
}

static void add_number(json_object *object, const char *key, bool measured, uint64_t value)
{
    json_object_object_add(object, key, measured ? json_object_new_uint64(value) : NULL);
}

static void add_figure(json_object *object, const char *key, struct figure figure)
{
    add_number(object, key, figure_is_known(figure), nearest_count(figure.value));
}

static json_object *add_member(json_object *object, const char *key, json_object *member)
{
    json_object_object_add(object, key, member);
    return member;
}

static json_object *add_item(json_object *array, json_object *item)
{
    json_object_array_add(array, item);
    return item;
}

static void tell_pruned(struct page *page, const char *what, size_t shown, size_t count, const char *detail)
{
    if (shown >= count)
        return;
    AUTO_FREE char *text =
        xasprintf("To keep this page small, %s of %s %s are left out. %s", format_count(count - shown).text,
                  format_count(count).text, what, detail);
    add_item(page->pruned, json_object_new_string(text));
}

static void add_summary(struct page *page, json_object *root, bool filtered)
{
    const struct results *results = page->results;
    const struct quality *quality = &results->quality;
    time_t start = (time_t)(results->info->start_epoch_ns / NS_PER_S);
    struct tm parts = {0};
    char date[64] = "";
    gmtime_r(&start, &parts);
    strftime(date, sizeof(date), "%Y-%m-%d %H:%M UTC", &parts);
    AUTO_FREE char *target = trust_target(results);
    AUTO_FREE char *trust = trust_sentence(results);
    AUTO_FREE char *about = xasprintf("%s. %s.%s Recorded %s.", target, trust,
                                      filtered ? " Filtered: this is only a part of the trace." : "", date);
    add_name(page, root, "target", catalog_string(results->catalog, results->info->target));
    add_name(page, root, "version", "Made by heapstep " HEAPSTEP_VERSION ".");
    add_member(root, "about", new_text(page, about, MOST_SENTENCE_BYTES));
    add_member(root, "estimated", json_object_new_boolean(coverage_of(results, SIGNAL_HEAP).is_sampled));
    add_number(root, "begin_ns", true, results->begin);

    json_object *warnings = add_member(root, "warnings", json_object_new_array());
    for (size_t i = 0; i < MIN(quality->warnings.count, (size_t)MOST_WARNINGS); i++)
        add_item(warnings, new_text(page, quality->warnings.items[i], MOST_SENTENCE_BYTES));
    tell_pruned(page, "warnings", MOST_WARNINGS, quality->warnings.count, "`heapstep report` has them all.");

    json_object *totals = add_member(root, "totals", json_object_new_object());
    add_number(totals, "duration_ns", true, results->end - results->begin);
    struct figure_coverage heap = coverage_of(results, SIGNAL_HEAP);
    add_figure(totals, "allocations", figure_allocations(heap, &results->heap.totals));
    add_figure(totals, "allocated_bytes", figure_allocated_bytes(heap, &results->heap.totals));
    add_figure(totals, "peak_bytes", figure_peak_bytes(results));
    add_figure(totals, "live_bytes", figure_live_bytes(heap, &results->heap.totals));
    add_figure(totals, "samples", figure_of(coverage_of(results, SIGNAL_CPU), (double)results->samples));
}

static void add_times(json_object *row, bool measured, const struct times *times)
{
    add_number(row, "on_cpu_ns", measured, times->on_cpu);
    add_number(row, "runnable_ns", measured, times->runnable);
    add_number(row, "blocked_ns", measured, times->blocked);
    add_number(row, "queued_ns", measured, times->queued);
    add_number(row, "unknown_ns", measured, times->unknown);
}

/* The page shows this under the row's name. */
static void add_partial(struct page *page, json_object *row, const struct figure_coverage *coverages,
                        size_t count)
{
    json_object *parts = add_member(row, "partial", json_object_new_array());
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *sentence = coverage_sentence(&coverages[i]);
        if (sentence)
            add_item(parts, new_text(page, sentence, MOST_NAME_BYTES));
    }
}

static void add_step(struct page *page, json_object *rows, const struct step_kind *kind)
{
    const struct results *results = page->results;
    json_object *row = add_item(rows, json_object_new_object());
    struct figure_coverage heap = coverage_of_kind(results, SIGNAL_HEAP, kind),
                           steps = coverage_of_kind(results, SIGNAL_STEPS, kind);
    add_name(page, row, "kind", kind->name);
    add_partial(page, row,
                (struct figure_coverage[]){steps, heap, coverage_of_kind(results, SIGNAL_SCHED, kind)}, 3);
    add_number(row, "count", kind->index && steps.is_measured, kind->count);
    add_number(row, "wall_ns", kind->count, times_wall(&kind->times));
    add_figure(row, "p50_ns", figure_step_percentile(results, kind, 50));
    add_figure(row, "p99_ns", figure_step_percentile(results, kind, 99));
    add_number(row, "max_ns", kind->count, kind->durations.max);
    add_times(row, kind->count && coverage_of_kind(results, SIGNAL_SCHED, kind).is_measured, &kind->times);
    add_figure(row, "allocated_bytes", figure_allocated_bytes(heap, &kind->heap));
    add_figure(row, "live_bytes", figure_live_bytes(heap, &kind->heap));
}

static void add_steps(struct page *page, json_object *rows)
{
    kind_list kinds = kinds_by_wall(page->results);
    const struct step_kind *no_step = page->results->kinds.items[0];
    vector_for_each(kind, &kinds) {
        if (*kind != no_step && json_object_array_length(rows) < MOST_ROWS)
            add_step(page, rows, *kind);
    }
    if (no_step->selected)
        add_step(page, rows, no_step);
    tell_pruned(page, "kinds of step", json_object_array_length(rows), kinds.count,
                "They took the least time.");
    vector_free(&kinds);
}

static int by_cpu_time(const void *left, const void *right)
{
    return COMPARE((*(struct thread *const *)right)->times.on_cpu,
                   (*(struct thread *const *)left)->times.on_cpu);
}

static void add_threads(struct page *page, json_object *rows)
{
    VECTOR(struct thread *) threads = {0};
    vector_for_each(thread, &page->results->threads) {
        if ((*thread)->selected)
            vector_push(&threads, *thread);
    }
    vector_sort(&threads, by_cpu_time);
    for (size_t i = 0; i < MIN(threads.count, (size_t)MOST_ROWS); i++) {
        const struct thread *thread = threads.items[i];
        json_object *row = add_item(rows, json_object_new_object());
        add_name(page, row, "name", catalog_string(page->results->catalog, thread->name));
        add_number(row, "pid", true, thread->pid);
        add_number(row, "tid", true, thread->tid);
        struct figure_coverage sched = coverage_of_thread(page->results, SIGNAL_SCHED, thread);
        add_partial(page, row, &sched, 1);
        add_times(row, sched.is_measured, &thread->times);
    }
    tell_pruned(page, "threads", MOST_ROWS, threads.count, "They used the least CPU.");
    vector_free(&threads);
}

/* `bytes` is NULL where they were not measured. */
static void add_point(json_object *series, uint64_t time, const uint64_t *bytes)
{
    json_object *point = add_item(series, json_object_new_array());
    add_item(point, json_object_new_uint64(time));
    json_object_array_add(point, bytes ? json_object_new_uint64(*bytes) : NULL);
}

/* For each point of the series, whether the heap of any process was traced then. The caller frees it. */
static bool *find_points_with_heap(const struct results *results)
{
    uint64_t interval = results->series.interval, count = results->series.points.count;
    bool *has_heap = xcalloc(count + 1, sizeof(*has_heap));
    vector_for_each(process, &results->processes) {
        covered_ranges ranges = history_ranges(results, *process, (struct signal_key){TRACED_HEAP});
        vector_for_each(range, &ranges)
            for (uint64_t i = range->time.from / interval; i < count && i * interval <= range->time.until;
                 i++)
                has_heap[i] |= range->precision != PRECISION_NONE;
        vector_free(&ranges);
    }
    return has_heap;
}

static void add_memory(const struct results *results, json_object *memory)
{
    struct figure_coverage coverage = coverage_of(results, SIGNAL_HEAP);
    bool has_ended =
        coverage.extent.cut_processes + coverage.extent.absent_processes == coverage.extent.processes &&
        !coverage.extent.has_resumed;
    json_object *resident = add_member(memory, "resident", json_object_new_array());
    json_object *heap = add_member(memory, "heap", json_object_new_array());
    uint64_t interval = results->series.interval;
    AUTO_FREE bool *has_heap = coverage.extent.has_resumed ? find_points_with_heap(results) : NULL;
    for (size_t i = 0; i < results->series.points.count; i++) {
        const struct series_point *point = &results->series.points.items[i];
        uint64_t time = MAX(i * interval, results->begin);
        if ((i + 1) * interval <= results->begin || time > results->end)
            continue;
        if (coverage.is_measured && (!has_ended || time <= coverage.extent.last_end))
            add_point(heap, time, has_heap && !has_heap[i] ? NULL : &point->heap_bytes);
        if (point->resident_bytes)
            add_point(resident, time, &point->resident_bytes);
    }
}

/* Widest first. Of equal widths the shallower comes first, so a parent always precedes its children. */
static int by_width(const void *left, const void *right, void *context)
{
    const struct flame_node *nodes = context, *a = &nodes[*(const uint32_t *)left],
                            *b = &nodes[*(const uint32_t *)right];
    return a->total != b->total ? COMPARE(b->total, a->total) : COMPARE(a->depth, b->depth);
}

/* Returns a flag for each node, which says whether it is among the `most` widest. */
static bool *widest_nodes(const struct flame *flame, size_t most)
{
    size_t count = flame->nodes.count;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof(*order));
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), by_width, flame->nodes.items);
    bool *kept = xcalloc(count, sizeof(*kept));
    kept[0] = true;
    for (size_t i = 0; i < MIN(count, most); i++) {
        const struct flame_node *node = &flame->nodes.items[order[i]];
        kept[order[i]] = kept[node->parent] && node->depth <= MOST_DEPTH;
    }
    return kept;
}

static void add_flame(struct page *page, json_object *object, enum measure measure, size_t most_frames)
{
    add_name(page, object, "id", graphs[measure].id);
    add_name(page, object, "title", graphs[measure].title);
    add_name(page, object, "unit", graphs[measure].unit);
    add_name(page, object, "description", graphs[measure].description);
    json_object *names = add_member(object, "names", json_object_new_array());
    json_object *nodes = add_member(object, "nodes", json_object_new_array());
    AUTO(flame_deinit) struct flame flame;
    flame_init(&flame, page->results, measure, false);
    AUTO_FREE bool *kept = widest_nodes(&flame, most_frames);
    AUTO_FREE size_t *name_numbers = xcalloc(flame.names.entries.count, sizeof(size_t)); /* from 1 */
    size_t shown = 0;
    uint64_t widest_left_out = 0;
    for (uint32_t index = 0, left = (uint32_t)flame.nodes.count; left--; index = flame_next(&flame, index)) {
        const struct flame_node *node = &flame.nodes.items[index];
        if (!kept[index]) {
            widest_left_out = MAX(widest_left_out, node->total);
            continue;
        }
        if (!name_numbers[node->name]) {
            add_item(names, new_text(page, flame_name(&flame, index), MOST_NAME_BYTES));
            name_numbers[node->name] = json_object_array_length(names);
        }
        add_item(nodes, json_object_new_uint64(node->depth));
        add_item(nodes, json_object_new_uint64(name_numbers[node->name] - 1));
        add_item(nodes, json_object_new_uint64(node->total));
        shown++;
    }
    AUTO_FREE char *what = xasprintf("frames of the graph “%s”", graphs[measure].title);
    AUTO_FREE char *detail =
        xasprintf("The widest has %.2g%% of the total. They still count in their callers.",
                  100.0 * (double)widest_left_out / (double)MAX(flame.nodes.items[0].total, 1));
    tell_pruned(page, what, shown, flame.nodes.count, detail);
}

/* JSON has `<` only inside strings, where an escape keeps `</script>` and `<!--` from the HTML parser. */
static char *without_markup(const char *json)
{
    size_t size = 1;
    for (const char *next = json; *next; next++)
        size += *next == '<' ? strlen("\\u003c") : 1;
    char *text = xcalloc(size, 1), *out = text;
    for (; *json; json++) {
        if (*json == '<')
            out = stpcpy(out, "\\u003c");
        else
            *out++ = *json;
    }
    return text;
}

static char *build(const struct results *results, bool filtered, size_t most_frames)
{
    json_object *root = json_object_new_object();
    struct page page = {results, add_member(root, "pruned", json_object_new_array())};
    add_summary(&page, root, filtered);
    add_steps(&page, add_member(root, "steps", json_object_new_array()));
    add_threads(&page, add_member(root, "threads", json_object_new_array()));
    add_memory(results, add_member(root, "memory", json_object_new_object()));
    json_object *flames = add_member(root, "flames", json_object_new_array());
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if (measure_check(results, measure) == 0)
            add_flame(&page, add_item(flames, json_object_new_object()), measure, most_frames);
    }
    if (page.clipped_texts)
        add_item(page.pruned, json_object_new_string("Very long names are cut short, and end with “…”."));
    char *text = without_markup(json_object_to_json_string_ext(root, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
    return text;
}

char *html_data(const struct results *results, bool filtered)
{
    for (size_t most_frames = MOST_FRAMES;;) {
        AUTO_FREE char *text = build(results, filtered, most_frames);
        size_t size = strlen(text);
        if (size <= MOST_BYTES || !most_frames)
            return TAKE(text);
        most_frames = most_frames * (MOST_BYTES * 9 / 10) / size;
    }
}
