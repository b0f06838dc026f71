/*
 * Where waits are sampled, finds the long ones that may not have been drawn, and reads their stacks from
 * outside. abi/wait_sampling.h tells how that is safe, and why it adds no bias.
 */
#pragma once

#include "capture/loop.h"

struct long_waits *long_waits_create(const struct kernel *kernel, struct code *code, struct loop *loop);
void long_waits_destroy(struct long_waits *waits);

/* In place of loop_wait() and loop_turn(). It gives the loop a record for each wait that it finds. */
int long_waits_poll(struct long_waits *waits, int wake_fd, int timeout_ms);
