/* Pieces that several views print. */
#include "report/stack_text.h"
#include "report/trust.h"
#include "report/views.h"

enum {
    FRAMES_SHOWN = 8,
    ROW_FIGURES_WIDTH = 40
};

void print_title(struct page *page)
{
    const char *subject = page_keep(page, trust_subject(page->results));
    const char *trust = page_keep(page, trust_sentence(page->results));
    if (strlen(subject) + strlen(trust) + 3 <= page->width) {
        page_line(page, "%s. %s.", subject, trust);
    } else {
        page_line(page, "%s.", subject);
        page_paragraph(page, "%s.", trust);
    }
}

void print_warnings(struct page *page, size_t most)
{
    __auto_type warnings = &page->results->quality.warnings;
    if (warnings->count)
        page_blank(page);
    for (size_t i = 0; i < MIN(warnings->count, most); i++)
        page_warning(page, "Warning: %s", warnings->items[i]);
    if (warnings->count > most)
        page_warning(page, "%s more warning%s; any other --view shows them all.",
                     COUNT(warnings->count - most), PLURAL(warnings->count - most));
}

void print_stack(struct page *page, stack_id stack, const char *indent)
{
    const struct catalog *catalog = page->results->catalog;
    struct frame_cursor frame = {0}, first = {0};
    if (!stack_lead(catalog, stack, &frame) || !catalog_next_frame(catalog, stack, &first)) {
        page_line(page, "%s(no stack)", indent);
        return;
    }
    bool is_first = first.next_location == frame.next_location && first.next_frame == frame.next_frame;
    bool is_all_runtime = stack_is_runtime(catalog, &frame);
    const char *through =
        is_first ? ""
                 : page_format(page, "  (through %.50s)", page_keep(page, stack_short_name(first.function)));
    page_line(page, "%s%s%s", indent, page_keep(page, stack_frame_text(&frame)), through);
    size_t shown = 1, left_out = 0, runtime_run = 0;
    while (catalog_next_frame(catalog, stack, &frame)) {
        if (!is_all_runtime && stack_is_runtime(catalog, &frame)) {
            runtime_run++;
        } else if (shown < FRAMES_SHOWN) {
            page_line(page, "%s%s %s", indent, runtime_run ? "<<" : "<",
                      page_keep(page, stack_frame_text(&frame)));
            shown++;
            runtime_run = 0;
        } else {
            left_out++;
        }
    }
    if (left_out)
        page_line(page, "%s< ... %s more", indent, COUNT(left_out));
    if (catalog_stack(catalog, stack).truncated)
        page_line(page, "%s< (cut short)", indent);
}

static size_t room_beside(const struct page *page, size_t used)
{
    return page->width - MIN(used, page->width);
}

const char *site_label(struct page *page, stack_id stack, size_t used)
{
    AUTO_FREE char *label = stack_label(page->results->catalog, stack, room_beside(page, used));
    return page_text(page, label, 0);
}

heap_site_list heap_rows(const struct page *page)
{
    return merge_heap_sites_spelt(page->results, stack_label, room_beside(page, ROW_FIGURES_WIDTH));
}

struct site_list site_rows(const struct page *page, const struct site_list *sites)
{
    return merge_sites_spelt(page->results, sites, stack_label, room_beside(page, ROW_FIGURES_WIDTH));
}

const char *row_label(struct page *page, stack_id stack)
{
    return site_label(page, stack, ROW_FIGURES_WIDTH);
}

const char *cpu_label(struct page *page, stack_id stack, size_t used)
{
    AUTO_FREE char *label = stack_cpu_label(page->results->catalog, stack, room_beside(page, used));
    return page_text(page, label, 0);
}

const char *kind_label(struct page *page, const struct step_kind *kind, size_t width)
{
    return page_text(page, kind->name, width);
}

const char *thread_label(struct page *page, const struct thread *thread)
{
    return page_format(page, "%s (%u)", page_string(page, thread->name, 32), thread->tid);
}

const char *process_label(struct page *page, const struct process *process)
{
    return page_format(page, "%s (pid %u)", page_string(page, process->name, 32), process->pid);
}

const char *share_cells(struct page *page, const struct times *times)
{
    uint64_t wall = page->results->quality.has_sched ? times_wall(times) - times->unknown : 0;
    return page_format(page, "%s\t%s\t%s", PERCENT(times->on_cpu, wall), PERCENT(times->runnable, wall),
                       PERCENT(times->blocked, wall));
}

const char *times_text(struct page *page, const struct times *times)
{
    return page_format(page, "%s on CPU, %s runnable, %s blocked%s", DURATION(times->on_cpu),
                       DURATION(times->runnable), DURATION(times->blocked),
                       times->unknown ? page_format(page, ", %s not traced", DURATION(times->unknown)) : "");
}

const char *heap_cell(struct page *page, uint64_t bytes, double variance)
{
    return page->results->quality.has_heap ? page_format(page, "%s", format_estimate(bytes, variance).text)
                                           : "-";
}
