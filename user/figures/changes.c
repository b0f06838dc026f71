#include "figures/changes.h"

const char *const trace_side_names[2] = {[BEFORE] = "old", [AFTER] = "new"};

/* A live target that forks always has gaps. They are named, but do not forbid a comparison while so brief. */
#define NEGLIGIBLE_GAP_SHARE 0.01

static bool is_whole(const struct figure_coverage *coverage)
{
    return coverage->is_measured && !coverage->is_cut && !coverage->has_losses && !coverage->flaw &&
           (double)coverage->extent.gap_time <= NEGLIGIBLE_GAP_SHARE * (double)coverage->extent.time;
}

bool changes_are_comparable(const struct results *const traces[2], enum figure_signal signal)
{
    struct figure_coverage before = coverage_of(traces[BEFORE], signal),
                           after = coverage_of(traces[AFTER], signal);
    return is_whole(&before) && is_whole(&after) && traces[BEFORE]->quality.complete &&
           traces[AFTER]->quality.complete;
}

struct change change_of_metric(const struct metric *metric, const struct results *const traces[2],
                               const struct kind_change *kinds)
{
    struct change change = {0};
    bool is_comparable = true;
    for (int side = BEFORE; side <= AFTER; side++) {
        const struct step_kind *kind = kinds ? kinds->kinds[side] : NULL;
        change.sides[side] =
            kinds && !kind ? (struct figure){NAN} : metric_figure(metric, traces[side], kind);
        struct figure_coverage steps =
            kind ? coverage_of_kind(traces[side], SIGNAL_STEPS, kind) : change.sides[side].coverage;
        is_comparable &=
            is_whole(&change.sides[side].coverage) && is_whole(&steps) && traces[side]->quality.complete;
    }
    change.difference = is_comparable ? change.sides[AFTER].value - change.sides[BEFORE].value : NAN;
    change.error = hypot(change.sides[BEFORE].error, change.sides[AFTER].error);
    return change;
}

struct change change_of_site(const struct site_change *site, enum site_figure figure,
                             const struct results *const traces[2])
{
    struct change change = {.difference = site_growth(site, figure)};
    for (int side = BEFORE; side <= AFTER; side++) {
        const struct results *results = traces[side];
        struct figure_coverage heap = coverage_of(results, SIGNAL_HEAP);
        double value = site->figures[figure][side];
        if (figure == SITE_CPU_NS)
            change.sides[side] =
                figure_cpu_time(results, nearest_count(value / (double)results->info->sample_period_ns));
        else if (figure == SITE_ALLOCATIONS)
            change.sides[side] = figure_allocations(heap, &site->heaps[side]);
        else if (figure == SITE_BYTES_AT_PEAK)
            change.sides[side] = figure_heap_bytes(heap, value);
        else
            change.sides[side] = (figure == SITE_LIVE_BYTES ? figure_live_bytes : figure_allocated_bytes)(
                heap, &site->heaps[side]);
    }
    change.error = hypot(change.sides[BEFORE].error, change.sides[AFTER].error);
    return change;
}

static int by_change(const void *left, const void *right)
{
    const struct kind_change *a = left, *b = right;
    int order = COMPARE(fabs(b->wall_change), fabs(a->wall_change));
    order = order ? order : COMPARE(fabs(b->bytes_change), fabs(a->bytes_change));
    return order ? order : strcmp(a->name, b->name);
}

kind_changes kind_changes_of(const struct results *const traces[2])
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
                /* The time outside steps is mostly that of idle threads, and would always come first. */
                change.wall_change += found && found->index ? sign * (double)times_wall(&found->times) : 0;
                change.bytes_change += found ? sign * (double)found->heap.allocated_bytes : 0;
            }
            vector_push(&changes, change);
        }
    }
    vector_sort(&changes, by_change);
    return changes;
}
