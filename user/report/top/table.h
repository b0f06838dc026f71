/* The three tables of `heapstep top`, and the details of a row, apart from any terminal. */
#pragma once

#include "base/table.h"
#include "figures/number_text.h"

enum top_pane {
    TOP_STEPS,
    TOP_SITES,
    TOP_THREADS,
    TOP_PANE_COUNT
};

enum {
    TOP_MAX_COLUMNS = 11
};

struct top_column {
    const char *heading;
    enum figure_unit unit;
    bool is_rate;  /* a running total, shown as its growth in a second */
    bool optional; /* left out of a narrow screen */
};

struct top_row {
    uint32_t key;                   /* the index of the kind or thread, or the stack */
    double values[TOP_MAX_COLUMNS]; /* NAN where not measured */
    uint16_t estimated, partial;    /* a bit for each column */
};

struct top_table {
    enum top_pane pane;
    const char *title;
    const struct top_column *columns;
    int column_count, sort_column;
    bool ascending;
    VECTOR(struct top_row) rows;
    struct table totals; /* the rows of the last update, before rates were taken */
    uint64_t updated_at;
};

void top_table_init(struct top_table *table, enum top_pane pane);
void top_table_deinit(struct top_table *table);
/* `now` is in the trace's time. */
void top_table_update(struct top_table *table, const struct results *results, uint64_t now);
void top_table_sort(struct top_table *table);

/* These return a target's raw text, which the caller frees. */
char *top_row_name(enum top_pane pane, const struct results *results, uint32_t key, size_t width);
/* A site's stack; for a step or a thread, the stacks where it allocated, ran and waited most. */
void top_row_details(enum top_pane pane, const struct results *results, uint32_t key,
                     void (*add_line)(void *context, char *line), void *context);
