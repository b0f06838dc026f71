#include "control/budget.h"

#include <math.h>

#include "control/cost.h"
#include "control/governor.h"
#include "control/heap_choice.h"
#include "control/placing.h"

struct budget {
    struct governor_ledger ledger;
};

struct budget *budget_create(void)
{
    return NEW(struct budget);
}

void budget_destroy(struct budget *budget)
{
    free(budget);
}

static void carry_out(struct process *process, struct governor_decision decision)
{
    struct process_settings settings = process->settings;
    struct event event = {.type = EVENT_OVER_BUDGET};
    switch (decision.action) {
    case GOVERNOR_KEEP:
        return;
    case GOVERNOR_SAMPLE_HEAP:
        heap_choice_lower_precision(&settings, PRECISION_SAMPLED);
        event.over_budget.cut = CUT_EXACT_HEAP;
        break;
    case GOVERNOR_DROP_HEAP:
        heap_choice_lower_precision(&settings, PRECISION_NONE);
        event.over_budget.cut = CUT_HEAP;
        break;
    case GOVERNOR_DROP_WAIT_STACKS:
        settings.sched = SCHED_WITHOUT_STACKS;
        event.over_budget.cut = CUT_WAIT_STACKS;
        break;
    case GOVERNOR_DROP_SCHED:
        settings.sched = SCHED_NOT_TRACED;
        event.over_budget.cut = CUT_SCHED;
        break;
    case GOVERNOR_DROP_GROUP:
        settings.dropped_groups |= 1ULL << decision.group;
        event.over_budget.cut = decision.group == GROUP_REGIONS ? CUT_REGIONS : CUT_STEPS;
        event.over_budget.source = process_step_sources(process)->names[decision.group];
        break;
    }
    placing_change_settings(process, settings);
    event.over_budget.cost_percent = (uint32_t)ceil(decision.cost_percent);
    sideband_add_process_event(process->services->sideband, process->key, event);
}

void budget_enforce(struct process *process)
{
    const struct process_settings *settings = &process->settings;
    struct governor_ledger *ledger = &process->budget->ledger;
    if (settings->options->budget.max_overhead_percent <= 0 || !process_is_traced(process) ||
        !governor_is_due(ledger, cost_of_probes_ns(process)))
        return;
    struct governor_input input = {.budget = settings->options->budget,
                                   .heap = settings->heap_precision,
                                   .sched = settings->sched,
                                   .dropped_groups = settings->dropped_groups};
    memcpy(input.costs_ns, process->state->cost_ns, sizeof(input.costs_ns));
    input.cpu_ns = cost_cpu_ns(process);
    carry_out(process, governor_decide(ledger, &input));
}
