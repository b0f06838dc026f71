/* The governor, on made-up costs. Its budget is 10%. */
#include "base/clock.h"
#include "control/governor.h"
#include "event/budget_advice.h"

#include <math.h>

#include "unit.h"

struct run {
    struct governor_ledger ledger;
    struct governor_input input;
};

static struct run exact_run(void)
{
    return (struct run){.input = {.budget = {10, .covers_steps = true}, .heap = PRECISION_EXACT}};
}

static void spend(struct run *run, unsigned account, uint64_t ms)
{
    run->input.costs_ns[account] += ms * NS_PER_MS;
    run->input.cpu_ns += ms * NS_PER_MS;
}

/* The process does this much of its own work, and the governor is asked. */
static struct governor_decision work(struct run *run, uint64_t ms)
{
    run->input.cpu_ns += ms * NS_PER_MS;
    return governor_decide(&run->ledger, &run->input);
}

/* The first thing that it gives up, if each 100 ms of work costs this much for long enough. */
static enum governor_action first_action(struct run *run, unsigned account, uint64_t ms)
{
    enum governor_action action = GOVERNOR_KEEP;
    for (int turn = 0; turn < 1000 && action == GOVERNOR_KEEP; turn++) {
        spend(run, account, ms);
        action = work(run, 100).action;
    }
    return action;
}

TEST(it_gives_up_the_least_that_may_be_enough)
{
    const struct {
        uint64_t ms;
        unsigned account;
        enum governor_action action;
    } cases[] = {
        {10, GROUP_HEAP, GOVERNOR_KEEP},        {11, GROUP_HEAP, GOVERNOR_SAMPLE_HEAP},
        {19, GROUP_HEAP, GOVERNOR_SAMPLE_HEAP}, /* half of which fits */
        {21, GROUP_HEAP, GOVERNOR_DROP_HEAP},   {19, COST_SCHED, GOVERNOR_DROP_WAIT_STACKS},
        {21, COST_SCHED, GOVERNOR_DROP_SCHED},  {11, GROUP_MARKERS, GOVERNOR_DROP_GROUP},
        {50, GROUP_PROCESS, GOVERNOR_KEEP},     {50, GROUP_HEAP_USDT, GOVERNOR_KEEP},
        {50, COST_SAMPLER, GOVERNOR_KEEP},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct run run = exact_run();
        assert_int_equal(first_action(&run, cases[i].account, cases[i].ms), cases[i].action);
    }
}

TEST(what_has_been_thinned_is_dropped_next_and_then_left_alone)
{
    struct run run = exact_run();
    run.input.heap = PRECISION_SAMPLED;
    run.input.sched = SCHED_WITHOUT_STACKS;
    assert_int_equal(first_action(&run, GROUP_HEAP, 11), GOVERNOR_DROP_HEAP);
    assert_int_equal(first_action(&run, COST_SCHED, 11), GOVERNOR_DROP_SCHED);
    run.input.heap = PRECISION_NONE;
    run.input.sched = SCHED_NOT_TRACED;
    run.input.dropped_groups = 1ULL << GROUP_MARKERS;
    assert_int_equal(first_action(&run, GROUP_HEAP, 50), GOVERNOR_KEEP);
    assert_int_equal(first_action(&run, COST_SCHED, 50), GOVERNOR_KEEP);
    assert_int_equal(first_action(&run, GROUP_MARKERS, 50), GOVERNOR_KEEP);
}

TEST(a_budget_for_the_heap_alone_spares_steps_and_waits)
{
    struct run run = exact_run();
    run.input.budget.covers_steps = false;
    assert_int_equal(first_action(&run, GROUP_FIRST_STEP, 50), GOVERNOR_KEEP);
    assert_int_equal(first_action(&run, COST_SCHED, 50), GOVERNOR_KEEP);
    assert_int_equal(first_action(&run, GROUP_REGIONS, 50), GOVERNOR_DROP_GROUP);
}

TEST(savings_pay_for_a_burst_but_only_up_to_a_limit)
{
    /* An hour's work saves no more than 80 ms, and 10 more may be owed. */
    struct run run = exact_run();
    work(&run, 3600000);
    spend(&run, GROUP_HEAP, 89);
    assert_int_equal(work(&run, 0).action, GOVERNOR_KEEP);
    spend(&run, GROUP_HEAP, 3);
    assert_int_equal(work(&run, 0).action, GOVERNOR_DROP_HEAP);
}

TEST(it_blames_what_has_cost_most_since_the_debt_began)
{
    struct run run = exact_run();
    spend(&run, GROUP_HEAP, 500);
    assert_int_equal(work(&run, 10000).action, GOVERNOR_KEEP);
    spend(&run, GROUP_HEAP, 20);
    spend(&run, GROUP_FIRST_STEP + 1, 100);
    struct governor_decision decision = work(&run, 10);
    assert_int_equal(decision.action, GOVERNOR_DROP_GROUP);
    assert_int_equal(decision.group, GROUP_FIRST_STEP + 1);
}

TEST(nothing_cheap_is_dropped_for_a_cost_that_cannot_be)
{
    struct run run = exact_run();
    spend(&run, COST_SAMPLER, 80);
    spend(&run, GROUP_HEAP, 10);
    assert_int_equal(work(&run, 10).action, GOVERNOR_KEEP);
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
        struct run run = exact_run();
        run.input.costs_ns[GROUP_HEAP] = cases[i].probe_ms * NS_PER_MS;
        struct governor_decision decision = work(&run, cases[i].cpu_ms);
        assert_int_equal(decision.action, GOVERNOR_DROP_HEAP);
        AUTO_FREE char *advice = budget_advice_remedy("limit", (uint32_t)lround(decision.cost_percent));
        assert_string_equal(advice, cases[i].advice);

        run = exact_run();
        run.input.budget.max_overhead_percent = strtod(strchr(advice, '=') + 1, NULL);
        for (int turn = 0; turn < 1000; turn++) {
            run.input.costs_ns[GROUP_HEAP] += cases[i].probe_ms * NS_PER_MS;
            assert_int_equal(work(&run, cases[i].cpu_ms).action, GOVERNOR_KEEP);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_gives_up_the_least_that_may_be_enough),
        cmocka_unit_test(what_has_been_thinned_is_dropped_next_and_then_left_alone),
        cmocka_unit_test(a_budget_for_the_heap_alone_spares_steps_and_waits),
        cmocka_unit_test(savings_pay_for_a_burst_but_only_up_to_a_limit),
        cmocka_unit_test(it_blames_what_has_cost_most_since_the_debt_began),
        cmocka_unit_test(nothing_cheap_is_dropped_for_a_cost_that_cannot_be),
        cmocka_unit_test(the_limit_that_is_advised_keeps_what_was_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
