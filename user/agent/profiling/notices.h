/* What the log says of a target, with advice that can be followed in the agent's configuration. */
#pragma once

#include "agent/profiling/target.h"

#define BUDGET_KEY "max_overhead"

/* The budget has turned a signal off. */
void notice_cut(const struct target *target, const struct catalog *catalog, const struct event *event);
/* It says nothing of an ordinary exit, or of a signal that asks for one. */
void notice_exit(const struct target *target, const struct catalog *catalog);
/* One of capture's warnings, with keys in place of the options of `heapstep record`. The caller frees it. */
char *notice_reword(const char *warning);
