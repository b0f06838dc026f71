/*
 * Where waits are sampled, finds the long ones that may not have been drawn, and reads their stacks from
 * outside. abi/wait_sampling.h tells how that is safe, and why it adds no bias.
 */
#pragma once

#include "capture/loop.h"

struct long_waits *long_waits_create(const struct kernel *kernel, struct code *code, struct loop *loop);
/* This and the next two take NULL, for a capture that does not sample waits. */
void long_waits_destroy(struct long_waits *waits);

/* Shortens the loop's sleep, if waits are being watched. A timeout of -1 is none. */
int long_waits_limit_timeout(const struct long_waits *waits, int timeout_ms);
/* Gives the loop a record for each wait that it finds. */
void long_waits_look(struct long_waits *waits);
