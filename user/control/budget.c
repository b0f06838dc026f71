#include "control/budget.h"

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

static void warn_of_waits(const struct process *process, const char *what_was, const char *pronoun)
{
    const struct budget_options *budget = &process->settings.options->budget;
    AUTO_FREE char *remedy = budget->way_round
                                 ? xasprintf("raise %s, or use %s,", budget->setting, budget->way_round)
                                 : xasprintf("raise %s", budget->setting);
    sideband_warn(process->services->sideband, WARN_ONLY,
                  "%s waits so often that %s dropped to stay within %g%%; %s to keep %s.", process->name,
                  what_was, budget->max_overhead_percent, remedy, pronoun);
}

static void warn_of_group(const struct process *process, unsigned group)
{
    const struct target_options *options = process->settings.options;
    sideband_warn(process->services->sideband, WARN_ONLY,
                  "The probes of %s fired too often in %s, and were dropped to stay within %g%%; their "
                  "figures stop there. Choose a coarser step, or raise %s.",
                  probe_request_group_name(options->probes, group), process->name,
                  options->budget.max_overhead_percent, options->budget.setting);
}

static void carry_out(struct process *process, struct governor_decision decision)
{
    struct process_settings settings = process->settings;
    switch (decision.action) {
    case GOVERNOR_KEEP:
        return;
    case GOVERNOR_SAMPLE_HEAP:
        heap_choice_lower_precision(&settings, PRECISION_SAMPLED);
        break;
    case GOVERNOR_DROP_HEAP:
        heap_choice_lower_precision(&settings, PRECISION_NONE);
        break;
    case GOVERNOR_DROP_WAIT_STACKS:
        settings.sched = SCHED_WITHOUT_STACKS;
        warn_of_waits(process, "its waits' stacks were", "them");
        break;
    case GOVERNOR_DROP_SCHED:
        settings.sched = SCHED_NOT_TRACED;
        warn_of_waits(process, "scheduler tracing was", "it");
        break;
    case GOVERNOR_DROP_GROUP:
        settings.dropped_groups |= 1ULL << decision.group;
        warn_of_group(process, decision.group);
        break;
    }
    placing_change_settings(process, settings);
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
