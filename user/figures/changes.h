/* What changed between two traces, for `diff` and for `check` with a baseline. */
#pragma once

#include "figures/metrics.h"

/* The indexes of every array of two here. */
enum {
    BEFORE,
    AFTER
};

/* "old" and "new". */
extern const char *const trace_side_names[2];

/* Two figures are compared only if each covers all that it is about. Else the difference would be the gap's.
 */
struct change {
    struct figure sides[2];
    double difference; /* NAN if they cannot be compared */
    double error;      /* of the difference */
};

/* Whether that holds for the sites that rest on a signal. */
bool changes_are_comparable(const struct results *const traces[2], enum figure_signal signal);

/* Kinds of step are matched by name. */

struct kind_change {
    const char *name;
    const struct step_kind *kinds[2]; /* NULL where the trace lacks it */
    double wall_change, bytes_change;
};

typedef VECTOR(struct kind_change) kind_changes;

/* Largest change of wall time first, up or down. Free with vector_free(). */
kind_changes kind_changes_of(const struct results *const traces[2]);
/* `kinds` is NULL for one of trace_metrics. A side is unknown if that trace lacks the kind. */
struct change change_of_metric(const struct metric *metric, const struct results *const traces[2],
                               const struct kind_change *kinds);

/* Sites are matched by the names of their functions, which survive rebuilds and moved lines. */

enum site_figure {
    SITE_ALLOCATIONS,
    SITE_ALLOCATED_BYTES,
    SITE_LIVE_BYTES,
    SITE_BYTES_AT_PEAK,
    SITE_CPU_NS,
    SITE_FIGURE_COUNT
};

struct site_change {
    /* The site is shown as its heaviest stack in the new trace, or in the old one if it is gone. */
    const struct results *results;
    stack_id stack;
    uint64_t stack_amount; /* the bytes or the CPU time of that stack */
    double figures[SITE_FIGURE_COUNT][2];
    struct heap_totals heaps[2]; /* for the errors of those */
};

typedef VECTOR(struct site_change) site_changes;

/*
 * `traces[BEFORE]` may be NULL, which stands for a trace with no sites. With `kind`, only the allocations in
 * that kind of step count. Free with vector_free().
 */
site_changes heap_site_changes(const struct results *const traces[2], const char *kind);
/* By the user's innermost function, since whole stacks get too few samples to compare. */
site_changes cpu_site_changes(const struct results *const traces[2]);

static inline double site_growth(const struct site_change *change, enum site_figure figure)
{
    return change->figures[figure][AFTER] - change->figures[figure][BEFORE];
}

/* For traces whose sites are comparable. */
struct change change_of_site(const struct site_change *site, enum site_figure figure,
                             const struct results *const traces[2]);

/* Largest change first, up or down. Returns how many changed. */
size_t site_changes_sort(site_changes *changes, enum site_figure figure);
