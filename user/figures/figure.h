/*
 * A figure is a number together with what it can be trusted for: its coverage and, if it is an estimate, its
 * error. Every output takes its figures from this folder, so that all of them say the same.
 */
#pragma once

#include <math.h>

#include "figures/coverage.h"

struct figure {
    double value; /* NAN if it is unknown, which outputs show as null or `-`, and never as 0 */
    /* The truth is within this of `value`, 19 times in 20. It is 0 if that is exact, and NAN if nothing
     * tells. */
    double error;
    struct figure_coverage coverage;
};

/* It is unknown if the signal was not measured, or if `value` is NAN. It is taken to have no error. */
struct figure figure_of(struct figure_coverage coverage, double value);

static inline bool figure_is_known(struct figure figure)
{
    return !isnan(figure.value);
}

/* `heap` is the totals of whatever the coverage is of: the trace, a process, a thread, a kind or a site. */
struct figure figure_allocations(struct figure_coverage coverage, const struct heap_totals *heap);
struct figure figure_allocated_bytes(struct figure_coverage coverage, const struct heap_totals *heap);
struct figure figure_live_bytes(struct figure_coverage coverage, const struct heap_totals *heap);
/* What was never freed by processes that have exited or called exec. */
struct figure figure_left_bytes(struct figure_coverage coverage, const struct heap_totals *heap);
struct figure figure_peak_bytes(const struct results *results);
struct figure figure_peak_of_domain(struct figure_coverage coverage, const struct heap_results *domain);
/* For a sum whose variance was not kept. Its error is the most that it can be, that of small blocks only. */
struct figure figure_heap_bytes(struct figure_coverage coverage, double bytes);

/* The time that a number of CPU samples stand for. */
struct figure figure_cpu_time(const struct results *results, uint64_t samples);
/* A number of page faults, estimated from those that were sampled. */
struct figure figure_faults(const struct results *results, uint64_t faults);
/* The memory that fault events stand for. */
struct figure figure_fault_bytes(const struct results *results, uint64_t bytes);

/* It is unknown if there are no values. */
struct figure figure_percentile(struct figure_coverage coverage, const struct distribution *values,
                                double percent);
/* Of the wall times of a kind's steps. */
struct figure figure_step_percentile(const struct results *results, const struct step_kind *kind,
                                     double percent);

/* Percentages of the time during which the scheduler was traced. They are unknown if there was none. */
struct time_shares {
    struct figure on_cpu, runnable, blocked;
};

struct time_shares figure_time_shares(struct figure_coverage coverage, const struct times *times);
