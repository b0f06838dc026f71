#include "report/gate/gate.h"

#include <sys/wait.h>

#include "figures/changes.h"
#include "figures/stack_text.h"
#include "report/gate/proof.h"
#include "report/text/grid.h"
#include "report/text/title.h"
#include "report/views/growth.h"
#include "report/views/slow.h"

enum {
    SITES_SHOWN = 5
};

struct gate {
    VECTOR(struct limit) budgets;
    bool allow_unseen;
};

struct gate *gate_create(void)
{
    return NEW(struct gate);
}

void gate_destroy(struct gate *gate)
{
    if (!gate)
        return;
    vector_for_each(budget, &gate->budgets)
        limit_deinit(budget);
    vector_free(&gate->budgets);
    free(gate);
}

int gate_add_budget(struct gate *gate, const char *text, bool is_relative)
{
    struct limit budget;
    TRY(limit_parse(&budget, text, is_relative));
    vector_push(&gate->budgets, budget);
    return 0;
}

void gate_allow_unseen(struct gate *gate)
{
    gate->allow_unseen = true;
}

int gate_validate(const struct gate *gate, bool has_baseline)
{
    if (!gate->budgets.count)
        return fail(-EINVAL, "there is nothing to check; give a budget, such as --max peak_bytes=64M");
    vector_for_each(budget, &gate->budgets)
        if (budget->is_relative && !has_baseline)
            return fail(-EINVAL, "--max-increase needs a trace to compare with; add --baseline FILE");
    return 0;
}

struct check {
    struct page *page;
    const struct gate *gate;
    const struct results *traces[2];
    enum verdict verdict;
};

static void raise_verdict(struct check *check, enum verdict verdict)
{
    check->verdict = MAX(check->verdict, verdict);
}

/* The figure of each site that adds up to a metric of the heap. */
static enum site_figure site_figure_of(const struct metric *metric)
{
    if (metric->id == METRIC_ALLOCATIONS)
        return SITE_ALLOCATIONS;
    if (metric->id == METRIC_PEAK_BYTES)
        return SITE_BYTES_AT_PEAK;
    return metric->id == METRIC_LIVE_BYTES ? SITE_LIVE_BYTES : SITE_ALLOCATED_BYTES;
}

/* With a baseline, the sites that grew; without, the largest. */
static void print_sites(struct check *check, const struct limit *budget)
{
    struct page *page = check->page;
    enum site_figure figure = site_figure_of(budget->metric);
    site_changes changes = heap_site_changes(check->traces, budget->kind);
    site_changes_sort(&changes, figure);
    struct grid *grid = grid_open(page, "llrl", NULL);
    size_t shown = 0;
    vector_for_each(change, &changes) {
        double growth = site_growth(change, figure);
        if (growth < 0.5 || shown++ >= SITES_SHOWN)
            continue;
        AUTO_FREE char *label = stack_label(change->results->catalog, change->stack, page->width - 22);
        struct formatted amount =
            (check->traces[BEFORE] ? format_change : format_value)(budget->metric->unit, growth);
        grid_row(grid, "\t    \t%s\t%s", amount.text, page_text(page, label, 0));
    }
    grid_close(grid);
    vector_free(&changes);
}

static void print_growing_sites(struct check *check)
{
    AUTO(growth_report_deinit) struct growth_report report = growth_report_of(check->traces[AFTER]);
    growth_view_print_rows(check->page, &report, SITES_SHOWN);
}

/* A site whose verdict is unknown may be growing by all that it kept. NULL if there is room for that. */
static const char *doubt_of_growth(const struct check *check, const struct limit *budget, double room)
{
    AUTO(growth_report_deinit) struct growth_report report = growth_report_of(check->traces[AFTER]);
    double undecided =
        budget->metric->id == METRIC_GROWING_BYTES ? report.undecided_bytes : report.undecided_bytes_per_s;
    if (undecided <= fmax(room, 0))
        return NULL;
    return page_format(
        check->page, "sites that are undecided could add %s; `report --view growth` says how long to record",
        SIZE(undecided));
}

/* Rounding must not make a figure that is over its limit look equal to it. */
static const char *figure_text(struct page *page, enum figure_unit unit, double value, double other)
{
    struct formatted text = format_value(unit, value);
    if (value != other && unit != UNIT_COUNT && strcmp(text.text, format_value(unit, other).text) == 0)
        return page_format(page, "%s %s", COUNT(value), unit == UNIT_BYTES ? "B" : "ns");
    return page_format(page, "%s", text.text);
}

/* The figure and its limit, as the budget's line shows them. */
static const char *comparison_text(struct page *page, const struct limit *budget, double value, double base,
                                   double limit)
{
    enum figure_unit unit = budget->metric->unit;
    if (!budget->is_relative)
        return page_format(page, "%s, limit %s", figure_text(page, unit, value, limit),
                           figure_text(page, unit, limit, value));
    return page_format(page, "%s, %s on the baseline's %s; limit +%g%%", figure_text(page, unit, value, base),
                       value == base ? "no change"
                       : base        ? format_ratio(base, value).text
                                     : "up",
                       figure_text(page, unit, base, value), budget->value);
}

/* What was seen can prove a figure over its limit. Only a trace that leaves no doubt can prove it within. */
static void check_budget(struct check *check, const struct limit *budget)
{
    struct page *page = check->page;
    bool allow_unseen = check->gate->allow_unseen;
    struct proof proof = proof_of(page, check->traces[AFTER], budget, allow_unseen), base = {0};
    if (budget->is_relative)
        base = proof_of(page, check->traces[BEFORE], budget, allow_unseen);
    double factor = 1 + budget->value / 100, old = base.figure.value;
    double limit = budget->is_relative ? old + fabs(old) * budget->value / 100 : budget->value;
    double error = hypot(proof.figure.error, base.figure.error * factor);
    const char *margin =
        error == 0 ? ""
                   : page_format(page, " (an estimate, good to ±%s)",
                                 isnan(error) ? "?" : format_value(budget->metric->unit, error).text);
    if (metric_is_growth(budget->metric) && !proof.doubt && proof.seen <= limit)
        proof.doubt = doubt_of_growth(check, budget, limit - proof.seen - error);
    if (!base.doubt && proof.seen > limit) {
        page_warning(page, "OVER    %s: %s%s%s%s", budget->name,
                     comparison_text(page, budget, proof.seen, old, limit), margin,
                     proof.doubt ? "; as far as was seen, for " : "", proof.doubt ?: "");
        if (metric_is_growth(budget->metric))
            print_growing_sites(check);
        else if (budget->metric->signal == SIGNAL_HEAP)
            print_sites(check, budget);
        raise_verdict(check, VERDICT_OVER);
    } else if (proof.doubt || base.doubt) {
        page_warning(page, "unknown %s: in the %s, %s", budget->name, proof.doubt ? "trace" : "baseline",
                     proof.doubt ?: base.doubt);
        raise_verdict(check, VERDICT_UNMEASURED);
    } else if (proof.seen + error <= limit) {
        page_line(page, "ok      %s: %s%s", budget->name,
                  comparison_text(page, budget, proof.figure.value, old, limit), margin);
    } else {
        page_warning(page,
                     "unknown %s: %s%s; that is too near to tell. --heap exact has no error, but slows each "
                     "allocation",
                     budget->name, comparison_text(page, budget, proof.figure.value, old, limit), margin);
        raise_verdict(check, VERDICT_UNMEASURED);
    }
}

/* A step that no longer runs costs nothing and would pass any budget, so its absence fails the check. */
static void check_vanished_steps(struct check *check)
{
    vector_for_each(entry, &check->traces[BEFORE]->kinds) {
        const struct step_kind *old = *entry, *kind = kind_find(check->traces[AFTER], old->name);
        if (old->name_id && old->count && !(kind && kind->count)) {
            page_warning(check->page,
                         "unknown The step '%s' ran in the baseline and has vanished. If that is meant, "
                         "record a new baseline.",
                         old->name);
            raise_verdict(check, VERDICT_UNMEASURED);
        }
    }
}

static void check_command(struct check *check)
{
    const struct results *results = check->traces[AFTER];
    if (!results->info->launched || !results->processes.count || !results->processes.items[0]->status)
        return;
    int status = (int)results->processes.items[0]->status;
    page_warning(check->page, "failed  The command %s %d.",
                 WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
                 WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    raise_verdict(check, VERDICT_COMMAND_FAILED);
}

enum verdict gate_check(FILE *out, const struct gate *gate, const struct results *baseline,
                        const struct results *results)
{
    static const char *const conclusions[] = {
        [VERDICT_WITHIN] = "Within budget.",
        [VERDICT_OVER] = "Over budget.",
        [VERDICT_UNMEASURED] = "Could not measure.",
        [VERDICT_COMMAND_FAILED] = "The command failed.",
    };
    struct check check = {page_open(out, results, SITES_SHOWN), gate, {baseline, results}};
    title_print(check.page);
    page_blank(check.page);
    check_command(&check);
    vector_for_each(budget, &gate->budgets)
        check_budget(&check, budget);
    if (baseline)
        check_vanished_steps(&check);
    slow_view_print_open(check.page, 1);
    title_print_warnings(check.page, SIZE_MAX);
    page_heading(check.page, "%s", conclusions[check.verdict]);
    if (page_close(check.page) < 0)
        raise_verdict(&check, error_report(VERDICT_UNMEASURED));
    return check.verdict;
}
