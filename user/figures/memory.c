#include "figures/memory.h"

static int break_tie(int order, const struct heap_site *a, const struct heap_site *b)
{
    order = order ? order : COMPARE(b->heap.allocated_bytes, a->heap.allocated_bytes);
    return order ? order : COMPARE(a->origin.stack, b->origin.stack);
}

int heap_sites_by_live(const void *left, const void *right)
{
    const struct heap_site *a = left, *b = right;
    return break_tie(COMPARE(b->heap.live_bytes, a->heap.live_bytes), a, b);
}

int heap_sites_by_left(const void *left, const void *right)
{
    const struct heap_site *a = left, *b = right;
    return break_tie(COMPARE(b->heap.left.bytes, a->heap.left.bytes), a, b);
}

int heap_sites_by_allocated(const void *left, const void *right)
{
    return break_tie(0, left, right);
}

int heap_sites_by_peak(const void *left, const void *right)
{
    const struct heap_site *a = left, *b = right;
    return break_tie(COMPARE(b->bytes_at_peak, a->bytes_at_peak), a, b);
}

int heap_sites_by_short_lived(const void *left, const void *right)
{
    const struct heap_site *a = left, *b = right;
    return break_tie(COMPARE(b->short_lived, a->short_lived), a, b);
}

struct figure_coverage coverage_of_domain(const struct results *results, const struct heap_results *domain)
{
    struct figure_coverage coverage = coverage_of(results, SIGNAL_HEAP);
    coverage.is_measured |= domain->totals.allocations > 0;
    coverage.is_sampled |= domain->totals.allocated_variance > 0;
    coverage.has_losses |= domain->missed_frees != 0;
    return coverage;
}

struct growth_figures growth_figures_of(const struct results *results, const struct process *process,
                                        const struct growth *growth)
{
    struct figure_coverage heap = coverage_of_process(results, SIGNAL_HEAP, process);
    return (struct growth_figures){
        .live_heap = figure_of(heap, (double)growth->live_heap),
        .free_heap = figure_of(heap, (double)growth->free_heap),
        .unexplained = growth->unexplained + (heap.is_measured ? 0 : growth->live_heap + growth->free_heap),
    };
}

const struct process *most_fragmented(const struct results *results)
{
    const struct process *worst = NULL;
    vector_for_each(process, &results->processes)
        if ((*process)->pins.count &&
            (!worst || (*process)->fragmented.free_heap > worst->fragmented.free_heap))
            worst = *process;
    return worst;
}
