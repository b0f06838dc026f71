/* What one set of labels has gathered in this interval. */
#pragma once

#include "agent/metrics/stats.h"
#include "agent/profiling/interval_coverage.h"
#include "base/table.h"

/* What the error of the off-CPU total needs, besides the variance of its samples. */
struct wait_sums {
    double drawn_ns;       /* the part of the total that is from waits with a weight above 1 */
    double known_variance; /* from the longer waits, drawn or not; see abi/wait_sampling.h */
};

struct series {
    struct labels labels;
    struct service_stats *service;
    unsigned users;
    uint64_t heap_interval;
    struct table samples[PROFILE_KIND_COUNT]; /* of struct profile_sample, by stack and step */
    double variances[PROFILE_KIND_COUNT][PROFILE_MAX_VALUES]; /* of the totals */
    struct wait_sums waits;
    struct interval_coverage coverage;
};

struct series_set {
    struct stats *stats;
    VECTOR(struct series *) list;
};

/* Takes the labels over. A series that has these labels already is shared. */
struct series *series_acquire(struct series_set *set, struct labels labels);
/* What it has gathered is still reported. */
void series_release(struct series *series);
/* Frees those with no user and nothing to report. */
void series_sweep(struct series_set *set);
void series_set_deinit(struct series_set *set);

/* One thing that was sampled. */
struct draw {
    enum profile_kind kind;
    stack_id stack;
    string_id step;
    double count; /* how many it stands for; INFINITY for a sample of something continuous, such as time */
};

/* `amount` is what all that it stands for come to. `value` is an index in profile_sample.values. */
void series_add(struct series *series, const struct draw *draw, size_t value, double amount);
/* Moves what it has gathered into the batch, whose interval began at `start` in the events' time. */
void series_drain(struct series *series, const struct trace_info *info, uint64_t start, struct batch *batch);
