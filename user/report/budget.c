#include "report/budget.h"

#include <ctype.h>
#include <math.h>
#include <sys/wait.h>

#include "base/text.h"
#include "report/site_changes.h"
#include "report/stack_text.h"
#include "report/views.h"

enum {
    SITES_SHOWN = 5
};

static int find_metric(const struct metric *metrics, const char *name, const struct metric **found)
{
    VECTOR(const char *) names = {0};
    for (const struct metric *metric = metrics; metric->name; metric++)
        vector_push(&names, metric->name);
    vector_push(&names, NULL);
    int index = parse_choice(name, names.items);
    vector_free(&names);
    *found = metrics + MAX(index, 0);
    return index;
}

/* A bare number is in the unit of the metric's name, so a time's is nanoseconds. */
static int parse_limit(const char *text, enum metric_unit unit, double *limit)
{
    uint64_t value;
    if (unit == UNIT_BYTES)
        TRY(parse_size(text, &value));
    else if (unit == UNIT_NS && *text && isalpha((unsigned char)text[strlen(text) - 1]))
        TRY(parse_duration(text, &value));
    else
        TRY(parse_count(text, 0, INT64_MAX, &value));
    *limit = (double)value;
    return 0;
}

/* A kind's name may itself hold `=` and `:`, as C++ names do, so the last of each counts. */
int budgets_add(struct budgets *budgets, const char *text, bool is_relative)
{
    const char *equals = strrchr(text, '=');
    if (!equals)
        return fail(-EINVAL, "'%s' has no limit; write it like %s", text,
                    is_relative ? "allocations=5%" : "peak_bytes=64M");
    AUTO_FREE char *name = xstrndup(text, (size_t)(equals - text));
    const char *colon = strrchr(name, ':');
    struct budget budget = {.is_relative = is_relative};
    if (find_metric(colon ? step_metrics : trace_metrics, colon ? colon + 1 : name, &budget.metric) < 0)
        return fail(-EINVAL, "%s%s", error_message(), colon ? "" : " (a step's field is KIND:FIELD)");
    TRY(is_relative ? parse_percent(equals + 1, &budget.limit)
                    : parse_limit(equals + 1, budget.metric->unit, &budget.limit));
    budget.kind = colon ? xstrndup(name, (size_t)(colon - name)) : NULL;
    budget.name = TAKE(name);
    vector_push(&budgets->list, budget);
    return 0;
}

void budgets_deinit(struct budgets *budgets)
{
    vector_for_each(budget, &budgets->list) {
        free(budget->name);
        free(budget->kind);
    }
    vector_free(&budgets->list);
}

struct check {
    struct page page;
    const struct budgets *budgets;
    const struct results *traces[2];
    enum verdict verdict;
};

static void reach(struct check *check, enum verdict verdict)
{
    check->verdict = MAX(check->verdict, verdict);
}

/* What makes every figure of a trace doubtful, or NULL. */
static const char *trace_flaw(struct page *page, const struct results *results)
{
    if (!results->quality.complete)
        return "it is damaged or unfinished";
    if (results->quality.lost_events)
        return page_format(page, "%s events were lost", COUNT(results->quality.lost_events));
    return NULL;
}

static const char *missing_kind(struct page *page, const struct results *results, const char *name)
{
    struct nearest nearest = {.wanted = name};
    vector_for_each(kind, &results->kinds)
        nearest_offer(&nearest, (*kind)->name);
    return nearest.count ? page_format(page, "no such step ran; did you mean '%s'?", nearest.names[0])
                         : "no such step ran";
}

/* Gives the figure, or else the reason why there is none to trust. */
static const char *measure(struct check *check, const struct budget *budget, int side, double *value)
{
    const struct results *results = check->traces[side];
    const struct quality *quality = &results->quality;
    const struct step_kind *kind = budget->kind ? kind_find(results, budget->kind) : NULL;
    unsigned sources = budget->metric->sources;
    const char *flaw = trace_flaw(&check->page, results);
    if (flaw)
        return flaw;
    if (budget->kind && !kind)
        return missing_kind(&check->page, results, budget->kind);
    if (kind && kind->index && !kind->count)
        return "no step of this kind ended";
    if ((sources & FROM_HEAP) && !quality->has_heap)
        return "no allocator was seen";
    if ((sources & FROM_HEAP) && quality->heap_incomplete)
        return "some allocator calls were not seen";
    if ((sources & FROM_HEAP) && quality->heap_unseen && !check->budgets->allow_unseen)
        return "memory grew outside the probed allocator; if that is expected, add --allow-unseen";
    if ((sources & FROM_STEPS) && quality->steps_incomplete)
        return "some steps were not seen";
    if ((sources & FROM_SCHED) && quality->sched_incomplete)
        return "the scheduler was not traced to the end";
    if (kind && kind->tail_jumps)
        return "some of these steps could not be followed to their end";
    *value = metric_value(budget->metric, results, kind);
    if (isnan(*value))
        return (sources & FROM_SCHED) && !quality->has_sched ? "the scheduler was not traced"
                                                             : "it was not measured";
    return NULL;
}

static enum site_figure figure_behind(const struct metric *metric)
{
    if (!(metric->sources & FROM_HEAP))
        return SITE_FIGURE_COUNT;
    if (metric->unit == UNIT_COUNT)
        return SITE_ALLOCATIONS;
    if (strcmp(metric->name, "peak_bytes") == 0)
        return SITE_BYTES_AT_PEAK;
    return strcmp(metric->name, "live_bytes") == 0 ? SITE_LIVE_BYTES : SITE_ALLOCATED_BYTES;
}

/* With a baseline, the sites that grew; without, the largest. */
static void print_sites(struct check *check, const struct budget *budget)
{
    struct page *page = &check->page;
    enum site_figure figure = figure_behind(budget->metric);
    if (figure == SITE_FIGURE_COUNT)
        return;
    site_changes changes = heap_site_changes(check->traces, budget->kind);
    site_changes_sort(&changes, figure);
    struct grid grid = grid_open(page, "llrl", NULL);
    vector_for_each(change, &changes) {
        double growth = site_growth(change, figure);
        if (growth < 0.5 || grid.rows.count == SITES_SHOWN)
            continue;
        AUTO_FREE char *label = stack_label(change->results->catalog, change->stack, page->width - 22);
        struct formatted amount =
            (check->traces[BEFORE] ? metric_format_change : metric_format)(budget->metric->unit, growth);
        grid_row(&grid, "\t    \t%s\t%s", amount.text, page_text(page, label, 0));
    }
    grid_close(&grid);
    vector_free(&changes);
}

/* Rounding must not make a figure that is over its limit look equal to it. */
static const char *figure_text(struct page *page, enum metric_unit unit, double value, double other)
{
    struct formatted text = metric_format(unit, value);
    if (value != other && unit != UNIT_COUNT && strcmp(text.text, metric_format(unit, other).text) == 0)
        return page_format(page, "%s %s", COUNT(value), unit == UNIT_BYTES ? "B" : "ns");
    return page_format(page, "%s", text.text);
}

static void check_budget(struct check *check, const struct budget *budget)
{
    struct page *page = &check->page;
    enum metric_unit unit = budget->metric->unit;
    double value = 0, base = 0;
    const char *flaw = measure(check, budget, AFTER, &value);
    const char *base_flaw = budget->is_relative ? measure(check, budget, BEFORE, &base) : NULL;
    if (flaw || base_flaw) {
        page_warning(page, "unknown %s: in the %s, %s", budget->name, flaw ? "trace" : "baseline",
                     flaw ? flaw : base_flaw);
        reach(check, VERDICT_UNMEASURED);
        return;
    }
    double limit = budget->is_relative ? base + fabs(base) * budget->limit / 100 : budget->limit;
    const char *against = budget->is_relative
                              ? page_format(page, "%s on the baseline's %s; limit +%g%%",
                                            value == base ? "no change"
                                            : base        ? metric_format_ratio(base, value).text
                                                          : "up",
                                            figure_text(page, unit, base, value), budget->limit)
                              : page_format(page, "limit %s", figure_text(page, unit, limit, value));
    const char *line =
        page_format(page, "%s: %s, %s", budget->name,
                    figure_text(page, unit, value, budget->is_relative ? base : limit), against);
    if (value <= limit) {
        page_line(page, "ok      %s", line);
        return;
    }
    page_warning(page, "OVER    %s", line);
    print_sites(check, budget);
    reach(check, VERDICT_OVER);
}

/* Work that did not happen costs nothing, so it would pass any budget. */
static void check_vanished_steps(struct check *check)
{
    vector_for_each(entry, &check->traces[BEFORE]->kinds) {
        const struct step_kind *old = *entry, *kind = kind_find(check->traces[AFTER], old->name);
        if (old->name_id && old->count && !(kind && kind->count)) {
            page_warning(&check->page,
                         "unknown The step '%s' ran in the baseline and has vanished. If that is meant, "
                         "record a new baseline.",
                         old->name);
            reach(check, VERDICT_UNMEASURED);
        }
    }
}

static void check_command(struct check *check)
{
    const struct results *results = check->traces[AFTER];
    if (!results->info->launched || !results->processes.count || !results->processes.items[0]->status)
        return;
    int status = (int)results->processes.items[0]->status;
    page_warning(&check->page, "failed  The command %s %d.",
                 WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
                 WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    reach(check, VERDICT_COMMAND_FAILED);
}

enum verdict budgets_check(FILE *out, const struct budgets *budgets, const struct results *baseline,
                           const struct results *results)
{
    static const char *const conclusions[] = {"Within budget.", "Over budget.", "Could not measure.",
                                              "The command failed."};
    struct check check = {page_open(out, results, SITES_SHOWN), budgets, {baseline, results}};
    print_title(&check.page);
    page_blank(&check.page);
    check_command(&check);
    vector_for_each(budget, &budgets->list)
        check_budget(&check, budget);
    if (baseline)
        check_vanished_steps(&check);
    print_warnings(&check.page, SIZE_MAX);
    page_heading(&check.page, "%s", conclusions[check.verdict]);
    if (page_close(&check.page) < 0)
        reach(&check, error_report(VERDICT_UNMEASURED));
    return check.verdict;
}
