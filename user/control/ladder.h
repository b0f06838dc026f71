/*
 * The steps by which one process's tracing is made cheaper, and what each leaves it with. The governor says
 * which account of costs must shrink or may grow again, and these pure functions say how.
 */
#pragma once

#include "control/process.h"

enum hook_state {
    HOOKS_IMPOSSIBLE,
    HOOKS_POSSIBLE,
    HOOKS_PENDING, /* they have been asked for, and uprobes catch its calls meanwhile */
    HOOKS_IN_PLACE
};

/* Hooks sample at up to this many times the interval that was asked for. */
enum {
    MAX_INTERVAL_FACTOR = 256
};

/* How a process is traced now. */
struct ladder_position {
    enum precision heap;
    bool is_heap_dropped, is_heap_on_trial;
    enum hook_state hooks, marker_hooks;
    uint64_t interval_factor;
    enum sched_detail sched;
    uint64_t dropped_groups;
    bool is_held;
};

enum ladder_step {
    LADDER_STAY,
    LADDER_MOVE_TO_HOOKS,
    LADDER_MOVE_MARKERS,
    LADDER_SAMPLE_HEAP,
    LADDER_RAISE_INTERVAL,
    LADDER_DROP_HEAP,
    LADDER_DROP_WAIT_STACKS,
    LADDER_DROP_SCHED,
    LADDER_DROP_GROUP,
    /* The rest lead up again. */
    LADDER_LOWER_INTERVAL,
    LADDER_TRY_HEAP,
    LADDER_RESUME_SCHED,
    LADDER_RESUME_GROUP
};

/* The least that may be enough. `may_halve` says that half of the account's cost would fit the budget. */
enum ladder_step ladder_down(const struct ladder_position *position, const struct budget_options *budget,
                             unsigned account, bool may_halve);
/* The step that `child` is about to take, if it is also the next for its parent. */
enum ladder_step ladder_follow(const struct ladder_position *parent, const struct ladder_position *child,
                               enum ladder_step step, const struct budget_options *budget, unsigned account);
enum ladder_step ladder_up(const struct ladder_position *position, const struct budget_options *budget,
                           unsigned account);
