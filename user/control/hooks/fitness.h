/* The checks on a process as a whole, before it may have hooks. */
#pragma once

#include "control/process.h"

/* Fails with a clause that says why not. */
int fitness_check(const struct process *process, pid_t tid, size_t mapping_count, bool has_stub);
/* Whether each of its threads may read the time-stamp counter, as rings need. */
bool fitness_has_time_stamps(const struct process *process);
