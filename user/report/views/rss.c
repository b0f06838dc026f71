/* Why resident memory grew. */
#include "report/views/rss.h"

#include "figures/memory.h"
#include "figures/metrics.h"
#include "report/text/grid.h"
#include "report/text/labels.h"
#include "report/text/sites.h"
#include "report/view.h"
#include "report/views/heap.h"

enum {
    MOMENTS_SHOWN = 6,
    PROCESSES_SHOWN = 3
};

void rss_view_print_fragmentation(struct page *page, const struct process *process, size_t most)
{
    const struct growth *growth = &process->fragmented;
    page_heading(page, "FRAGMENTATION: at %s, %s had %s resident with %s live", DURATION(growth->time),
                 label_process(page, process), SIZE(growth->resident), SIZE(growth->requested));
    struct grid *grid = grid_open(page, "lrrl", NULL);
    for (const struct pin *pin = process->pins.items;
         pin < process->pins.items + MIN(process->pins.count, most); pin++)
        if (pin->pinned_bytes >= process->pins.items[0].pinned_bytes / 100)
            grid_row(grid, "\t%s pinned by\t%s block%s (%s)\t%s", SIZE(pin->pinned_bytes), COUNT(pin->blocks),
                     PLURAL(pin->blocks), SIZE(pin->live_bytes), site_label(page, pin->stack, 50));
    grid_close(grid);
}

/* Evenly spread readings, ending with the last. */
static size_t choose_moments(const struct process *process, const struct timed_reading **moments)
{
    size_t earlier = process->readings.count;
    earlier -= earlier && vector_last(&process->readings)->time == process->last.time;
    size_t count = MIN(earlier, (size_t)MOMENTS_SHOWN - 1);
    for (size_t i = 0; i < count; i++)
        moments[i] = &process->readings.items[i * earlier / count];
    moments[count] = &process->last;
    return count + 1;
}

static void print_fields(struct page *page, const struct process *process)
{
    const struct timed_reading *moments[MOMENTS_SHOWN];
    size_t count = choose_moments(process, moments);
    const char *header = "\tKiB";
    for (size_t i = 0; i < count; i++)
        header = page_format(page, "%s\t%s", header,
                             i + 1 == count && process->has_exited ? "last" : DURATION(moments[i]->time));
    struct grid *grid = grid_open(page, "llrrrrrr", header);
    for (const struct memory_field *field = memory_fields; field->name; field++) {
        const char *row = page_format(page, "\t%s%s", field->name, field->unit_bytes == 1 ? " (bytes)" : "");
        for (size_t i = 0; i < count; i++)
            row = page_format(page, "%s\t%s", row, COUNT(memory_field_value(field, &moments[i]->memory)));
        grid_row(grid, "%s", row);
    }
    grid_close(grid);
}

static const char *growth_text(struct page *page, struct figure figure)
{
    return page_format(page, "%s%s", figure.value > 0 ? "+" : "", ESTIMATE(figure));
}

static const char *mappings_note(struct page *page, const struct process *process, struct figure mappings)
{
    AUTO_FREE char *part = coverage_text(&mappings.coverage);
    if (!figure_is_known(mappings))
        return "not measured";
    if (part)
        return page_format(page, "only %s", part);
    return process->heap_mode == HEAP_EXACT ? "mmap and brk outside the allocator"
                                            : "mmap and brk, the allocator's too";
}

static void print_growth(struct page *page, const struct process *process)
{
    const struct growth *peak = &process->at_peak, *end = &process->at_end;
    struct growth_figures at_peak = growth_figures_of(page->results, process, peak),
                          at_end = growth_figures_of(page->results, process, end);
    page_blank(page);
    struct grid *grid =
        grid_open(page, "llrrl",
                  page_format(page, "\tRESIDENT GROWTH FROM %s\tAT ITS PEAK (%s)\tAT THE END",
                              SIZE((double)process->first.memory.resident * 1024), DURATION(peak->time)));
    AUTO_FREE char *part = coverage_text(&at_end.live_heap.coverage);
    grid_row(grid, "\tlive heap\t%s\t%s\t%s%s", growth_text(page, at_peak.live_heap),
             growth_text(page, at_end.live_heap), part ? "only " : "", part ?: "");
    grid_row(grid, "\tfree space in the heap\t%s\t%s\twith the allocator's own overhead",
             growth_text(page, at_peak.free_heap), growth_text(page, at_end.free_heap));
    grid_row(grid, "\tdirect mappings\t%s\t%s\t%s", growth_text(page, at_peak.mappings),
             growth_text(page, at_end.mappings), mappings_note(page, process, at_end.mappings));
    grid_row(grid, "\tfiles and shared memory\t%s\t%s", GROWTH(peak->files), GROWTH(end->files));
    grid_row(grid, "\tunexplained\t%s\t%s\tstatic data, stacks, older memory",
             growth_text(page, at_peak.unexplained), growth_text(page, at_end.unexplained));
    grid_row(grid, "\ttotal\t%s\t%s", GROWTH(peak->total), GROWTH(end->total));
    grid_close(grid);
}

static int by_peak(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left,
                         *b = *(const struct process *const *)right;
    return a->at_peak.resident != b->at_peak.resident ? COMPARE(b->at_peak.resident, a->at_peak.resident)
                                                      : COMPARE(a->pid, b->pid);
}

static void print_processes(struct page *page)
{
    VECTOR(const struct process *) processes = {0};
    vector_for_each(process, &page->results->processes)
        if ((*process)->selected && (*process)->has_memory)
            vector_push(&processes, *process);
    vector_sort(&processes, by_peak);
    for (size_t i = 0; i < MIN(processes.count, (size_t)PROCESSES_SHOWN); i++) {
        page_heading(page, "MEMORY OF %s", label_process(page, processes.items[i]));
        print_fields(page, processes.items[i]);
        print_growth(page, processes.items[i]);
        if (processes.items[i]->pins.count)
            rss_view_print_fragmentation(page, processes.items[i], page->top);
    }
    if (processes.count > PROCESSES_SHOWN)
        page_heading(page, "%s smaller processes are left out; --pid shows one.",
                     COUNT(processes.count - PROCESSES_SHOWN));
    if (!processes.count)
        page_heading(page, "The trace has no reading of resident memory.");
    vector_free(&processes);
}

static int by_growth(const void *left, const void *right)
{
    return COMPARE((*(const struct step_kind *const *)right)->resident_growth_kib,
                   (*(const struct step_kind *const *)left)->resident_growth_kib);
}

static void print_steps(struct page *page)
{
    kind_list kinds = kinds_by_wall(page->results);
    vector_sort(&kinds, by_growth);
    struct grid *grid = grid_open(page, "lrrrl", "\tRESIDENT\tFAULTS\tLIVE HEAP\tSTEP");
    size_t count = 0;
    vector_for_each(entry, &kinds) {
        const struct step_kind *kind = *entry;
        if (kind->has_counters && count++ < page->top)
            grid_row(grid, "\t%s\t%s\t%s\t%s",
                     kind->lacks_resident ? "-" : GROWTH((double)kind->resident_growth_kib * 1024),
                     page_format(page, "%s%s", kind->has_sampled_faults ? "~" : "", COUNT(kind->page_faults)),
                     label_figure(
                         page, UNIT_BYTES,
                         figure_live_bytes(coverage_of_kind(page->results, SIGNAL_HEAP, kind), &kind->heap)),
                     label_kind(page, kind, 60));
    }
    page_heading(page, "GROWTH OF THE WHOLE PROCESS WHILE EACH STEP RAN");
    grid_close(grid);
    page_print_footnotes(page);
    page_more(page, count);
    vector_free(&kinds);
}

static int by_mapped(const void *left, const void *right)
{
    const struct region_site *a = left, *b = right;
    return a->live_bytes != b->live_bytes ? COMPARE(b->live_bytes, a->live_bytes)
                                          : COMPARE(b->mapped_bytes, a->mapped_bytes);
}

static void print_regions(struct page *page, enum region_owner owner, const char *heading)
{
    VECTOR(struct region_site) sites = {0};
    vector_for_each(region, &page->results->regions)
        if (region->owner == owner)
            vector_push(&sites, *region);
    if (!sites.count)
        return;
    vector_sort(&sites, by_mapped);
    page_heading(page, "%s%s", heading, label_part(page, coverage_of_regions(page->results)));
    struct grid *grid = grid_open(page, "lrrrl", "\tSTILL MAPPED\tIN ALL\tCALLS\tSITE");
    for (const struct region_site *site = sites.items; site < sites.items + MIN(sites.count, page->top);
         site++)
        grid_row(grid, "\t%s\t%s\t%s\t%s", SIZE(site->live_bytes), SIZE(site->mapped_bytes),
                 COUNT(site->calls), site_label(page, site->stack, 36));
    grid_close(grid);
    page_more(page, sites.count);
    vector_free(&sites);
}

static void print_faults(struct page *page)
{
    const struct results *results = page->results;
    if (!signal_is_measured(results, SIGNAL_FAULTS))
        page_heading(page, "PAGE FAULTS not measured");
    if (!results->fault_sites.count)
        return;
    struct site_list sites = site_rows(page, &results->fault_sites);
    page_heading(page, "PAGE FAULTS (estimated from 1 in %u)", results->info->fault_period);
    struct grid *grid = grid_open(page, "lrrl", "\tFAULTED IN\tFAULTS\tSITE");
    for (const struct site *site = sites.items; site < sites.items + MIN(sites.count, page->top); site++)
        grid_row(grid, "\t%s\t%s\t%s", ESTIMATE(figure_fault_bytes(results, site->amount)),
                 format_estimate(UNIT_COUNT, figure_faults(results, site->count)).text,
                 site_row_label(page, site->origin.stack));
    grid_close(grid);
    page_more(page, sites.count);
    vector_free(&sites);
}

static void print_view(struct page *page)
{
    print_processes(page);
    if (page->results->kinds.count > 1)
        print_steps(page);
    heap_view_print_peak(page);
    print_regions(page, OWNER_PROGRAM, "DIRECT MAPPINGS (address space, apart from the heap)");
    print_regions(page, OWNER_UNKNOWN, "MAPPINGS OF THE PROGRAM OR ITS ALLOCATOR (--heap exact tells which)");
    if (!coverage_of_regions(page->results).is_measured)
        page_heading(page, "MAPPINGS not measured: there were no probes on mmap and brk");
    print_faults(page);
}

static enum view_hint hint(const struct results *results)
{
    struct figure_coverage heap = coverage_of(results, SIGNAL_HEAP);
    if (most_fragmented(results))
        return HINT_FRAGMENTATION;
    return results->quality.coverage->heap.dropped_at || heap.has_unseen ? HINT_MISSING_MEMORY : HINT_NONE;
}

static const struct report_view view = {.name = "rss", .order = 70, .print = print_view, .hint = hint};
REGISTER(views, view);
