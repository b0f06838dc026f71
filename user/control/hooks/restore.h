/* Takes out the hooks that a heapstep has left behind. It needs no BPF. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns how many patches it has taken out. -EBUSY if a heapstep that still runs has them. */
int restore_process(pid_t pid);

/*
 * The guardian is a small process that outlives heapstep. However that ends, it then restores each process
 * that has one of its stubs, even a child that heapstep never heard of.
 */
struct guardian;

struct guardian *guardian_start(void);
/* Before any patch is written. */
int guardian_watch(struct guardian *guardian, pid_t pid, uint64_t stub_inode);
/* Waits until it has done its work. */
void guardian_finish(struct guardian *guardian);
bool guardian_is(const struct guardian *guardian, pid_t pid);
/* Each program's main() calls this first. It does not return in a guardian. */
void guardian_run_if_asked(int argc, char **argv);
