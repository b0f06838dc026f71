/* The views of a finished analysis. Each fails only if it cannot write; a closed pipe is no failure. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

/* One screen. Colour is used if `out` is a terminal and NO_COLOR is not set. */
int report_summary(FILE *out, const struct analysis *analysis);
int report_json(FILE *out, const struct analysis *analysis);
/* The view worth reading next, such as "slow", for a hint after the summary. */
const char *report_next_view(const struct analysis *analysis);
