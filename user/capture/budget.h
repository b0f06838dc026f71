/* What tracing costs the targets, and dropping probes when that is more than was allowed. */
#pragma once

#include "capture/state.h"

/* Steps down each process that is over its budget. */
void budget_enforce(struct capture *capture);
/* Notes the running totals. */
void budget_report(struct capture *capture);
/* Adds a process that is being forgotten to the totals. */
void budget_settle(struct capture *capture, struct process *process);
