/* How the growth of each site differs between two traces, for `diff`. */
#pragma once

#include "figures/changes.h"
#include "figures/growth.h"

struct growth_change {
    /* The site is shown as a stack of the new trace or, if that lacks it, of the old one. */
    const struct results *results;
    stack_id stack;
    const char *domain;
    enum growth_verdict verdicts[2];
    bool is_present[2];
    struct change bytes_per_s; /* a rate, so that traces of different lengths can be compared */
};

typedef VECTOR(struct growth_change) growth_changes;

/* The sites that grow in either trace, largest change first. Free with vector_free(). */
growth_changes growth_changes_of(const struct results *const traces[2]);
