/* What tracing has cost a process, and how much CPU time it has used meanwhile. */
#pragma once

#include "control/control.h"
#include "control/process.h"

struct cost *cost_create(void);
void cost_destroy(struct cost *cost);

/* The CPU time that an adopted process has used so far is not to count. */
void cost_start_now(const struct process *process);
/*
 * Time that tracing has taken from the process where neither BPF nor a sample can tell it from its own. With
 * an account of COST_COUNT it is in no budget.
 */
void cost_add_hidden(const struct process *process, unsigned account, uint64_t ns);
void cost_on_libraries(const struct process *process);
uint64_t cost_of_account_ns(const struct process *process, unsigned account);
uint64_t cost_of_probes_ns(const struct process *process);
/* This takes a system call. */
uint64_t cost_cpu_ns(const struct process *process);
void cost_add_to(const struct process *process, struct cost_totals *totals);
