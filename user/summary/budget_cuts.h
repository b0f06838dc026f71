/* What the overhead budget gave up and brought back, and the sentences that say so. Private to this folder.
 */
#pragma once

#include "summary/results.h"

struct budget_cuts *budget_cuts_create(void);
void budget_cuts_destroy(struct budget_cuts *cuts);

/* Takes in an EVENT_OVER_BUDGET. */
void budget_cuts_add(struct budget_cuts *cuts, const struct tracked_process *process,
                     const struct event *event);
void budget_cuts_add_return(struct budget_cuts *cuts, enum budget_cut what, string_id source, uint64_t time);
/* Adds to the warnings in `results->quality`, and sets its note. */
void budget_cuts_describe(const struct budget_cuts *cuts, struct results *results);
