/* Stores the rows that a catalog has gained, and adds stored rows to another. */
#pragma once

#include "event/catalog.h"
#include "trace/scratch.h"

/* How much of a catalog has been stored or loaded. */
struct rows_progress {
    struct catalog_counts counts;
    uint64_t bytes; /* roughly what it takes in memory */
};

/* Row 0 of each table is there from the start. */
#define ROWS_AT_START                                                                                        \
    ((struct rows_progress){.counts = {.strings = 1, .modules = 1, .locations = 1, .stacks = 1}})

bool rows_pending(const struct catalog *catalog, const struct rows_progress *stored);
/* As many pending rows as suit one record, each after all that it refers to. */
int rows_take(const struct catalog *catalog, struct rows_progress *stored, struct scratch *scratch,
              Heapstep__Trace__Rows **rows);
int rows_add(struct catalog *catalog, struct rows_progress *loaded, const Heapstep__Trace__Rows *rows);
