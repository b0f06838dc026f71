/* Moves a process's allocator calls from uprobes to hooks inside it. */
#pragma once

#include "control/process.h"

struct hooking *hooking_create(void);
void hooking_destroy(struct hooking *hooking);

/* False if the options rule hooks out, or the program that the process now runs has failed a check. */
bool hooking_is_possible(const struct process *process);
/* The CPU time that the process has spent inside the hooks, apart from their traps. A running total. */
uint64_t hooking_cost_ns(const struct process *process);
