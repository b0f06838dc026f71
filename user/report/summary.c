/* One screen: the steps, why some were slow, where the memory is, and where the CPU time went. */
#include "report/views.h"

enum {
    STEP_ROWS = 5,
    SITE_ROWS = 3
};

static bool has_steps(const struct results *results)
{
    vector_for_each(kind, &results->kinds)
        if ((*kind)->index && (*kind)->selected)
            return true;
    return false;
}

/* Only the kind with the most time that has any, to keep to the screen. */
static bool print_slow(struct page *page)
{
    kind_list kinds = kinds_by_wall(page->results);
    bool printed = false;
    for (size_t i = 0; i < kinds.count && !printed; i++)
        printed = print_slow_causes(page, kinds.items[i], page->results->kinds.count > 2);
    vector_free(&kinds);
    return printed;
}

static void print_thread_time(struct page *page)
{
    struct times sum = {0};
    size_t count = 0;
    vector_for_each(entry, &page->results->threads) {
        const struct thread *thread = *entry;
        count += thread->selected;
        sum.on_cpu += thread->times.on_cpu;
        sum.runnable += thread->times.runnable;
        sum.blocked += thread->times.blocked;
        sum.unknown += thread->times.unknown;
    }
    if (page->results->quality.has_sched)
        page_heading(page, "%s THREAD%s: %s", COUNT(count), count == 1 ? "" : "S", times_text(page, &sum));
}

/* The sum over processes that ran together is known only at its peak, so one process is shown in full. */
static const char *resident_text(struct page *page)
{
    const struct process *only = NULL;
    size_t count = 0;
    vector_for_each(process, &page->results->processes) {
        if ((*process)->selected && (*process)->has_memory) {
            only = *process;
            count++;
        }
    }
    if (count == 1 && page->results->info->launched && !page->results->begin)
        return page_format(page, "resident %s, peak %s", SIZE(only->at_end.resident),
                           SIZE((double)only->last.memory.high_water_mark * 1024));
    if (count == 1)
        return page_format(page, "resident %s (%s)", SIZE(only->at_end.resident), GROWTH(only->at_end.total));
    uint64_t peak = 0;
    vector_for_each(point, &page->results->series.points)
        peak = MAX(peak, point->resident_bytes);
    return count ? page_format(page, "resident peak %s", SIZE(peak)) : "resident not measured";
}

static void print_heap_sites(struct page *page)
{
    const struct results *results = page->results;
    heap_site_list sites = heap_rows(page);
    /* When nearly all was freed, what is left is the C library's, and the churn tells more. */
    bool show_live = results->heap.totals.live_bytes >= MIN(results->heap.peak_bytes / 20 + 1, 64 << 10);
    vector_sort(&sites, show_live ? heap_sites_by_live : heap_sites_by_allocated);
    struct grid grid = grid_open(page, "lrrl", NULL);
    for (size_t i = 0; i < MIN(sites.count, (size_t)SITE_ROWS); i++) {
        const struct heap_totals *heap = &sites.items[i].heap;
        const char *label = row_label(page, sites.items[i].origin.stack);
        if (!show_live)
            grid_row(&grid, "\t%s allocated\t%s call%s\t%s",
                     heap_cell(page, heap->allocated_bytes, heap->allocated_variance),
                     COUNT(heap->allocations), PLURAL(heap->allocations), label);
        else if (heap->live_bytes)
            grid_row(&grid, "\t%s\t%s block%s\t%s", heap_cell(page, heap->live_bytes, heap->live_variance),
                     COUNT(heap->live_blocks), PLURAL(heap->live_blocks), label);
    }
    grid_close(&grid);
    vector_free(&sites);
}

static void print_fault_sites(struct page *page, size_t most)
{
    struct site_list sites = site_rows(page, &page->results->fault_sites);
    struct grid grid = grid_open(page, "lrl", NULL);
    for (size_t i = 0; i < MIN(sites.count, most) && sites.items[i].amount > sites.items[0].amount / 20; i++)
        grid_row(&grid, "\t%s faulted in\t%s", SIZE(sites.items[i].amount),
                 row_label(page, sites.items[i].origin.stack));
    grid_close(&grid);
    vector_free(&sites);
}

static void print_memory(struct page *page)
{
    const struct results *results = page->results;
    const struct heap_totals *heap = &results->heap.totals;
    if (results->quality.has_heap) {
        const char *as_of = results->quality.heap_dropped_at
                                ? page_format(page, " as of %s", DURATION(results->quality.heap_dropped_at))
                                : "";
        page_heading(page, "LIVE HEAP %s%s, peak %s; %s allocation%s; %s",
                     heap_cell(page, heap->live_bytes, heap->live_variance), as_of,
                     SIZE(results->heap.peak_bytes), COUNT(heap->allocations), PLURAL(heap->allocations),
                     resident_text(page));
        print_heap_sites(page);
    } else {
        page_heading(page, "HEAP not measured; %s", resident_text(page));
    }
    if (!results->quality.has_heap || results->quality.heap_dropped_at || results->quality.heap_unseen)
        print_fault_sites(page, 2);
    const struct process *fragmented = most_fragmented(results);
    if (fragmented)
        print_fragmentation(page, fragmented, 1);
}

void view_summary(struct page *page)
{
    bool has_slow = false;
    if (has_steps(page->results)) {
        print_step_table(page, STEP_ROWS);
        print_step_notes(page);
        has_slow = print_slow(page);
    } else {
        print_thread_time(page);
    }
    print_memory(page);
    if (!has_slow && page->results->samples)
        print_hottest(page, SITE_ROWS);
}
