/* The estimate of what tracing cost, on made-up totals whose true slowdown follows from their construction.
 */
#include "track/overhead.h"

#include "figures/trust.h"
#include "scenario.h"
#include "unit.h"

static void assert_estimate(struct overhead_inputs inputs, double expected)
{
    struct overhead estimate = overhead_estimate(&inputs);
    assert_float_equal(estimate.percent, expected, expected / 100);
    assert_true(estimate.low <= estimate.percent && estimate.percent <= estimate.high);
}

TEST(traps_and_hooks_count_against_the_rest_of_the_cpu_time)
{
    assert_estimate((struct overhead_inputs){.wall = 1000, .target_cpu = 110, .traps = 6, .hooks = 4}, 10);
}

TEST(the_code_after_a_trap_is_charged_too_and_a_tight_loop_less)
{
    struct overhead_inputs inputs = {
        .wall = 1e4, .target_cpu = 1014, .traps = 10, .refilling = 4, .spread = 1};
    assert_estimate(inputs, 1.4);
    inputs.spread = 0;
    assert_estimate(inputs, 1.1);
}

TEST(samples_decide_when_they_are_many_and_are_ignored_when_few)
{
    struct overhead_inputs inputs = {
        .wall = 100, .target_cpu = 100, .traps = 99, .samples = 1e6, .trap_samples = 9e5};
    assert_estimate(inputs, 900);
    assert_estimate((struct overhead_inputs){.wall = 101, .target_cpu = 101, .traps = 1, .samples = 3}, 1);
}

TEST(samples_in_the_preload_library_are_its_cost)
{
    assert_estimate(
        (struct overhead_inputs){.wall = 100, .target_cpu = 100, .samples = 500, .library_samples = 100}, 25);
}

TEST(holds_count_in_full_for_a_busy_command_and_little_for_one_that_sleeps)
{
    assert_estimate((struct overhead_inputs){.wall = 600, .target_cpu = 100, .held = 400}, 500);
    assert_estimate((struct overhead_inputs){.wall = 50500, .target_cpu = 100, .held = 400}, 1);
}

TEST(parallel_work_waits_for_the_thread_that_has_the_probes)
{
    struct overhead_inputs inputs = {.wall = 120, .target_cpu = 420, .traps = 20, .busiest = 20};
    assert_estimate(inputs, 20);
    inputs.busiest = 5;
    assert_estimate(inputs, 5);
}

TEST(the_range_allows_for_parallel_work_that_comes_in_bursts)
{
    /* Two threads run together for 120 of 1000, and one spends 20 of that in probes. */
    struct overhead_inputs inputs = {
        .wall = 1000, .cpu_count = 2, .target_cpu = 240, .traps = 20, .busiest = 20};
    assert_true(overhead_estimate(&inputs).high < 20);
    inputs.busy_threads = 2;
    assert_true(overhead_estimate(&inputs).high >= 20);
}

TEST(the_recorder_takes_from_the_target_only_when_no_cpu_is_idle)
{
    struct overhead_inputs inputs = {
        .wall = 100, .cpu_count = 1, .target_cpu = 90, .tracer_cpu = 10, .machine_busy = 100};
    assert_estimate(inputs, 10);
    inputs.cpu_count = 2;
    assert_estimate(inputs, 0);
    /* A client keeps the other CPU busy. What it loses may be lost to the target too. */
    inputs.machine_busy = 200;
    assert_true(overhead_estimate(&inputs).high >= 10);
}

TEST(cpus_that_are_idle_between_bursts_are_no_room_for_the_recorder)
{
    /* A server works for 40 s of 100, and its client at the same moments. On two CPUs the recorder delays
     * them. */
    struct overhead_inputs inputs = {.wall = 100,
                                     .cpu_count = 2,
                                     .target_cpu = 40,
                                     .tracer_cpu = 20,
                                     .machine_busy = 100,
                                     .busy_threads = 1};
    assert_true(overhead_estimate(&inputs).high >= 50);
    inputs.cpu_count = 3;
    assert_true(overhead_estimate(&inputs).high == 0);
}

TEST(the_range_is_shown_once_one_number_would_mislead)
{
    const struct {
        uint64_t probe_ms;
        bool has_parts;
        const char *text;
    } cases[] = {{2, true, "overhead under 1%"},
                 {100, true, "overhead about 11%"},
                 {500, true, "overhead about 100% (54% to 190%)"},
                 {900, true, "overhead about 900% (170% or more)"},
                 {500, false, "overhead at least 54%"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        SCENARIO(s);
        s->now = 1000 * MS;
        if (cases[i].has_parts)
            EMIT(s, COST_PARTS);
        EMIT(s, COST, .cost = {.probe_ns = cases[i].probe_ms * MS, .target_cpu_ns = 1000 * MS});
        AUTO_FREE char *text = trust_sentence(finish(s));
        assert_string_equal(strstr(text, "overhead"), cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traps_and_hooks_count_against_the_rest_of_the_cpu_time),
        cmocka_unit_test(the_code_after_a_trap_is_charged_too_and_a_tight_loop_less),
        cmocka_unit_test(samples_decide_when_they_are_many_and_are_ignored_when_few),
        cmocka_unit_test(samples_in_the_preload_library_are_its_cost),
        cmocka_unit_test(holds_count_in_full_for_a_busy_command_and_little_for_one_that_sleeps),
        cmocka_unit_test(parallel_work_waits_for_the_thread_that_has_the_probes),
        cmocka_unit_test(the_range_allows_for_parallel_work_that_comes_in_bursts),
        cmocka_unit_test(the_recorder_takes_from_the_target_only_when_no_cpu_is_idle),
        cmocka_unit_test(cpus_that_are_idle_between_bursts_are_no_room_for_the_recorder),
        cmocka_unit_test(the_range_is_shown_once_one_number_would_mislead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
