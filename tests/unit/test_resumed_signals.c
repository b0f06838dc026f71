/* What the figures are when the budget has dropped a signal and then brought it back. */
#include "scenario.h"
#include "unit.h"

static void break_heap(struct scenario *s, uint64_t length)
{
    EMIT(s, HEAP_MODE, .heap_mode = {.mode = HEAP_OFF, .over_budget = true});
    EMIT(s, OVER_BUDGET, .over_budget = {50, .cut = CUT_HEAP});
    s->now += length;
    EMIT(s, HEAP_MODE, .heap_mode.mode = HEAP_EXACT);
}

/* The first two blocks are freed unseen, and the first's address is used again. */
static void allocate_around_a_break(struct scenario *s)
{
    allocate(s, 0x10, 700, stack_of(s, "before"));
    allocate(s, 0x20, 300, stack_of(s, "before"));
    s->now = 10 * MS;
    break_heap(s, 20 * MS);
    s->now += MS;
    allocate(s, 0x10, 600, stack_of(s, "after"));
    s->now = 40 * MS;
    finish(s);
}

TEST(a_heap_that_is_back_counts_no_earlier_block_as_live_freed_or_left)
{
    SCENARIO(s);
    allocate_around_a_break(s);
    const struct heap_results *heap = &s->results->heap;
    assert_int_equal(heap->totals.live_bytes, 600);
    assert_int_equal(heap->totals.allocated_bytes, 1600);
    assert_int_equal(heap->peak_bytes, 1000);
    assert_int_equal(heap->totals.left.bytes + heap->freed_bytes + heap->missed_frees, 0);
    assert_reported(s, "/processes/0/live_bytes", "600");
    assert_reported(s, "/threads/0/live_bytes", "600");
    assert_reported(s, "/heap/partial/heap", "\"before 10.0 ms and after 30.0 ms, live since 30.0 ms\"");
    assert_reported(s, "/quality/coverage/1/how", "\"none\"");
    assert_reported(s, "/quality/coverage/2/how", "\"exact\"");
    assert_true(
        has_warning(s, "That came back at 30.0 ms; blocks from before a break do not count as live."));
}

TEST(the_time_after_its_return_is_exact)
{
    SCENARIO(s, &(struct filter){.since = 30 * MS});
    allocate_around_a_break(s);
    assert_reported(s, "/quality/exact", "true");
    assert_reported(s, "/heap/live_bytes", "600");
}

TEST(windows_are_told_by_their_share_of_the_time_and_are_not_scaled_up)
{
    SCENARIO(s);
    for (uint64_t window = 0; window < 4; window++) {
        allocate(s, 0x10, 100, 0);
        s->now += MS;
        break_heap(s, 9 * MS);
    }
    assert_int_equal(finish(s)->heap.totals.allocated_bytes, 400);
    assert_reported(s, "/heap/partial/heap", "\"in windows, for 10% of the time, live since 40.0 ms\"");
}

TEST(a_threads_state_is_unknown_until_it_shows_again)
{
    SCENARIO(s);
    s->now += 5;
    EMIT(s, SCHED_END);
    s->now += 100;
    EMIT(s, RESUMED, .over_budget.cut = CUT_SCHED);
    s->now += 1000;
    block_for(s, 70, WAIT_SLEEP, 0, "waker");
    s->now += 20;
    const struct times *times = &finish(s)->threads.items[0]->times;
    assert_int_equal(times->unknown, 1100);
    assert_int_equal(times->on_cpu, 25);
    assert_int_equal(times->blocked, 70);
    assert_reported(s, "/quality/missed_switches", "0");
}

TEST(a_thread_that_never_shows_again_has_no_times)
{
    SCENARIO(s, &(struct filter){.since = 200});
    EMIT(s, SCHED_END);
    s->now = 100;
    EMIT(s, RESUMED, .over_budget.cut = CUT_SCHED);
    s->now = 1000;
    finish(s);
    assert_reported(s, "/threads/0/blocked_ns", "null");
    assert_reported(s, "/threads/0/unknown_ns", "800");
}

TEST(a_step_may_have_hung_since_before_its_probes_came_back)
{
    SCENARIO(s, &(struct filter){.since = 20 * MS});
    string_id name = text_id(s, "handle");
    EMIT(s, STEP_SOURCE, .source.name = name);
    EMIT(s, STEPS_END, .source.name = name);
    s->now = 10 * MS;
    EMIT(s, RESUMED, .over_budget = {.source = name, .cut = CUT_STEPS});
    s->now = 30 * MS;
    EMIT(s, STEP_BEGIN, .step = {1, .kind = name, .source = name});
    s->now += MS;
    end_step(s, 1);
    finish(s);
    assert_reported(s, "/steps/1/count", "1");
    assert_reported(s, "/steps/1/partial/steps", "\"for what began after 10.0 ms\"");
}

static void ask_for_hooks(struct scenario *s)
{
    s->now = 20 * MS;
    EMIT(s, HEAP_MODE, .heap_mode = {MIB, HEAP_SAMPLED, true});
    EMIT(s, OVER_BUDGET, .over_budget = {50, .cut = CUT_UPROBES});
    s->now += 10 * MS;
}

TEST(a_move_to_hooks_is_one_line_and_no_warning)
{
    SCENARIO(s);
    ask_for_hooks(s);
    EMIT(s, HEAP_MODE, .heap_mode = {MIB, HEAP_SAMPLED, true, .in_process = true});
    s->now += 10 * MS;
    finish(s);
    AUTO_FREE char *text = view_text(s, "summary");
    assert_contains(
        text, "\nAt 20.0 ms the heap of app moved from uprobes to hooks in the process, which cost less.\n");
    assert_reported(s, "/quality/warnings", "[]");
    assert_reported(s, "/quality/coverage/1/until_ns", "40000000");
}

TEST(hooks_that_never_came_are_not_claimed)
{
    SCENARIO(s);
    ask_for_hooks(s);
    assert_null(finish(s)->quality.note_on_hooks);
    assert_true(has_warning(s, "dropped exact heap tracing at 20.0 ms"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_heap_that_is_back_counts_no_earlier_block_as_live_freed_or_left),
        cmocka_unit_test(the_time_after_its_return_is_exact),
        cmocka_unit_test(windows_are_told_by_their_share_of_the_time_and_are_not_scaled_up),
        cmocka_unit_test(a_threads_state_is_unknown_until_it_shows_again),
        cmocka_unit_test(a_thread_that_never_shows_again_has_no_times),
        cmocka_unit_test(a_step_may_have_hung_since_before_its_probes_came_back),
        cmocka_unit_test(a_move_to_hooks_is_one_line_and_no_warning),
        cmocka_unit_test(hooks_that_never_came_are_not_claimed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
