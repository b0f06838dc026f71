/*
 * Decides what to thin when the probes of a *family*, which is a target and its descendants, cost more than
 * their budget, and when to bring it back. It is a pure function of the numbers that it is given, and reads
 * neither the clock nor the kernel.
 *
 * It is a token bucket. The family earns a share of the CPU time that it uses for its own work, and its
 * probes spend that. It may save a little for a burst, and run a little into debt. Past that, the governor
 * looks at the time since the family was last out of debt, and picks one account of costs: one that can
 * move to hooks, and else the costliest of those that matter least to the user. Each member that has spent
 * much on that account goes one step down its ladder; see ladder.h. What a child has spent passes to its
 * parent when it exits, so a parent of brief children steps down, and its next children start from there.
 *
 * The debt then becomes *arrears*, so that what is left is judged by itself. Once the savings cover those,
 * one account at a time goes back up. Each time that it has to go again, it stays away for longer.
 *
 * A heap that comes back has to forget the blocks that it knew, as their frees were missed. A short window
 * would thus lose more than it gave. So the heap first runs on *trial*, with its records thrown away, and is
 * back only when that has stayed within the budget.
 */
#pragma once

#include "control/ladder.h"

/* What one process has used, as running totals. */
struct governor_usage {
    uint64_t costs_ns[COST_COUNT]; /* by probe group, and for the scheduler and the sampler */
    uint64_t busiest_ns;           /* the most of those that any one thread has had */
    uint64_t hooks_ns;             /* inside the hooks, apart from their traps */
    uint64_t cpu_ns;               /* which includes all of these */
    uint64_t hook_sample_ns;       /* no total: by how much one CPU sample raises `hooks_ns` */
};

/* One process. It starts as zeros. */
struct governor_member {
    struct ladder_position position; /* the caller keeps this up to date */
    enum ladder_step step;           /* what governor_decide() wants of it */

    struct governor_usage usage; /* at the last charge */
    struct ladder_position charged_position;
    uint64_t charged_at;
    double recent_ns[COST_COUNT]; /* spent since the family was last out of debt */
    double recent_hooks_ns;       /* the part of that which was spent inside the hooks */
    double excused_ns;            /* lately spent on uprobes while it waited for hooks */
    double unbilled_hooks_ns;
    double hooks_burst_ns; /* spent inside the hooks in the last few seconds, billed or not */
    double
        busiest_lead_ns; /* at most 0: by how much its worst-hit thread has been better off than the rest */
};

typedef VECTOR(struct governor_member *) governor_members;

struct governor_retry {
    uint64_t cut_at, resumed_at, wait_ns;
};

/* One family. */
struct governor {
    struct budget_options budget;
    uint64_t named_groups; /* the steps that the user has asked for by name */

    uint64_t decided_at, resumed_at;
    double own_ns, spent_ns; /* since the last decision */
    double recent_own_ns, recent_earned_ns;
    double balance_ns, arrears_ns;
    double unmet_ns; /* debt for which there was nothing left to give up */
    struct governor_retry retries[COST_COUNT];
    unsigned last_resumed;
};

struct governor_decision {
    unsigned account;    /* that the members' steps are about */
    double cost_percent; /* what all the probes were adding to the CPU time while the family ran into debt */
    bool has_passed_trial; /* every heap that is on trial is back */
    bool is_unmet;         /* what cannot be given up has been costing more than the budget */
};

void governor_init(struct governor *governor, struct budget_options budget, uint64_t named_groups,
                   uint64_t now);
/* Whether it is worth reading the members' CPU times. `spent_ns` is the cost since the last decision. */
bool governor_is_due(const struct governor *governor, uint64_t spent_ns, uint64_t now);
/* Takes in what a member has used since its last charge. */
void governor_charge(struct governor *governor, struct governor_member *member,
                     const struct governor_usage *usage, uint64_t now);
/* For a member that has exited, after its last charge. */
void governor_bequeath(const struct governor_member *child, struct governor_member *parent);
/* Sets the `step` of each member. Charge them all first. */
struct governor_decision governor_decide(struct governor *governor, const governor_members *members,
                                         uint64_t now);
