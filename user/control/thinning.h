/* Takes a process up or down its ladder: changes its settings and probes, and says why in the trace. */
#pragma once

#include "control/ladder.h"

/* The cuts that one process has had. It starts as zeros. */
struct thinning_history {
    uint32_t cuts;   /* a bit for each enum budget_cut */
    uint64_t groups; /* those of CUT_STEPS */
};

struct ladder_position thinning_position(const struct process *process);
/* `cost_percent` is as in EVENT_OVER_BUDGET. A step up may be left out, and is then asked for again later. */
void thinning_take_step(struct process *process, struct thinning_history *history, enum ladder_step step,
                        unsigned account, uint32_t cost_percent);
/* If its heap is on trial, its records count from now on. */
void thinning_end_trial(struct process *process);
