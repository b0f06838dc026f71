/*
 * Decides what to stop tracing when a process's probes cost more than its budget. It is a pure function of
 * the numbers that it is given, and reads neither the clock nor the kernel.
 *
 * It is a token bucket. A process earns a share of the CPU time that it uses for its own work, and its probes
 * spend that. It may save a little for a burst, and run a little into debt. Past that, the governor looks at
 * the time since the process was last out of debt, and gives up one thing: whatever has cost most in it.
 */
#pragma once

#include "control/process.h"

/* What the governor carries from one call to the next, for one process. It starts as zeros. */
struct governor_ledger {
    double balance_ns;
    uint64_t cost_ns, cpu_ns; /* at the last call */
    struct {
        uint64_t costs_ns[COST_COUNT], cpu_ns;
    } before_debt;
};

struct governor_input {
    uint64_t costs_ns[COST_COUNT]; /* running totals, by probe group and for the scheduler and the sampler */
    uint64_t cpu_ns;               /* the process's running total, which includes those */
    struct budget_options budget;
    enum precision heap;
    enum sched_detail sched;
    uint64_t dropped_groups;
};

enum governor_action {
    GOVERNOR_KEEP,
    GOVERNOR_SAMPLE_HEAP,
    GOVERNOR_DROP_HEAP,
    GOVERNOR_DROP_WAIT_STACKS,
    GOVERNOR_DROP_SCHED,
    GOVERNOR_DROP_GROUP
};

struct governor_decision {
    enum governor_action action;
    unsigned group;      /* GOVERNOR_DROP_GROUP */
    double cost_percent; /* what all its probes were adding to its CPU time while it ran into debt */
};

/* Whether enough has been spent since the last call for it to be worth reading the process's CPU time. */
bool governor_is_due(const struct governor_ledger *ledger, uint64_t total_cost_ns);
struct governor_decision governor_decide(struct governor_ledger *ledger, const struct governor_input *input);
