#include "control/governor.h"

#include "base/clock.h"
#include "event/budget_advice.h"

#define MOST_SAVED_NS (80.0 * NS_PER_MS)
#define MOST_OWED_NS (10.0 * NS_PER_MS)
/* Sampling still pays for two traps in three, and so about this share of what exact tracing costs. */
#define SAMPLED_SHARE 0.5
/*
 * The probes' time is an estimate, and can come to more than all the CPU time. The program has still done
 * something, and with this much credit a budget of BUDGET_NO_LIMIT_PERCENT is never spent.
 */
#define LEAST_OWN_SHARE (100.0 / BUDGET_NO_LIMIT_PERCENT)

bool governor_is_due(const struct governor_ledger *ledger, uint64_t total_cost_ns)
{
    return total_cost_ns - ledger->cost_ns >= NS_PER_MS;
}

static double own_time(uint64_t cpu_ns, uint64_t spent_ns)
{
    return MAX((double)cpu_ns - (double)spent_ns, (double)spent_ns * LEAST_OWN_SHARE);
}

static bool can_give_up(const struct governor_input *input, unsigned account)
{
    if (account == GROUP_HEAP)
        return input->heap != PRECISION_NONE;
    if (account == COST_SCHED)
        return input->budget.covers_steps && input->sched != SCHED_NOT_TRACED;
    if (account == GROUP_PROCESS || account == GROUP_HEAP_USDT || account == COST_SAMPLER)
        return false;
    return (account == GROUP_REGIONS || input->budget.covers_steps) &&
           !(input->dropped_groups >> account & 1);
}

/* `percent` is what the account has been adding to the process's CPU time; the others add `other_percent`. */
static struct governor_decision give_up(const struct governor_input *input, unsigned account, double percent,
                                        double other_percent)
{
    double allowed = input->budget.max_overhead_percent;
    if (account == GROUP_HEAP) {
        bool can_sample =
            input->heap == PRECISION_EXACT && percent * SAMPLED_SHARE + other_percent <= allowed;
        return (struct governor_decision){can_sample ? GOVERNOR_SAMPLE_HEAP : GOVERNOR_DROP_HEAP};
    }
    if (account == COST_SCHED) {
        /* Stacks are about half of what a wait costs. */
        bool may_suffice = input->sched == SCHED_WITH_STACKS && percent < 2 * allowed;
        return (struct governor_decision){may_suffice ? GOVERNOR_DROP_WAIT_STACKS : GOVERNOR_DROP_SCHED};
    }
    return (struct governor_decision){GOVERNOR_DROP_GROUP, account};
}

static struct governor_decision give_up_costliest(const struct governor_ledger *ledger,
                                                  const struct governor_input *input)
{
    uint64_t largest = 0, all = 0;
    unsigned costliest = 0;
    for (unsigned account = 0; account < COST_COUNT; account++) {
        uint64_t cost = input->costs_ns[account] - ledger->before_debt.costs_ns[account];
        all += cost;
        if (cost > largest && can_give_up(input, account)) {
            largest = cost;
            costliest = account;
        }
    }
    /* Dropping something cheap would lose figures and mend nothing. */
    if (largest * 8 < all || !largest)
        return (struct governor_decision){GOVERNOR_KEEP};
    double percent_per_ns = 100 / own_time(input->cpu_ns - ledger->before_debt.cpu_ns, all);
    struct governor_decision decision =
        give_up(input, costliest, (double)largest * percent_per_ns, (double)(all - largest) * percent_per_ns);
    decision.cost_percent = (double)all * percent_per_ns;
    return decision;
}

struct governor_decision governor_decide(struct governor_ledger *ledger, const struct governor_input *input)
{
    uint64_t cost_ns = 0;
    for (size_t account = 0; account < COST_COUNT; account++)
        cost_ns += input->costs_ns[account];
    uint64_t spent = cost_ns - ledger->cost_ns;
    double earned =
        own_time(input->cpu_ns - ledger->cpu_ns, spent) * input->budget.max_overhead_percent / 100;
    ledger->balance_ns = MIN(ledger->balance_ns + earned - (double)spent, MOST_SAVED_NS);
    ledger->cost_ns = cost_ns;
    ledger->cpu_ns = input->cpu_ns;

    struct governor_decision decision = {GOVERNOR_KEEP};
    if (ledger->balance_ns < -MOST_OWED_NS) {
        decision = give_up_costliest(ledger, input);
        /* The debt is forgiven, so that what is left is judged by itself. */
        ledger->balance_ns = 0;
    }
    if (ledger->balance_ns >= 0) {
        memcpy(ledger->before_debt.costs_ns, input->costs_ns, sizeof(input->costs_ns));
        ledger->before_debt.cpu_ns = input->cpu_ns;
    }
    return decision;
}
