/* One interval's profiles, as plain data. */
#pragma once

#include "agent/labels.h"
#include "event/catalog.h"
#include "export/pprof_builder.h"

enum profile_kind {
    PROFILE_CPU,
    PROFILE_OFF_CPU,
    PROFILE_HEAP,
    PROFILE_GROWTH,
    PROFILE_KIND_COUNT
};

/* The values of a PROFILE_HEAP sample. The other kinds have one. */
enum {
    HEAP_ALLOC_OBJECTS,
    HEAP_ALLOC_SPACE,
    HEAP_INUSE_OBJECTS,
    HEAP_INUSE_SPACE,
    PROFILE_MAX_VALUES
};

struct profile_format {
    const char *name, *pyroscope_name;
    struct pprof_type period, values[PROFILE_MAX_VALUES];
    size_t value_count;
};

extern const struct profile_format profile_formats[PROFILE_KIND_COUNT];

struct profile_sample {
    stack_id stack;
    string_id step;
    double values[PROFILE_MAX_VALUES]; /* estimates, rounded only on the way out */
};

struct profile {
    enum profile_kind kind;
    const struct labels *labels;
    int64_t period;
    VECTOR(struct profile_sample) samples;
    size_t merged_samples;
    bool lacks_live_heap; /* the two inuse values were not measured, and must not be published */
    /* The truth is within this of each value's total, 19 times in 20. It is NAN if nothing tells. */
    double errors[PROFILE_MAX_VALUES];
    /* Sentences, or NULL: what is missing from it; and what it leaves out even when nothing has gone wrong.
     */
    char *shortfall, *scope;
};

struct batch {
    const struct catalog *catalog;
    stack_id merged_stack;
    uint64_t start_ns, duration_ns; /* by clock_now_ns() */
    uint64_t start_epoch_ns;        /* the same start, once it has been dated */
    uint64_t lost_events;
    VECTOR(struct profile) profiles; /* those with the same labels are neighbours */
};

void batch_deinit(struct batch *batch);
/* How many of each sample's values are published. */
size_t profile_value_count(const struct profile *profile);
/* The stack that stands for those that profile_shrink() merged. */
stack_id profile_add_merged_stack(struct catalog *catalog);
/* Keeps the largest samples, and merges the rest so that the totals hold. The caller frees the samples. */
struct profile profile_shrink(const struct batch *batch, const struct profile *profile, size_t most_samples);
/* What is missing from it, or NULL. The caller frees it. */
char *profile_caveat(const struct batch *batch, const struct profile *profile);
/* The errors of the totals of `count` values from `first` on, and its scope. The caller frees it. */
char *profile_note(const struct profile *profile, size_t first, size_t count);
