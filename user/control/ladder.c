#include "control/ladder.h"

static enum ladder_step heap_down(const struct ladder_position *position, const struct budget_options *budget,
                                  bool may_halve)
{
    if (position->heap == PRECISION_NONE)
        return LADDER_STAY;
    if (position->hooks == HOOKS_POSSIBLE)
        return LADDER_MOVE_TO_HOOKS;
    if (!budget->covers_steps)
        return LADDER_STAY;
    /* Under uprobes, sampling still pays for two traps in three. Hooks pay for almost none. */
    if (position->heap == PRECISION_EXACT && (may_halve || position->hooks != HOOKS_IMPOSSIBLE))
        return LADDER_SAMPLE_HEAP;
    if (position->hooks != HOOKS_IN_PLACE)
        return LADDER_DROP_HEAP;
    if (position->interval_factor < MAX_INTERVAL_FACTOR)
        return LADDER_RAISE_INTERVAL;
    return budget->is_default ? LADDER_STAY : LADDER_DROP_HEAP;
}

enum ladder_step ladder_down(const struct ladder_position *position, const struct budget_options *budget,
                             unsigned account, bool may_halve)
{
    if (account == GROUP_HEAP)
        return heap_down(position, budget, may_halve);
    if (account == GROUP_MARKERS && position->marker_hooks == HOOKS_POSSIBLE)
        return LADDER_MOVE_MARKERS;
    if (!budget->covers_steps || account == COST_SAMPLER || account == GROUP_INTERPRETER)
        return LADDER_STAY;
    if (account == COST_SCHED) {
        if (position->sched == SCHED_NOT_TRACED)
            return LADDER_STAY;
        /* Stacks are about half of what a wait costs. */
        return position->sched == SCHED_WITH_STACKS && may_halve ? LADDER_DROP_WAIT_STACKS
                                                                 : LADDER_DROP_SCHED;
    }
    /* A process is held through these probes, and they are what lets it be debugged while it is. */
    if (account == GROUP_PROCESS && position->is_held)
        return LADDER_STAY;
    return position->dropped_groups >> account & 1 ? LADDER_STAY : LADDER_DROP_GROUP;
}

enum ladder_step ladder_follow(const struct ladder_position *parent, const struct ladder_position *child,
                               enum ladder_step step, const struct budget_options *budget, unsigned account)
{
    bool is_next = ladder_down(parent, budget, account, true) == step ||
                   ladder_down(parent, budget, account, false) == step;
    bool is_further = step == LADDER_RAISE_INTERVAL && parent->interval_factor > child->interval_factor;
    return is_next && !is_further ? step : LADDER_STAY;
}

enum ladder_step ladder_up(const struct ladder_position *position, const struct budget_options *budget,
                           unsigned account)
{
    if (account == GROUP_HEAP) {
        if (position->is_heap_dropped)
            return LADDER_TRY_HEAP;
        return position->interval_factor > 1 ? LADDER_LOWER_INTERVAL : LADDER_STAY;
    }
    /* Nothing would tell which of the regions that are known were unmapped meanwhile. */
    if (account == GROUP_REGIONS || account == COST_SAMPLER || !budget->has_windows)
        return LADDER_STAY;
    if (account == COST_SCHED)
        return position->sched == SCHED_WITH_STACKS ? LADDER_STAY : LADDER_RESUME_SCHED;
    return position->dropped_groups >> account & 1 ? LADDER_RESUME_GROUP : LADDER_STAY;
}
