/* How to keep what a budget has cut. A report and the agent's log give the same advice, each in its own
 * terms. */
#pragma once

#include "event/event.h"

/* A budget of this much is never spent. */
#define BUDGET_NO_LIMIT_PERCENT 10000

/* What an EVENT_OVER_BUDGET gave up, such as "the steps of handle". The caller frees it. */
char *budget_advice_subject(const struct event *event, const struct catalog *catalog);
/*
 * A clause that names a value of `setting` which would have kept it, and the price of that. `cost_percent` is
 * the event's. The caller frees it.
 */
char *budget_advice_remedy(const char *setting, uint32_t cost_percent);
