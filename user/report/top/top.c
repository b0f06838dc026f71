#include "report/top/top.h"

#include <curses.h>
#include <poll.h>

#include "base/clock.h"
#include "figures/growth.h"
#include "figures/stack_text.h"
#include "figures/trust.h"
#include "report/top/table.h"
#include "report/top/terminal.h"

enum {
    LEAST_NAME_WIDTH = 24,
    ESCAPE = 27
};

struct pane {
    struct top_table table;
    size_t selected, first_shown;
    int height; /* in rows, without the heading */
};

struct top {
    struct summary *summary;
    const struct results *results;
    uint64_t refresh_ns, next_refresh;
    struct pane panes[TOP_PANE_COUNT];
    enum top_pane focus;
    bool paused;
    char *totals, *trust;
    /* The overlay is a text that hides the panes. It is open while it has a title. */
    char *overlay_title;
    VECTOR(char *) overlay_lines;
    size_t overlay_scroll;
};

struct top *top_create(struct summary *summary, uint64_t refresh_ns)
{
    struct top *top = NEW(struct top);
    *top = (struct top){summary, summary_results(summary), refresh_ns, .focus = TOP_SITES};
    for (enum top_pane pane = 0; pane < TOP_PANE_COUNT; pane++)
        top_table_init(&top->panes[pane].table, pane);
    return top;
}

static void close_overlay(struct top *top)
{
    vector_for_each(line, &top->overlay_lines)
        free(*line);
    vector_free(&top->overlay_lines);
    free(TAKE(top->overlay_title));
    top->overlay_scroll = 0;
}

void top_destroy(struct top *top)
{
    if (!top)
        return;
    close_overlay(top);
    for (enum top_pane pane = 0; pane < TOP_PANE_COUNT; pane++)
        top_table_deinit(&top->panes[pane].table);
    free(top->totals);
    free(top->trust);
    free(top);
}

/* Figures */

/* This covers every domain, which the pane of sites does not. */
static char *describe_growth(const struct results *results)
{
    AUTO(growth_report_deinit) struct growth_report report = growth_report_of(results);
    if (!report.sites.count || report.sites.items[0].verdict != GROWTH_GROWING)
        return xstrdup("");
    AUTO_FREE char *site = stack_function_label(results->catalog, report.sites.items[0].stack, 0);
    return xasprintf("; growing %s%s/s%s, most in %s", report.bytes_per_s.error > 0 ? "~" : "",
                     SIZE(report.bytes_per_s.value), report.coverage.is_cut ? "*" : "", site);
}

static char *describe_totals(const struct results *results)
{
    uint64_t resident_kib = 0;
    vector_for_each(process, &results->processes)
        resident_kib += (*process)->has_exited ? 0 : (*process)->last.memory.resident;
    AUTO_FREE char *target = trust_target(results);
    struct figure_coverage coverage = coverage_of(results, SIGNAL_HEAP);
    const char *about = coverage.is_sampled ? "~" : "", *part = coverage.is_cut ? "*" : "";
    AUTO_FREE char *heap = xasprintf("live heap %s%s%s, peak %s%s%s", about,
                                     ESTIMATE(figure_live_bytes(coverage, &results->heap.totals)), part,
                                     about, ESTIMATE(figure_peak_bytes(results)), part);
    AUTO_FREE char *growth = describe_growth(results);
    return xasprintf("%s: %s; resident %s%s", target, coverage.is_measured ? heap : "heap not traced",
                     resident_kib ? format_size((double)resident_kib * 1024).text : "unknown", growth);
}

/* A selection below the first row stays with its row when the order changes. */
static void update_pane(struct pane *pane, const struct results *results)
{
    uint32_t key = pane->selected ? pane->table.rows.items[pane->selected].key : 0;
    top_table_update(&pane->table, results, results->end);
    for (size_t i = 0; pane->selected && i < pane->table.rows.count; i++) {
        if (pane->table.rows.items[i].key == key) {
            pane->selected = i;
            break;
        }
    }
}

static void update(struct top *top)
{
    summary_refresh(top->summary);
    for (enum top_pane pane = 0; pane < TOP_PANE_COUNT; pane++)
        update_pane(&top->panes[pane], top->results);
    free(top->totals);
    free(top->trust);
    top->totals = describe_totals(top->results);
    top->trust = trust_sentence(top->results);
}

/* Drawing */

static void put_line(int row, int attributes, const char *text)
{
    attrset(attributes);
    terminal_put(row, 0, COLS, text);
}

static struct formatted format_cell(enum figure_unit unit, double value)
{
    return format_value(unit, value < 0 ? 0 : value);
}

static int full_width(const struct top_column *column)
{
    static const int widths[] = {[UNIT_COUNT] = 12, [UNIT_BYTES] = 13, [UNIT_NS] = 10, [UNIT_PERCENT] = 0};
    return MAX(widths[column->unit], (int)strlen(column->heading) + 2);
}

/* Hides columns until the name has room, but never the sort column. Returns the width left for the name. */
static int fit_columns(const struct top_table *table, int *widths)
{
    int left = COLS;
    for (int i = 0; i < table->column_count; i++)
        left -= widths[i] = full_width(&table->columns[i]);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < table->column_count && left < LEAST_NAME_WIDTH; i++) {
            if (i != table->sort_column && (pass || table->columns[i].optional)) {
                left += widths[i];
                widths[i] = 0;
            }
        }
    }
    return left;
}

/* With no row, draws the headings. */
static void draw_row(const struct top *top, const struct top_table *table, const struct top_row *row,
                     int line)
{
    int widths[TOP_MAX_COLUMNS], at = fit_columns(table, widths);
    AUTO_FREE char *name = row ? top_row_name(table->pane, top->results, row->key, (size_t)MAX(at, 0))
                               : xasprintf("%s (%s)", table->title, format_count(table->rows.count).text);
    terminal_put(line, 0, at, name);
    for (int i = 0; i < table->column_count; at += widths[i++]) {
        const struct top_column *column = &table->columns[i];
        bool is_known = row && !isnan(row->values[i]);
        const char *mark = "";
        if (is_known && row->estimated >> i & 1)
            mark = "~";
        else if (!row && i == table->sort_column)
            mark = table->ascending ? "^" : "v";
        AUTO_FREE char *text =
            xasprintf("%s%s%s", mark, row ? format_cell(column->unit, row->values[i]).text : column->heading,
                      is_known && row->partial >> i & 1 ? "*" : "");
        AUTO_FREE char *cell =
            xasprintf("%*s", widths[i], strlen(text) > (size_t)widths[i] ? "(wide)" : text);
        terminal_put(line, at, widths[i], cell);
    }
}

static void draw_pane(struct top *top, struct pane *pane, int line)
{
    bool focused = pane == &top->panes[top->focus];
    attrset(A_BOLD | A_UNDERLINE);
    draw_row(top, &pane->table, NULL, line);
    size_t height = (size_t)pane->height, count = pane->table.rows.count;
    pane->first_shown = MIN(pane->first_shown, MIN(pane->selected, count - MIN(count, height)));
    if (pane->selected >= pane->first_shown + height)
        pane->first_shown = pane->selected + 1 - height;
    for (size_t i = pane->first_shown; i < MIN(count, pane->first_shown + height); i++) {
        attrset(focused && i == pane->selected ? A_REVERSE : A_NORMAL);
        draw_row(top, &pane->table, &pane->table.rows.items[i], ++line);
    }
}

/* The panes take the screen's rows in turns, and the one in focus gets two turns in each round. */
static void share_rows(struct top *top, int rows)
{
    for (enum top_pane pane = 0; pane < TOP_PANE_COUNT; pane++)
        top->panes[pane].height = 0;
    for (int turn = 0; rows > 0 && turn < LINES * (TOP_PANE_COUNT + 1); turn++) {
        struct pane *pane = &top->panes[(top->focus + turn % (TOP_PANE_COUNT + 1)) % TOP_PANE_COUNT];
        if ((size_t)pane->height < pane->table.rows.count) {
            pane->height++;
            rows--;
        }
    }
}

static void draw_panes(struct top *top, int line)
{
    share_rows(top, LINES - 1 - line - 2 * TOP_PANE_COUNT);
    for (struct pane *pane = top->panes; pane < top->panes + TOP_PANE_COUNT; line += pane++->height + 2)
        draw_pane(top, pane, line + 1);
}

static void draw_overlay(struct top *top, int line)
{
    put_line(++line, A_BOLD | A_UNDERLINE, top->overlay_title);
    size_t height = (size_t)MAX(LINES - 2 - line, 1), count = top->overlay_lines.count;
    top->overlay_scroll = MIN(top->overlay_scroll, count - MIN(count, height));
    for (size_t i = top->overlay_scroll; i < MIN(count, top->overlay_scroll + height); i++)
        put_line(++line, A_NORMAL, top->overlay_lines.items[i]);
}

static void draw(struct top *top)
{
    int line = 0;
    erase();
    AUTO_FREE char *totals = xasprintf("%s%s", top->paused ? "[FROZEN, still tracing] " : "", top->totals);
    put_line(line++, A_BOLD, totals);
    put_line(line++, A_NORMAL, top->trust);
    size_t warnings = top->results->quality.warnings.count;
    if (warnings) {
        AUTO_FREE char *text = xasprintf("%zu warning%s (w): %s", warnings, warnings > 1 ? "s" : "",
                                         top->results->quality.warnings.items[0]);
        put_line(line++, A_BOLD, text);
    }
    (top->overlay_title ? draw_overlay : draw_panes)(top, line);
    put_line(LINES - 1, A_REVERSE,
             top->overlay_title
                 ? "Enter back  Up/Down scroll  q back"
                 : "Tab pane  Left/Right sort  r reverse  Enter stack  w warnings  f freeze  q quit");
    refresh();
}

/* Keys */

/* Takes the text, and wraps it to the screen as it is now. */
static void add_overlay_line(void *context, char *line)
{
    struct top *top = context;
    size_t width = (size_t)MAX(COLS, LEAST_NAME_WIDTH);
    const char *rest = line;
    while (strlen(rest) > width) {
        const char *space = memrchr(rest + width / 2, ' ', width - width / 2), *end = space ?: rest + width;
        while (end > rest + width / 2 && (*end & 0xc0) == 0x80)
            end--;
        vector_push(&top->overlay_lines, xstrndup(rest, (size_t)(end - rest)));
        rest = end + (*end == ' ');
    }
    vector_push(&top->overlay_lines, xstrdup(rest));
    free(line);
}

static void open_details(struct top *top)
{
    const struct pane *pane = &top->panes[top->focus];
    if (!pane->table.rows.count)
        return;
    uint32_t key = pane->table.rows.items[pane->selected].key;
    top->overlay_title = top_row_name(top->focus, top->results, key, (size_t)COLS);
    top_row_details(top->focus, top->results, key, add_overlay_line, top);
    if (!top->overlay_lines.count)
        add_overlay_line(top, xstrdup("No stack has been seen here yet."));
}

static void open_warnings(struct top *top)
{
    top->overlay_title = xstrdup("What the figures can be trusted for");
    add_overlay_line(top, xstrdup(top->trust));
    add_overlay_line(
        top, xstrdup("Figures count from the moment top attached: what was allocated before then is not in "
                     "the live heap. PER SEC and CPU NOW cover the time since the last refresh. ~ marks "
                     "an estimate from samples, * a figure that covers only the part named above, and - one "
                     "that was not measured."));
    vector_for_each(warning, &top->results->quality.warnings) {
        add_overlay_line(top, xstrdup(""));
        add_overlay_line(top, xstrdup(*warning));
    }
}

static size_t moved(size_t position, size_t count, int key)
{
    size_t stride = key == KEY_PPAGE || key == KEY_NPAGE ? (size_t)LINES / 2 : 1;
    if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
        return position - MIN(position, stride);
    if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
        position += stride;
    else if (key == KEY_HOME || key == KEY_END)
        position = key == KEY_HOME ? 0 : count;
    return MIN(position, MAX(count, 1) - 1);
}

static void sort_pane(struct pane *pane, int columns_right, bool reverse)
{
    struct top_table *table = &pane->table;
    table->sort_column = (table->sort_column + table->column_count + columns_right) % table->column_count;
    table->ascending ^= reverse;
    top_table_sort(table);
    pane->selected = 0;
}

static bool is_enter(int key)
{
    return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static void press_in_panes(struct top *top, int key)
{
    struct pane *pane = &top->panes[top->focus];
    if (key == '\t' || key == KEY_BTAB)
        top->focus = (top->focus + (key == '\t' ? 1 : TOP_PANE_COUNT - 1)) % TOP_PANE_COUNT;
    else if (key == KEY_LEFT || key == '<')
        sort_pane(pane, -1, false);
    else if (key == KEY_RIGHT || key == '>')
        sort_pane(pane, 1, false);
    else if (key == 'r')
        sort_pane(pane, 0, true);
    else if (key == 'f' || key == ' ')
        top->paused = !top->paused;
    else if (key == 'w' || key == '?')
        open_warnings(top);
    else if (is_enter(key))
        open_details(top);
    else
        pane->selected = moved(pane->selected, pane->table.rows.count, key);
}

static bool terminal_is_gone(void)
{
    struct pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
}

bool top_tick(struct top *top)
{
    uint64_t now = clock_now_ns();
    bool changed = !top->paused && now >= top->next_refresh;
    if (changed) {
        update(top);
        top->next_refresh = now + top->refresh_ns;
    }
    for (int key; (key = getch()) != ERR; changed = true) {
        if (!top->overlay_title && key == 'q')
            return false;
        if (!top->overlay_title)
            press_in_panes(top, key);
        else if (key == 'q' || key == ESCAPE || is_enter(key))
            close_overlay(top);
        else
            top->overlay_scroll = moved(top->overlay_scroll, top->overlay_lines.count, key);
    }
    if (changed)
        draw(top);
    return !terminal_is_gone();
}
