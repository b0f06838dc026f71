/*
 * Takes the stacks of the threads that are asleep when their processes are adopted, and makes the records
 * that the scheduler's hooks would have sent for them. abi/sleepers.h tells how that is safe.
 */
#pragma once

#include "capture/loop.h"

struct sleepers;

/* `has_steps`: a stack is wanted even if its wait is not, since it may show that the thread is in a step. */
struct sleepers *sleepers_create(const struct kernel *kernel, struct code *code, bool has_steps);
void sleepers_destroy(struct sleepers *sleepers);
DEFINE_GUARD(struct sleepers *, sleepers_destroy)

/* Reads the stacks of a process whose memory map is known. */
int sleepers_add_process(struct sleepers *sleepers, pid_t pid, uint32_t slot);
/* Gives the loop a record, dated `time`, for each thread that has slept on since. `time` lies in between. */
int sleepers_report(struct sleepers *sleepers, struct loop *loop, uint64_t time);
