/* Limits on a trace's figures. A figure that cannot be trusted never passes. */
#pragma once

#include <stdio.h>

#include "report/metrics.h"

/* Also the exit statuses of `check`. Where several apply, the highest counts. */
enum verdict {
    VERDICT_WITHIN = 0,
    VERDICT_OVER = 1,
    VERDICT_UNMEASURED = 2,
    VERDICT_COMMAND_FAILED = 3
};

struct budget {
    char *name; /* as given: METRIC or KIND:FIELD */
    char *kind; /* or NULL */
    const struct metric *metric;
    bool is_relative;
    double limit; /* if relative, the percentage over the baseline */
};

struct budgets {
    VECTOR(struct budget) list;
    bool allow_unseen; /* resident growth that the allocator probes did not see is expected */
};

/* Parses METRIC=VALUE, or with `is_relative`, METRIC=PERCENT. */
int budgets_add(struct budgets *budgets, const char *text, bool is_relative);
void budgets_deinit(struct budgets *budgets);

/* Prints a line for each budget and the reasons for any failure. `baseline` may be NULL if none is relative.
 */
enum verdict budgets_check(FILE *out, const struct budgets *budgets, const struct results *baseline,
                           const struct results *results);
