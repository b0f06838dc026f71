#include "control/budget.h"

#include <math.h>

#include "base/clock.h"
#include "base/saturating.h"
#include "control/attachments.h"
#include "control/cost.h"
#include "control/governor.h"
#include "control/hooks/hooking.h"
#include "control/hooks/services.h"
#include "control/thinning.h"
#include "kernel/kernel.h"
#include "kernel/site_table.h"

enum {
    MARKER_TRAPS_BEFORE_MOVE = 200000,
    MARKER_PERCENT_BEFORE_MOVE = 10
};

struct family {
    struct governor governor;
    governor_members members; /* those that are still traced, each inside its struct budget */
    bool has_warned;
};

struct budget {
    struct process *process;
    struct family *family; /* NULL if there is no budget, and once the process has left */
    struct budget *parent; /* its nearest ancestor in the family */
    struct governor_member member;
    uint64_t raw_costs_ns[COST_COUNT], raw_total_ns; /* at the last charge */
    uint64_t cut_descendant;                         /* the serial of the first one that had to step down */
    struct thinning_history history;
    uint64_t markers_judged_ns; /* their cost when it was last weighed against the CPU time */
};

static struct budget *budget_of(struct governor_member *member)
{
    return CONTAINER_OF(member, struct budget, member);
}

struct budget *budget_create(struct process *process)
{
    struct budget *budget = NEW(struct budget);
    budget->process = process;
    return budget;
}

void budget_join(struct process *process, const struct process *parent)
{
    const struct target_options *options = process->settings.options;
    struct budget *budget = process->budget;
    if (options->budget.max_overhead_percent <= 0)
        return;
    if (parent && parent->budget->family && parent->settings.options == options) {
        budget->parent = parent->budget;
        budget->family = parent->budget->family;
        budget->member.excused_ns = parent->budget->member.excused_ns;
    } else {
        budget->family = NEW(struct family);
        governor_init(&budget->family->governor, options->budget,
                      options->probes ? probe_request_named_groups(options->probes) : 0, clock_now_ns());
    }
    vector_push(&budget->family->members, &budget->member);
}

/*
 * Without the probe on catch, a function that an exception has left would seem to run on. So while there are
 * such steps, the probes of that group are part of what the costliest of them costs.
 */
static unsigned payer_for_process_probes(const struct process *process)
{
    const __u64 *costs = process->state->cost_ns;
    uint64_t placed = attachments_placed(process, NULL);
    unsigned payer = GROUP_PROCESS;
    for (unsigned group = GROUP_FIRST_STEP; group < GROUP_LIMIT; group++)
        if (placed >> group & 1 && (payer == GROUP_PROCESS || costs[group] > costs[payer]))
            payer = group;
    return payer;
}

static uint64_t raw_cost_ns(const struct process *process, unsigned account)
{
    return cost_of_account_ns(process, account) +
           (account == GROUP_MARKERS ? hooking_cost_ns(process, account) : 0);
}

static void charge(struct budget *budget, uint64_t now)
{
    const struct process *process = budget->process;
    struct governor_usage usage = budget->member.usage;
    budget->raw_total_ns = usage.hooks_ns = MAX(usage.hooks_ns, hooking_cost_ns(process, GROUP_HEAP));
    for (unsigned account = 0; account < COST_COUNT; account++) {
        uint64_t total = raw_cost_ns(process, account), added = total - budget->raw_costs_ns[account];
        usage.costs_ns[account == GROUP_PROCESS && added ? payer_for_process_probes(process) : account] +=
            added;
        budget->raw_costs_ns[account] = total;
        budget->raw_total_ns += total;
    }
    usage.hook_sample_ns = process->services->hooks->sample_period_ns;
    usage.busiest_ns = process->state->busiest_ns;
    usage.cpu_ns = cost_cpu_ns(process);
    budget->member.position = thinning_position(process);
    governor_charge(&budget->family->governor, &budget->member, &usage, now);
}

/* Returns false if it was the last of its family, which is then freed. */
static bool leave(struct budget *budget)
{
    charge(budget, clock_now_ns());
    if (budget->parent)
        governor_bequeath(&budget->member, &budget->parent->member);
    struct family *family = TAKE(budget->family);
    for (size_t i = family->members.count; i-- > 0;) {
        struct budget *other = budget_of(family->members.items[i]);
        if (other == budget)
            vector_remove(&family->members, i);
        else if (other->parent == budget)
            other->parent = budget->parent;
    }
    if (family->members.count)
        return true;
    vector_free(&family->members);
    free(family);
    return false;
}

void budget_destroy(struct budget *budget)
{
    if (budget && budget->family)
        leave(budget);
    free(budget);
}

/*
 * One costly child says little of the next. After a second, the step is taken in their ancestors too, so that
 * each new child need not run up a debt of its own first.
 */
static void teach_ancestors(const struct budget *budget, unsigned account)
{
    const struct governor_member *child = &budget->member;
    uint64_t serial = budget->process->key.serial;
    for (; budget->process->arrival == ARRIVAL_FORKED && budget->parent; budget = budget->parent) {
        struct budget *parent = budget->parent;
        parent->cut_descendant = parent->cut_descendant ?: serial;
        if (parent->cut_descendant != serial && parent->member.step == LADDER_STAY)
            parent->member.step = ladder_follow(&parent->member.position, &child->position, child->step,
                                                &budget->family->governor.budget, account);
    }
}

static void warn_of_unmet_budget(struct family *family, const struct process *process, double cost_percent)
{
    if (family->has_warned)
        return;
    family->has_warned = true;
    sideband_warn(
        process->services->sideband, WARN_ONLY,
        "Tracing %s costs about %.2g%%, which is over its budget, but what is left cannot be thinned: "
        "mainly the samples of CPU time and of page faults, and the probes that hold a command.",
        process->name, cost_percent);
}

static void govern(struct family *family, uint64_t now)
{
    vector_for_each(member, &family->members)
        charge(budget_of(*member), now);
    struct governor_decision decision = governor_decide(&family->governor, &family->members, now);
    if (decision.is_unmet)
        warn_of_unmet_budget(family, budget_of(family->members.items[0])->process, decision.cost_percent);
    /* Ancestors come first in the list, so one that learns a step here does not teach it again. */
    vector_for_each(member, &family->members)
        if ((*member)->step != LADDER_STAY && (*member)->step < LADDER_LOWER_INTERVAL)
            teach_ancestors(budget_of(*member), decision.account);
    vector_for_each(member, &family->members) {
        struct budget *budget = budget_of(*member);
        if (decision.has_passed_trial)
            thinning_end_trial(budget->process);
        thinning_take_step(budget->process, &budget->history, (*member)->step, decision.account,
                           (uint32_t)ceil(decision.cost_percent));
    }
}

/* Without a budget for them, markers give up their exact counters only for a gain that is plain to see. */
static void move_costly_markers(struct process *process)
{
    struct budget *budget = process->budget;
    uint64_t cost = cost_of_account_ns(process, GROUP_MARKERS);
    if (process->settings.options->budget.covers_steps || !process_is_traced(process) ||
        cost <= budget->markers_judged_ns +
                    MARKER_TRAPS_BEFORE_MOVE * site_table_trap_ns(process->services->kernel->sites) ||
        hooking_state(process, GROUP_MARKERS) != HOOKS_POSSIBLE)
        return;
    budget->markers_judged_ns = cost;
    if (cost * 100 >= cost_cpu_ns(process) * MARKER_PERCENT_BEFORE_MOVE)
        thinning_take_step(process, &budget->history, LADDER_MOVE_MARKERS, GROUP_MARKERS, 0);
}

void budget_enforce(struct process *process)
{
    move_costly_markers(process);
    struct family *family = process->budget->family;
    if (!family || family->members.items[0] != &process->budget->member)
        return;
    uint64_t now = clock_now_ns(), spent = 0;
    for (size_t i = family->members.count; i-- > 0;) {
        struct budget *budget = budget_of(family->members.items[i]);
        uint64_t total = cost_of_probes_ns(budget->process) + hooking_cost_ns(budget->process, GROUP_HEAP) +
                         hooking_cost_ns(budget->process, GROUP_MARKERS);
        if (process_is_traced(budget->process))
            spent += saturating_subtract(total, budget->raw_total_ns);
        else if (!leave(budget))
            return;
    }
    if (governor_is_due(&family->governor, spent, now))
        govern(family, now);
}
