#include "control/governor.h"

#include "base/clock.h"
#include "event/budget_advice.h"

#define MOST_SAVED_NS (80.0 * NS_PER_MS)
#define MOST_OWED_NS (10.0 * NS_PER_MS)
#define MOST_UNMET_NS (200.0 * NS_PER_MS)
/* The default budget allows at least this share of one CPU. */
#define FLOOR_SHARE 0.02
/* A move to hooks takes some tens of milliseconds. One that has cost this much is not waited for. */
#define MOST_EXCUSED_NS (200.0 * NS_PER_MS)
/*
 * The hooks' own time is known from a few CPU samples, and chance alone would often make those look like a
 * burst. So while they sample, and are cheap, it is billed little by little: over this much of the process's
 * CPU time, or over as much as it takes for the budget to be worth HOOK_SAMPLES_IN_BUDGET. The longer time
 * holds only while the shorter shows no excess of HOOK_SAMPLES_BEYOND_CHANCE.
 */
#define HOOKS_BILLED_OVER_NS (4.0 * NS_PER_S)
#define HOOK_SAMPLES_IN_BUDGET 40
#define HOOK_SAMPLES_BEYOND_CHANCE 8
#define LONGEST_UNDECIDED_NS (100 * NS_PER_MS)
#define TRIAL_NS (250 * NS_PER_MS)
/* Each time that an account is cut again it waits this much longer, unless it had lasted the longest wait. */
#define WAIT_STEP_NS (500 * NS_PER_MS)
#define LONGEST_WAIT_NS (15 * NS_PER_S)
/*
 * The probes' time is an estimate, and can come to more than all the CPU time. The program has still done
 * something, and with this much credit a budget of BUDGET_NO_LIMIT_PERCENT is never spent.
 */
#define LEAST_OWN_SHARE (100.0 / BUDGET_NO_LIMIT_PERCENT)

/* How much an account matters to the user. The last is given up last, and brought back first. */
enum rank {
    RANK_UNASKED,
    RANK_MARKERS,
    RANK_NAMED
};

enum {
    RANK_COUNT = RANK_NAMED + 1
};

void governor_init(struct governor *governor, struct budget_options budget, uint64_t named_groups,
                   uint64_t now)
{
    *governor = (struct governor){budget, named_groups, .decided_at = now};
}

bool governor_is_due(const struct governor *governor, uint64_t spent_ns, uint64_t now)
{
    bool has_cut = false;
    for (unsigned account = 0; account < COST_COUNT; account++)
        has_cut |= governor->retries[account].cut_at != 0;
    return (double)spent_ns + governor->spent_ns >= NS_PER_MS ||
           (has_cut && now - governor->decided_at >= LONGEST_UNDECIDED_NS);
}

/* Charging */

/*
 * Parallel work lasts as long as its slowest thread, so time that one thread loses is lost to all that run
 * beside it. Returns by how much that multiplies the process's cost. Costs come in lumps, which fall now on
 * one thread and now on another, so only a lasting lead counts.
 */
static double weight_of_worst_hit_thread(struct governor_member *member, const struct governor_usage *usage,
                                         double spent, uint64_t now)
{
    double wall = (double)(now - member->charged_at);
    double parallelism =
        member->charged_at && wall ? (double)(usage->cpu_ns - member->usage.cpu_ns) / wall : 1;
    double busiest = MIN((double)usage->busiest_ns - (double)member->usage.busiest_ns, spent);
    double lead = member->busiest_lead_ns + busiest * MAX(parallelism, 1) - spent;
    member->busiest_lead_ns = MAX(MIN(lead, 0), -MOST_OWED_NS);
    return lead > 0 && spent ? 1 + lead / spent : 1;
}

static double hooks_billed_over_ns(const struct governor *governor, const struct governor_member *member)
{
    double share = governor->budget.max_overhead_percent / 100, sample = (double)member->usage.hook_sample_ns;
    if (member->hooks_burst_ns > share * HOOKS_BILLED_OVER_NS + HOOK_SAMPLES_BEYOND_CHANCE * sample)
        return HOOKS_BILLED_OVER_NS;
    return MAX(HOOKS_BILLED_OVER_NS, HOOK_SAMPLES_IN_BUDGET * sample / share);
}

static double bill_for_hooks(struct governor *governor, struct governor_member *member, double in_hooks,
                             double cpu)
{
    const struct ladder_position *position = &member->position;
    bool is_sampled = position->heap == PRECISION_SAMPLED;
    member->hooks_burst_ns = (member->hooks_burst_ns + in_hooks) * (1 - MIN(cpu / HOOKS_BILLED_OVER_NS, 1));
    member->unbilled_hooks_ns += in_hooks;
    double due =
        member->unbilled_hooks_ns * (is_sampled ? MIN(cpu / hooks_billed_over_ns(governor, member), 1) : 1);
    member->unbilled_hooks_ns -= due;
    if (position->heap != PRECISION_NONE)
        return is_sampled && governor->budget.is_default ? 0 : due;
    governor->arrears_ns += due;
    return 0;
}

static enum hook_state hooks_for(const struct ladder_position *position, unsigned account)
{
    return account == GROUP_HEAP      ? position->hooks
           : account == GROUP_MARKERS ? position->marker_hooks
                                      : HOOKS_IMPOSSIBLE;
}

/* The first charge after a move is mostly for the uprobes of before. */
static bool is_excused(const struct governor_member *member, unsigned account)
{
    enum hook_state now = hooks_for(&member->position, account);
    bool has_just_moved = now == HOOKS_IN_PLACE && member->charged_at &&
                          hooks_for(&member->charged_position, account) != HOOKS_IN_PLACE;
    return (now == HOOKS_PENDING || has_just_moved) && member->excused_ns < MOST_EXCUSED_NS;
}

void governor_charge(struct governor *governor, struct governor_member *member,
                     const struct governor_usage *usage, uint64_t now)
{
    double costs[COST_COUNT], spent = 0, cpu = (double)(usage->cpu_ns - member->usage.cpu_ns);
    for (unsigned account = 0; account < COST_COUNT; account++)
        spent += costs[account] = (double)(usage->costs_ns[account] - member->usage.costs_ns[account]);
    double in_hooks = (double)(usage->hooks_ns - member->usage.hooks_ns);
    double weight = weight_of_worst_hit_thread(member, usage, spent, now);
    governor->own_ns += cpu - spent - in_hooks;

    /* A process that samples itself has its probes in another group, but they are its heap's all the same. */
    costs[GROUP_HEAP] += costs[GROUP_HEAP_USDT];
    costs[GROUP_HEAP_USDT] = 0;
    double pardon = member->charged_at ? (double)(now - member->charged_at) * FLOOR_SHARE : 0;
    member->excused_ns = MAX(member->excused_ns - pardon, 0);
    for (unsigned account = 0; account < COST_COUNT; account++) {
        if (is_excused(member, account)) {
            member->excused_ns += costs[account];
            continue;
        }
        double cost = governor->budget.covers_steps || account == GROUP_HEAP ? costs[account] * weight : 0;
        member->recent_ns[account] += cost;
        governor->spent_ns += cost;
    }
    member->usage = *usage;
    double for_hooks = bill_for_hooks(governor, member, in_hooks, cpu);
    member->recent_ns[GROUP_HEAP] += for_hooks;
    member->recent_hooks_ns += for_hooks;
    governor->spent_ns += for_hooks;
    member->charged_position = member->position;
    member->charged_at = now;
}

void governor_bequeath(const struct governor_member *child, struct governor_member *parent)
{
    for (unsigned account = 0; account < COST_COUNT; account++)
        parent->recent_ns[account] += child->recent_ns[account];
    parent->recent_hooks_ns += child->recent_hooks_ns;
    parent->unbilled_hooks_ns += child->unbilled_hooks_ns;
    /* A child starts with what its parent has been excused, so that brief ones cannot be excused for ever. */
    parent->excused_ns = MAX(parent->excused_ns, child->excused_ns);
}

/* Cutting */

static enum rank rank_of(const struct governor *governor, unsigned account)
{
    if (account < GROUP_LIMIT && governor->named_groups >> account & 1)
        return RANK_NAMED;
    return account == GROUP_MARKERS ? RANK_MARKERS : RANK_UNASKED;
}

static enum ladder_step step_down(const struct governor *governor, const struct governor_member *member,
                                  unsigned account, bool may_halve)
{
    if (!member->recent_ns[account] || is_excused(member, account))
        return LADDER_STAY;
    struct ladder_position position = member->position;
    /* A longer interval spares only traps, which does little once they are the smaller part. */
    if (member->recent_hooks_ns > member->recent_ns[GROUP_HEAP] * 0.75)
        position.interval_factor = MAX_INTERVAL_FACTOR;
    return ladder_down(&position, &governor->budget, account, may_halve);
}

/* What the family has spent since it was last out of debt. */
struct bill {
    double all;
    double movable[COST_COUNT];  /* in the members where it can move to hooks */
    double cuttable[COST_COUNT]; /* in the members that have a step left to go down */
    unsigned spenders[COST_COUNT];
};

static struct bill add_up(const struct governor *governor, const governor_members *members)
{
    struct bill bill = {0};
    vector_for_each(member, members) {
        for (unsigned account = 0; account < COST_COUNT; account++) {
            double cost = (*member)->recent_ns[account];
            enum ladder_step step = step_down(governor, *member, account, false);
            bill.all += cost;
            bill.movable[account] += step == LADDER_MOVE_TO_HOOKS || step == LADDER_MOVE_MARKERS ? cost : 0;
            bill.cuttable[account] += step == LADDER_STAY ? 0 : cost;
            bill.spenders[account] += step != LADDER_STAY;
        }
    }
    return bill;
}

/* Returns COST_COUNT if no cut would help. */
static unsigned choose_account(const struct governor *governor, const struct bill *bill)
{
    /* This loses no signal, so it comes first. */
    for (unsigned account = 0; account < COST_COUNT; account++)
        if (bill->movable[account] * 8 >= bill->all && bill->movable[account])
            return account;
    double of_rank[RANK_COUNT] = {0}, above = 0, allowed = governor->recent_earned_ns;
    for (unsigned account = 0; account < COST_COUNT; account++) {
        of_rank[rank_of(governor, account)] += bill->cuttable[account];
        above += bill->cuttable[account];
    }
    double fixed = bill->all - above;
    for (enum rank rank = RANK_UNASKED; rank <= RANK_NAMED; rank++) {
        above -= of_rank[rank];
        unsigned costliest = COST_COUNT;
        double largest = 0;
        for (unsigned account = 0; account < COST_COUNT; account++) {
            if (rank_of(governor, account) == rank && bill->cuttable[account] > largest) {
                largest = bill->cuttable[account];
                costliest = account;
            }
        }
        /* In these two cases the cut would lose figures and mend nothing. */
        bool is_other_to_blame = above > allowed && above > of_rank[rank];
        bool is_beside_the_point = fixed > allowed && largest * 7 < fixed;
        if (largest && !is_other_to_blame && !is_beside_the_point)
            return costliest;
    }
    return COST_COUNT;
}

static void put_off_retry(struct governor_retry *retry, uint64_t now)
{
    if (!retry->cut_at || (retry->resumed_at > retry->cut_at && now - retry->resumed_at > LONGEST_WAIT_NS))
        retry->wait_ns = WAIT_STEP_NS;
    else if (retry->resumed_at > retry->cut_at)
        retry->wait_ns = MIN(retry->wait_ns + WAIT_STEP_NS, LONGEST_WAIT_NS);
    retry->cut_at = now;
}

static struct governor_decision cut(struct governor *governor, const governor_members *members, uint64_t now)
{
    struct bill bill = add_up(governor, members);
    unsigned account = choose_account(governor, &bill);
    struct governor_decision decision = {
        account, 100 * bill.all / MAX(governor->recent_own_ns, bill.all * LEAST_OWN_SHARE)};
    if (account == COST_COUNT) {
        governor->unmet_ns -= governor->balance_ns;
        decision.is_unmet = governor->unmet_ns > MOST_UNMET_NS && governor->budget.covers_steps;
        return decision;
    }
    double cost = bill.cuttable[account];
    bool may_halve = bill.all - cost / 2 <= governor->recent_earned_ns;
    /* Those that have spent far less than the others keep what they have. */
    double least = cost / bill.spenders[account] / 2;
    vector_for_each(member, members)
        if ((*member)->recent_ns[account] >= least)
            (*member)->step = step_down(governor, *member, account, may_halve);
    put_off_retry(&governor->retries[account], now);
    return decision;
}

/* Bringing back */

static bool step_up(struct governor *governor, const governor_members *members, unsigned account,
                    uint64_t now)
{
    struct governor_retry *retry = &governor->retries[account];
    if (!retry->cut_at || now - MAX(retry->cut_at, retry->resumed_at) < retry->wait_ns)
        return false;
    bool has_step = false;
    vector_for_each(member, members) {
        (*member)->step = ladder_up(&(*member)->position, &governor->budget, account);
        has_step |= (*member)->step != LADDER_STAY;
    }
    if (has_step)
        retry->resumed_at = now;
    else if (now - MAX(retry->cut_at, retry->resumed_at) > LONGEST_WAIT_NS)
        *retry = (struct governor_retry){0};
    return has_step;
}

/* Within a rank the turns go round, so that one that never fits cannot use up every chance. */
static unsigned resume(struct governor *governor, const governor_members *members, uint64_t now)
{
    for (int rank = RANK_NAMED; rank >= RANK_UNASKED; rank--) {
        for (unsigned turn = 1; turn <= COST_COUNT; turn++) {
            unsigned account = (governor->last_resumed + turn) % COST_COUNT;
            if ((int)rank_of(governor, account) == rank && step_up(governor, members, account, now))
                return governor->last_resumed = account;
        }
    }
    return COST_COUNT;
}

static bool has_trial(const governor_members *members)
{
    vector_for_each(member, members)
        if ((*member)->position.is_heap_on_trial)
            return true;
    return false;
}

static struct governor_decision use_room(struct governor *governor, const governor_members *members,
                                         uint64_t now)
{
    struct governor_decision decision = {COST_COUNT};
    if (now - governor->resumed_at < TRIAL_NS)
        return decision;
    decision.has_passed_trial = has_trial(members);
    if (decision.has_passed_trial || governor->balance_ns < governor->arrears_ns)
        return decision;
    decision.account = resume(governor, members, now);
    if (decision.account == COST_COUNT)
        return decision;
    governor->resumed_at = now;
    /* Savings would let a heap pass its trial that does not fit. */
    governor->balance_ns = decision.account == GROUP_HEAP ? 0 : governor->balance_ns - governor->arrears_ns;
    governor->arrears_ns = 0;
    return decision;
}

/* Deciding */

static void settle(struct governor *governor, uint64_t now)
{
    double own = MAX(governor->own_ns, governor->spent_ns * LEAST_OWN_SHARE);
    double earned = own * governor->budget.max_overhead_percent / 100;
    if (governor->budget.is_default)
        earned = MAX(earned, (double)(now - governor->decided_at) * FLOOR_SHARE);
    if (governor->budget.max_overhead_percent >= BUDGET_NO_LIMIT_PERCENT)
        earned = MAX(earned, governor->spent_ns);
    governor->recent_own_ns += own;
    governor->recent_earned_ns += earned;
    governor->balance_ns += earned - governor->spent_ns;
    if (governor->balance_ns > MOST_SAVED_NS) {
        governor->arrears_ns = MAX(governor->arrears_ns - (governor->balance_ns - MOST_SAVED_NS), 0);
        governor->balance_ns = MOST_SAVED_NS;
        governor->unmet_ns = 0;
    }
    governor->own_ns = governor->spent_ns = 0;
    governor->decided_at = now;
}

static void forget_recent(struct governor *governor, const governor_members *members)
{
    governor->recent_own_ns = governor->recent_earned_ns = 0;
    vector_for_each(member, members) {
        memset((*member)->recent_ns, 0, sizeof((*member)->recent_ns));
        (*member)->recent_hooks_ns = 0;
    }
}

struct governor_decision governor_decide(struct governor *governor, const governor_members *members,
                                         uint64_t now)
{
    struct governor_decision decision = {COST_COUNT};
    vector_for_each(member, members)
        (*member)->step = LADDER_STAY;
    settle(governor, now);
    if (governor->balance_ns < -MOST_OWED_NS) {
        decision = cut(governor, members, now);
        governor->arrears_ns -= governor->balance_ns;
        governor->balance_ns = 0;
    } else if (governor->balance_ns >= 0) {
        decision = use_room(governor, members, now);
    }
    if (governor->balance_ns >= 0)
        forget_recent(governor, members);
    return decision;
}
