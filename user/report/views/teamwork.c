#include "report/views/teamwork.h"

#include "figures/metrics.h"
#include "figures/teamwork.h"
#include "report/text/grid.h"
#include "report/text/labels.h"

enum {
    NAME_WIDTH = 40
};

static int by_self(const void *left, const void *right)
{
    const struct step_kind *a = *(const struct step_kind *const *)left,
                           *b = *(const struct step_kind *const *)right;
    return COMPARE(b->team.self, a->team.self) ?: COMPARE(a->index, b->index);
}

static kind_list kinds_by_self(const struct results *results)
{
    kind_list kinds = {0};
    vector_for_each(kind, &results->kinds)
        if ((*kind)->selected && (*kind)->count)
            vector_push(&kinds, *kind);
    vector_sort(&kinds, by_self);
    return kinds;
}

static const char *workers_cell(struct page *page, const struct teamwork_figures *team)
{
    if (!(team->shared_worker_cpu.value > 0))
        return label_figure(page, UNIT_NS, team->worker_cpu);
    return page_format(
        page, "%s to %s%s", FIGURE(UNIT_NS, team->worker_cpu),
        format_value(UNIT_NS, team->worker_cpu.value + team->shared_worker_cpu.value).text,
        page_footnote(page, "Several steps were open at once, and nothing tells for which a worker ran"));
}

static void add_row(struct page *page, struct grid *grid, const struct step_kind *kind, struct figure total)
{
    struct teamwork_figures team = teamwork_of_kind(page->results, kind, total);
    const char *self = label_figure(page, UNIT_NS, team.self);
    const char *least = kind->team.self_is_least
                            ? page_footnote(page, "At least: runs overlapped, and each lost the parts of all")
                            : "";
    const char *workers = workers_cell(page, &team);
    grid_row(grid, "%s\t%s%s\t%s\t%s\t%s\t%s", label_kind(page, kind, NAME_WIDTH), self, least,
             FIGURE(UNIT_PERCENT, team.self_share), workers,
             figure_is_known(team.busy_threads) ? page_format(page, "%.1f", team.busy_threads.value) : "-",
             kind->samples && figure_is_known(team.spinning)
                 ? page_format(page, "%s of %s", COUNT(kind->spinning_samples), COUNT(kind->samples))
                 : "-");
}

void teamwork_view_print_table(struct page *page)
{
    kind_list kinds = kinds_by_self(page->results);
    if (kinds.count > 1 || (kinds.count && kinds.items[0]->team.has_workers)) {
        struct figure total = teamwork_total_self(page->results);
        page_blank(page);
        struct grid *grid =
            grid_open(page, "lrrrrr", "STEP\tSELF\tSHARE\tWORKERS' CPU\tBUSY THREADS\tSAMPLES SPINNING");
        vector_for_each(kind, &kinds)
            add_row(page, grid, *kind, total);
        grid_close(grid);
        page_print_footnotes(page);
    }
    vector_free(&kinds);
}

void teamwork_view_print_causes(struct page *page, size_t most)
{
    kind_list kinds = kinds_by_self(page->results);
    /* A kind with little of the time is no cause of anything. */
    for (size_t i = 0; i < kinds.count && most && kinds.items[i]->team.self >= kinds.items[0]->team.self / 10;
         i++) {
        AUTO_FREE char *causes = teamwork_causes(page->results, kinds.items[i]);
        if (causes) {
            page_paragraph(page, "%s: %s.", label_kind(page, kinds.items[i], NAME_WIDTH), causes);
            most--;
        }
    }
    vector_free(&kinds);
}

static void print_workers(struct page *page, const char *indent, const struct teamwork *team)
{
    struct effort shared = effort_subtract(team->at_most, team->workers);
    if (effort_total(team->at_most))
        page_line(page, "%sworkers: %s on CPU, %s runnable%s", indent, DURATION(team->workers.on_cpu),
                  DURATION(team->workers.runnable),
                  shared.on_cpu ? page_format(page, "; %s more on CPU may be for other open steps",
                                              DURATION(shared.on_cpu))
                                : "");
}

void teamwork_view_print_kind(struct page *page, const struct step_kind *kind)
{
    if (figure_is_known(teamwork_of_kind(page->results, kind, (struct figure){NAN}).worker_cpu))
        print_workers(page, "  ", &kind->team);
    AUTO_FREE char *causes = teamwork_causes(page->results, kind);
    if (causes)
        page_line(page, "  %s", causes);
}

void teamwork_view_print_step(struct page *page, const struct step *step)
{
    if (coverage_of_step(page->results, SIGNAL_SCHED, step).is_measured)
        print_workers(page, "    ", &step->team);
    if (step->evidence && step->evidence->spinning_samples)
        page_line(page, "    spinning in at least %s of %s CPU samples",
                  COUNT(step->evidence->spinning_samples), COUNT(step->evidence->samples));
}

const char *teamwork_view_crowded(struct page *page, const struct step *step, const char *reason)
{
    AUTO_FREE char *crowding = teamwork_crowding(&step->team, &step->times);
    return crowding ? page_format(page, "%s; %s", crowding, reason) : reason;
}
