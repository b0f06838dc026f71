/*
 * Keeps a target and its descendants within one overhead budget: tells the governor what each has used, and
 * has each take the step that it asks for.
 */
#pragma once

#include "control/process.h"

struct budget *budget_create(struct process *process);
/* What the process has spent stays on its family's account. Its `cost` must still be there. */
void budget_destroy(struct budget *budget);

/* From now on the process shares its parent's budget or, if `parent` is NULL, has a new one. */
void budget_join(struct process *process, const struct process *parent);
/* Call it for every process. Each family is looked at once. */
void budget_enforce(struct process *process);
