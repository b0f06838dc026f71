/*
 * Sums the selected CPU samples, page faults and waits by their origin, in the results' site lists and
 * rivals. Private to this folder.
 */
#pragma once

#include "summary/results.h"
#include "track/observer.h"

struct stack_sums;

struct stack_sums *stack_sums_create(struct results *results);
void stack_sums_destroy(struct stack_sums *sums);

void stack_sums_add_sample(struct stack_sums *sums, const struct work_fact *work);
void stack_sums_add_fault(struct stack_sums *sums, const struct work_fact *work, uint64_t bytes);
/* The span is blocked or runnable. */
void stack_sums_add_wait(struct stack_sums *sums, const struct span_fact *span);
