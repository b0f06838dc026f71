/* The governor, on made-up costs. Its budget is 10%, without a floor unless a test asks for the default. */
#include "base/clock.h"
#include "control/governor.h"
#include "event/budget_advice.h"

#include <math.h>

#include "unit.h"

enum {
    MEMBER_COUNT = 3,
    NAMED = GROUP_FIRST_STEP + 1,
    UNASKED_PRESET = GROUP_FIRST_STEP
};

static const struct budget_options given = {10, .covers_steps = true, .has_windows = true},
                                   by_default = {10, true, true, .is_default = true};

struct run {
    struct governor governor;
    struct governor_member members[MEMBER_COUNT];
    struct governor_usage usages[MEMBER_COUNT];
    uint64_t now;
    struct governor_decision decision; /* the last */
};

static struct run start(struct budget_options budget)
{
    struct run run = {.now = NS_PER_S};
    governor_init(&run.governor, budget, 1ULL << NAMED, run.now);
    for (size_t i = 0; i < MEMBER_COUNT; i++) {
        run.members[i].position = (struct ladder_position){PRECISION_EXACT, .interval_factor = 1};
        governor_charge(&run.governor, &run.members[i], &run.usages[i], run.now);
    }
    return run;
}

static void spend_in(struct run *run, size_t member, unsigned account, double ms)
{
    run->usages[member].costs_ns[account] += (uint64_t)(ms * NS_PER_MS);
    run->usages[member].cpu_ns += (uint64_t)(ms * NS_PER_MS);
}

static void spend(struct run *run, unsigned account, double ms)
{
    spend_in(run, 0, account, ms);
}

/* The first member does this much of its own work in this much time. Returns its step. */
static enum ladder_step work_for(struct run *run, uint64_t ms, uint64_t wall_ms)
{
    run->usages[0].cpu_ns += ms * NS_PER_MS;
    run->now += wall_ms * NS_PER_MS;
    governor_members members = {0};
    for (size_t i = 0; i < MEMBER_COUNT; i++) {
        governor_charge(&run->governor, &run->members[i], &run->usages[i], run->now);
        vector_push(&members, &run->members[i]);
    }
    run->decision = governor_decide(&run->governor, &members, run->now);
    vector_free(&members);
    return run->members[0].step;
}

static enum ladder_step work(struct run *run, uint64_t ms)
{
    return work_for(run, ms, 100);
}

struct load {
    uint64_t own_ms; /* in each 100 ms, like the costs */
    double hooks_ms;
    struct {
        unsigned account;
        double ms;
    } costs[3];
};

/* The first step that it takes in 100 s of this load. */
static enum ladder_step first_step(struct run *run, struct load load)
{
    enum ladder_step step = LADDER_STAY;
    for (int turn = 0; turn < 1000 && step == LADDER_STAY; turn++) {
        for (size_t i = 0; i < ARRAY_SIZE(load.costs); i++)
            spend(run, load.costs[i].account, load.costs[i].ms);
        run->usages[0].hooks_ns += (uint64_t)(load.hooks_ms * NS_PER_MS);
        run->usages[0].cpu_ns += (uint64_t)(load.hooks_ms * NS_PER_MS);
        step = work(run, load.own_ms);
    }
    return step;
}

static enum ladder_step step_for(struct run *run, unsigned account, double ms)
{
    return first_step(run, (struct load){100, .costs = {{account, ms}}});
}

TEST(it_gives_up_the_least_that_may_be_enough)
{
    const struct {
        double ms;
        unsigned account;
        enum ladder_step step;
    } cases[] = {
        {10, GROUP_HEAP, LADDER_STAY},          {11, GROUP_HEAP, LADDER_SAMPLE_HEAP},
        {19, GROUP_HEAP, LADDER_SAMPLE_HEAP}, /* half of which fits */
        {21, GROUP_HEAP, LADDER_DROP_HEAP},     {19, COST_SCHED, LADDER_DROP_WAIT_STACKS},
        {21, COST_SCHED, LADDER_DROP_SCHED},    {11, GROUP_MARKERS, LADDER_DROP_GROUP},
        {50, GROUP_PROCESS, LADDER_DROP_GROUP}, {50, GROUP_HEAP_USDT, LADDER_DROP_HEAP},
        {50, GROUP_REGIONS, LADDER_DROP_GROUP}, {50, COST_SAMPLER, LADDER_STAY},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct run run = start(given);
        assert_int_equal(step_for(&run, cases[i].account, cases[i].ms), cases[i].step);
    }
}

TEST(what_has_been_thinned_is_dropped_next_and_then_left_alone)
{
    struct run run = start(given);
    struct ladder_position *position = &run.members[0].position;
    position->heap = PRECISION_SAMPLED;
    position->sched = SCHED_WITHOUT_STACKS;
    assert_int_equal(step_for(&run, GROUP_HEAP, 11), LADDER_DROP_HEAP);
    assert_int_equal(step_for(&run, COST_SCHED, 11), LADDER_DROP_SCHED);
    *position = (struct ladder_position){.sched = SCHED_NOT_TRACED, .dropped_groups = 1ULL << GROUP_MARKERS};
    assert_int_equal(step_for(&run, GROUP_HEAP, 50), LADDER_STAY);
    assert_int_equal(step_for(&run, COST_SCHED, 50), LADDER_STAY);
    assert_int_equal(step_for(&run, GROUP_MARKERS, 50), LADDER_STAY);
}

TEST(a_held_process_keeps_the_probes_that_hold_it_and_the_excess_is_told)
{
    struct run run = start(given);
    run.members[0].position.is_held = true;
    assert_int_equal(step_for(&run, GROUP_PROCESS, 50), LADDER_STAY);
    assert_true(run.decision.is_unmet);
}

TEST(savings_pay_for_a_burst_but_only_up_to_a_limit)
{
    /* An hour's work saves no more than 80 ms, and 10 more may be owed. */
    struct run run = start(given);
    work_for(&run, 3600000, 3600000);
    spend(&run, GROUP_HEAP, 89);
    assert_int_equal(work(&run, 0), LADDER_STAY);
    spend(&run, GROUP_HEAP, 3);
    assert_int_equal(work(&run, 0), LADDER_DROP_HEAP);
}

TEST(only_the_default_budget_has_a_floor_of_two_percent_of_a_cpu)
{
    struct run run = start(by_default);
    assert_int_equal(first_step(&run, (struct load){1, .costs = {{GROUP_HEAP, 1.9}}}), LADDER_STAY);
    assert_int_equal(step_for(&run, GROUP_HEAP, 9.9), LADDER_STAY);
    assert_int_equal(step_for(&run, GROUP_HEAP, 11), LADDER_SAMPLE_HEAP);
    run = start(by_default);
    assert_int_equal(first_step(&run, (struct load){1, .costs = {{GROUP_HEAP, 2.2}}}), LADDER_SAMPLE_HEAP);
    run = start(given);
    assert_int_equal(first_step(&run, (struct load){1, .costs = {{GROUP_HEAP, 1.9}}}), LADDER_DROP_HEAP);
}

TEST(it_blames_what_has_cost_most_since_the_debt_began)
{
    struct run run = start(given);
    spend(&run, GROUP_HEAP, 500);
    assert_int_equal(work(&run, 10000), LADDER_STAY);
    spend(&run, GROUP_HEAP, 20);
    spend(&run, UNASKED_PRESET, 100);
    assert_int_equal(work(&run, 10), LADDER_DROP_GROUP);
    assert_int_equal(run.decision.account, UNASKED_PRESET);
}

TEST(what_the_user_named_goes_last_unless_it_is_over_the_budget_by_itself)
{
    const struct {
        double unasked_ms, markers_ms, named_ms;
        unsigned account;
    } cases[] = {{1, 1, 9, COST_SCHED},
                 {0, 2, 9, GROUP_MARKERS},
                 {50, 0, 20, COST_SCHED},
                 {2, 2, 20, NAMED},
                 {2, 20, 2, GROUP_MARKERS}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct run run = start(given);
        first_step(&run, (struct load){100, .costs = {{COST_SCHED, cases[i].unasked_ms},
                                                      {GROUP_MARKERS, cases[i].markers_ms},
                                                      {NAMED, cases[i].named_ms}}});
        assert_int_equal(run.decision.account, cases[i].account);
    }
}

TEST(nothing_cheap_is_dropped_for_a_cost_that_cannot_be)
{
    struct run run = start(given);
    spend(&run, COST_SAMPLER, 80);
    spend(&run, GROUP_HEAP, 10);
    assert_int_equal(work(&run, 10), LADDER_STAY);
}

TEST(a_family_has_one_budget_and_only_those_that_spend_it_step_down)
{
    struct run run = start(given);
    spend_in(&run, 1, GROUP_HEAP, 40);
    spend_in(&run, 2, GROUP_HEAP, 30);
    spend(&run, GROUP_HEAP, 1);
    assert_int_equal(work(&run, 1000), LADDER_STAY);
    assert_int_equal(run.members[1].step, LADDER_STAY);
    spend_in(&run, 1, GROUP_HEAP, 40);
    spend_in(&run, 2, GROUP_HEAP, 30);
    spend(&run, GROUP_HEAP, 1);
    assert_int_equal(work(&run, 10), LADDER_STAY);
    assert_int_equal(run.members[1].step, LADDER_DROP_HEAP);
    assert_int_equal(run.members[2].step, LADDER_DROP_HEAP);
}

TEST(an_idle_parent_moves_to_hooks_for_its_brief_children)
{
    struct run run = start(by_default);
    run.members[0].position.hooks = HOOKS_POSSIBLE;
    int children = 0;
    for (enum ladder_step step = LADDER_STAY; step != LADDER_MOVE_TO_HOOKS; step = work_for(&run, 0, 30)) {
        struct governor_member child = {run.members[0].position};
        struct governor_usage usage = {.costs_ns[GROUP_HEAP] = 8 * NS_PER_MS, .cpu_ns = 9 * NS_PER_MS};
        governor_charge(&run.governor, &child, &usage, run.now);
        governor_bequeath(&child, &run.members[0]);
        /* No more than 10 ms may be owed. */
        assert_in_range(++children, 1, 2);
    }
}

TEST(a_parent_follows_only_a_step_that_is_its_own_next)
{
    struct ladder_position child = {PRECISION_SAMPLED, .interval_factor = 1}, parent = child;
    assert_int_equal(ladder_follow(&parent, &child, LADDER_DROP_HEAP, &by_default, GROUP_HEAP),
                     LADDER_DROP_HEAP);
    parent.hooks = HOOKS_IN_PLACE;
    assert_int_equal(ladder_follow(&parent, &child, LADDER_DROP_HEAP, &by_default, GROUP_HEAP), LADDER_STAY);
}

TEST(the_worst_hit_thread_of_parallel_work_has_the_same_budget)
{
    /* Four threads lose 20 ms in all in each 100: 5 ms each, or one of them all of it. */
    for (uint64_t worst_ms = 5; worst_ms <= 20; worst_ms += 15) {
        struct run run = start(given);
        enum ladder_step step = LADDER_STAY;
        for (int turn = 0; turn < 1000 && step == LADDER_STAY; turn++) {
            spend(&run, UNASKED_PRESET, 20);
            run.usages[0].busiest_ns += worst_ms * NS_PER_MS;
            step = work(&run, 380);
        }
        assert_int_equal(step, worst_ms == 5 ? LADDER_STAY : LADDER_DROP_GROUP);
    }
}

TEST(a_costly_heap_moves_to_hooks_before_anything_is_lost_and_is_excused_meanwhile)
{
    struct run run = start(by_default);
    run.members[0].position.hooks = HOOKS_POSSIBLE;
    assert_int_equal(first_step(&run, (struct load){50, .costs = {{GROUP_HEAP, 10}, {COST_SCHED, 30}}}),
                     LADDER_MOVE_TO_HOOKS);
    run.members[0].position = (struct ladder_position){PRECISION_SAMPLED, .hooks = HOOKS_PENDING};
    spend(&run, GROUP_HEAP, 90);
    assert_int_equal(work(&run, 1), LADDER_STAY);
    /* But not for ever. */
    assert_int_equal(step_for(&run, GROUP_HEAP, 90), LADDER_DROP_HEAP);
}

TEST(the_last_uprobes_before_a_move_are_not_held_against_the_hooks)
{
    struct run run = start(given);
    run.members[0].position = (struct ladder_position){PRECISION_SAMPLED, .hooks = HOOKS_PENDING};
    assert_int_equal(work(&run, 1), LADDER_STAY);
    run.members[0].position.hooks = HOOKS_IN_PLACE;
    spend(&run, GROUP_HEAP, 90);
    assert_int_equal(work(&run, 1), LADDER_STAY);
    spend(&run, GROUP_HEAP, 90);
    assert_int_equal(work(&run, 1), LADDER_RAISE_INTERVAL);
}

TEST(without_a_budget_a_heap_only_moves)
{
    struct run run = start((struct budget_options){10, .is_default = true});
    run.members[0].position.hooks = HOOKS_POSSIBLE;
    assert_int_equal(first_step(&run, (struct load){50, .costs = {{GROUP_HEAP, 4}, {NAMED, 40}}}),
                     LADDER_STAY);
    assert_int_equal(step_for(&run, GROUP_HEAP, 11), LADDER_MOVE_TO_HOOKS);
    run.members[0].position.hooks = HOOKS_IMPOSSIBLE;
    assert_int_equal(step_for(&run, GROUP_HEAP, 500), LADDER_STAY);
    assert_false(run.decision.is_unmet);
}

static struct run hooked_run(struct budget_options budget, enum precision precision, uint64_t factor)
{
    struct run run = start(budget);
    run.members[0].position =
        (struct ladder_position){precision, .hooks = HOOKS_IN_PLACE, .interval_factor = factor};
    return run;
}

TEST(hooks_are_thinned_and_only_a_given_budget_takes_them_out)
{
    const struct {
        struct budget_options budget;
        enum precision precision;
        uint64_t factor;
        double traps_ms, hooks_ms;
        enum ladder_step step;
    } cases[] = {
        {by_default, PRECISION_EXACT, 1, 0, 300, LADDER_SAMPLE_HEAP},
        {by_default, PRECISION_SAMPLED, 1, 30, 0, LADDER_RAISE_INTERVAL},
        {by_default, PRECISION_SAMPLED, MAX_INTERVAL_FACTOR, 30, 0, LADDER_STAY},
        {by_default, PRECISION_SAMPLED, 1, 1, 50, LADDER_STAY},
        {given, PRECISION_SAMPLED, 1, 30, 2, LADDER_RAISE_INTERVAL},
        {given, PRECISION_SAMPLED, MAX_INTERVAL_FACTOR, 30, 0, LADDER_DROP_HEAP},
        {given, PRECISION_SAMPLED, 1, 1, 50, LADDER_DROP_HEAP},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct run run = hooked_run(cases[i].budget, cases[i].precision, cases[i].factor);
        struct load load = {
            100, cases[i].hooks_ms, {{GROUP_HEAP, cases[i].traps_ms}, {NAMED, 2}, {COST_SCHED, 2}}};
        assert_int_equal(first_step(&run, load), cases[i].step);
    }
}

TEST(one_cpu_sample_in_the_hooks_is_no_burst)
{
    struct run run = hooked_run(given, PRECISION_SAMPLED, 1);
    run.usages[0].hooks_ns = 50 * NS_PER_MS;
    assert_int_equal(step_for(&run, GROUP_HEAP, 0), LADDER_STAY);
}

/* For how many seconds, of at most four hours, a busy process keeps its heap at the agent's defaults. */
static int seconds_kept(double share_in_hooks, unsigned short seed)
{
    const uint64_t sample_ms = 1000 / 19, longest_ms = 4ULL * 3600 * 1000;
    struct run run = hooked_run((struct budget_options){2, .covers_steps = true}, PRECISION_SAMPLED, 1);
    unsigned short chance[3] = {seed, seed, seed};
    run.usages[0].hook_sample_ns = sample_ms * NS_PER_MS;
    uint64_t ms = 0;
    for (; ms < longest_ms && work_for(&run, sample_ms, sample_ms) == LADDER_STAY; ms += sample_ms)
        run.usages[0].hooks_ns += erand48(chance) < share_in_hooks ? sample_ms * NS_PER_MS : 0;
    return (int)(ms / 1000);
}

TEST(chance_in_few_cpu_samples_does_not_cost_the_heap_but_a_real_excess_does)
{
    for (unsigned short seed = 1; seed <= 5; seed++) {
        assert_int_equal(seconds_kept(0.01, seed), 4 * 3600);
        assert_in_range(seconds_kept(0.04, seed), 0, 300);
        assert_in_range(seconds_kept(0.3, seed), 0, 5);
    }
}

TEST(a_raised_interval_comes_down_when_there_is_room)
{
    struct run run = hooked_run(by_default, PRECISION_SAMPLED, 1);
    assert_int_equal(step_for(&run, GROUP_HEAP, 30), LADDER_RAISE_INTERVAL);
    run.members[0].position.interval_factor = 4;
    assert_int_equal(step_for(&run, GROUP_HEAP, 1), LADDER_LOWER_INTERVAL);
}

/* A step that is always far too costly. Returns the share of the program's own time that it has cost. */
static double run_in_windows(struct run *run, int *windows, uint64_t *last_wait_ms)
{
    uint64_t *dropped = &run->members[0].position.dropped_groups, dropped_at = 0;
    for (int turn = 0; turn < 6000; turn++) {
        spend(run, NAMED, *dropped ? 0 : 90);
        enum ladder_step step = work(run, *dropped ? 100 : 10);
        if (step == LADDER_DROP_GROUP) {
            *dropped = 1ULL << NAMED;
            dropped_at = run->now;
        } else if (step == LADDER_RESUME_GROUP) {
            *dropped = 0;
            ++*windows;
            *last_wait_ms = (run->now - dropped_at) / NS_PER_MS;
        }
    }
    double cost = (double)run->usages[0].costs_ns[NAMED];
    return cost / ((double)run->usages[0].cpu_ns - cost);
}

TEST(what_never_fits_runs_in_ever_rarer_windows_within_the_budget)
{
    int windows = 0;
    uint64_t wait_ms = 0;
    struct run run = start(given);
    assert_true(run_in_windows(&run, &windows, &wait_ms) < 0.1);
    /* The waits grow by 0.5 s up to 15, which takes 30 windows and 233 of the 600 s. */
    assert_in_range(windows, 50, 55);
    assert_int_equal(wait_ms, 15000);

    /* Under a small budget it is the arrears that keep them apart. The last window is not paid for yet. */
    run = start((struct budget_options){0.1, true, true});
    assert_true(run_in_windows(&run, &windows, &wait_ms) < 0.001 + 0.09 / 599);
}

TEST(a_heap_is_back_only_after_a_trial_that_fits)
{
    struct run run = start(by_default);
    struct ladder_position *position = &run.members[0].position;
    const struct ladder_position dropped = {.is_heap_dropped = true},
                                 on_trial = {PRECISION_EXACT, .is_heap_on_trial = true};
    assert_int_equal(step_for(&run, GROUP_HEAP, 50), LADDER_DROP_HEAP);
    for (int cost_ms = 25; cost_ms > 0; cost_ms -= 20) {
        *position = dropped;
        assert_int_equal(step_for(&run, GROUP_HEAP, 0), LADDER_TRY_HEAP);
        *position = on_trial;
        enum ladder_step step = LADDER_STAY;
        for (int turn = 0; turn < 10 && step == LADDER_STAY && !run.decision.has_passed_trial; turn++) {
            spend(&run, GROUP_HEAP, cost_ms);
            step = work(&run, 100);
        }
        assert_int_equal(step, cost_ms > 10 ? LADDER_DROP_HEAP : LADDER_STAY);
        assert_int_equal(run.decision.has_passed_trial, cost_ms <= 10);
    }
}

TEST(what_the_user_named_comes_back_first_and_regions_never_do)
{
    struct run run = start(given);
    uint64_t *dropped = &run.members[0].position.dropped_groups;
    const unsigned going[] = {GROUP_REGIONS, UNASKED_PRESET, GROUP_MARKERS, NAMED};
    for (size_t i = 0; i < ARRAY_SIZE(going); i++) {
        spend(&run, going[i], 50);
        assert_int_equal(work_for(&run, 0, 1), LADDER_DROP_GROUP);
        *dropped |= 1ULL << going[i];
    }
    for (size_t i = ARRAY_SIZE(going) - 1; i > 0; i--) {
        assert_int_equal(step_for(&run, NAMED, 0), LADDER_RESUME_GROUP);
        assert_int_equal(run.decision.account, going[i]);
        *dropped &= ~(1ULL << going[i]);
    }
    assert_int_equal(step_for(&run, NAMED, 0), LADDER_STAY);
}

TEST(the_limit_that_is_advised_keeps_what_was_cut)
{
    /* The last is a loop of nothing but probes, whose estimated time is even more than all the CPU time. */
    const struct {
        uint64_t probe_ms, cpu_ms;
        const char *advice;
    } cases[] = {{25, 125, "limit=50% keeps that, and slows the program by about 25%"},
                 {150, 250, "limit=10000% keeps that, and slows the program by about 150%"},
                 {120, 100, "limit=10000% keeps that, but makes the program several times slower, or worse"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct run run = start(given);
        run.usages[0].costs_ns[GROUP_HEAP] = cases[i].probe_ms * NS_PER_MS;
        assert_int_equal(work(&run, cases[i].cpu_ms), LADDER_DROP_HEAP);
        AUTO_FREE char *advice = budget_advice_remedy("limit", (uint32_t)lround(run.decision.cost_percent));
        assert_string_equal(advice, cases[i].advice);

        run = start((struct budget_options){strtod(strchr(advice, '=') + 1, NULL), .covers_steps = true});
        for (int turn = 0; turn < 1000; turn++) {
            run.usages[0].costs_ns[GROUP_HEAP] += cases[i].probe_ms * NS_PER_MS;
            assert_int_equal(work(&run, cases[i].cpu_ms), LADDER_STAY);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_gives_up_the_least_that_may_be_enough),
        cmocka_unit_test(what_has_been_thinned_is_dropped_next_and_then_left_alone),
        cmocka_unit_test(a_held_process_keeps_the_probes_that_hold_it_and_the_excess_is_told),
        cmocka_unit_test(savings_pay_for_a_burst_but_only_up_to_a_limit),
        cmocka_unit_test(only_the_default_budget_has_a_floor_of_two_percent_of_a_cpu),
        cmocka_unit_test(it_blames_what_has_cost_most_since_the_debt_began),
        cmocka_unit_test(what_the_user_named_goes_last_unless_it_is_over_the_budget_by_itself),
        cmocka_unit_test(nothing_cheap_is_dropped_for_a_cost_that_cannot_be),
        cmocka_unit_test(a_family_has_one_budget_and_only_those_that_spend_it_step_down),
        cmocka_unit_test(an_idle_parent_moves_to_hooks_for_its_brief_children),
        cmocka_unit_test(a_parent_follows_only_a_step_that_is_its_own_next),
        cmocka_unit_test(the_worst_hit_thread_of_parallel_work_has_the_same_budget),
        cmocka_unit_test(a_costly_heap_moves_to_hooks_before_anything_is_lost_and_is_excused_meanwhile),
        cmocka_unit_test(the_last_uprobes_before_a_move_are_not_held_against_the_hooks),
        cmocka_unit_test(without_a_budget_a_heap_only_moves),
        cmocka_unit_test(hooks_are_thinned_and_only_a_given_budget_takes_them_out),
        cmocka_unit_test(one_cpu_sample_in_the_hooks_is_no_burst),
        cmocka_unit_test(chance_in_few_cpu_samples_does_not_cost_the_heap_but_a_real_excess_does),
        cmocka_unit_test(a_raised_interval_comes_down_when_there_is_room),
        cmocka_unit_test(what_never_fits_runs_in_ever_rarer_windows_within_the_budget),
        cmocka_unit_test(a_heap_is_back_only_after_a_trial_that_fits),
        cmocka_unit_test(what_the_user_named_comes_back_first_and_regions_never_do),
        cmocka_unit_test(the_limit_that_is_advised_keeps_what_was_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
