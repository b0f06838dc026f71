/*
 * Track alone, from lists of events: the facts that it reports, its coverage, and the bounds of its memory.
 */
#include "scenario.h"
#include "unit.h"

/* From the sanitizer's runtime, whose header not every compiler installs. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming) */
size_t __sanitizer_get_current_allocated_bytes(void);

/* Writes each fact as a line of text, so that a test can compare their contents and their order at once. */
struct journal {
    struct observer observer;
    char text[2048];
};

PRINTF_LIKE(2) static int write_line(struct observer *self, const char *format, ...)
{
    struct journal *journal = CONTAINER_OF(self, struct journal, observer);
    size_t used = strlen(journal->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(journal->text + used, sizeof(journal->text) - used, format, arguments);
    va_end(arguments);
    return 0;
}

/* Checks what was written since the last check. */
static void assert_facts(struct journal *journal, const char *expected)
{
    assert_string_equal(journal->text, expected);
    journal->text[0] = '\0';
}

static int write_block(struct observer *self, const char *verb, const struct block_fact *block)
{
    return write_line(self, "%s %lu by %u in %s, %lu live\n", verb, block->weight, block->by.thread->tid,
                      block->by.kind->name, block->total_live_bytes);
}

static int on_allocated(struct observer *self, const struct block_fact *block)
{
    return write_block(self, "allocated", block);
}

static int on_freed(struct observer *self, const struct block_fact *block)
{
    return write_block(self, "freed", block);
}

static int on_abandoned(struct observer *self, const struct block_fact *block)
{
    return write_block(self, "abandoned", block);
}

static int on_step(struct observer *self, const struct tracked_step *step)
{
    return write_line(self, "%s %lu-%lu in %s: %s, %lu bytes\n", step->kind->name, step->begin, step->end,
                      step->outer ? step->outer->kind->name : "nothing", step_ending_names[step->ending],
                      step->allocated_bytes);
}

static int on_span(struct observer *self, const struct span_fact *span)
{
    static const char *const states[] = {"running", "runnable", "blocked"};
    return write_line(self, "%s %lu-%lu\n", states[span->state], span->begin, span->end);
}

static int on_sample(struct observer *self, const struct work_fact *work)
{
    return write_line(self, "sample of thread #%lu in %s\n", work->by.thread->number, work->by.kind->name);
}

static const struct observer block_facts = {
    .allocated = on_allocated, .freed = on_freed, .abandoned = on_abandoned};

#define TRACK(name, ...) SCENARIO(name, .has_no_summary = true, __VA_ARGS__)

static const struct tracked_process *current_process(const struct scenario *s)
{
    return track_find_process(s->track, s->pid);
}

/* Blocks */

TEST(a_free_is_attributed_to_its_allocation_after_that_thread_and_step_are_gone)
{
    struct journal journal = {block_facts};
    TRACK(s, .observer = &journal.observer);
    start_thread(s, 11, "producer");
    begin_step(s, 1, "produce");
    allocate(s, 0x100, 40, 0);
    EMIT(s, THREAD_EXIT);
    /* So many later exits that only the block still keeps the thread. */
    for (uint32_t tid = 100; tid < 5100; tid++) {
        start_thread(s, tid, "brief");
        EMIT(s, THREAD_EXIT);
    }
    s->tid = 10;
    release(s, 0x100);
    release(s, 0x100);
    assert_facts(&journal, "allocated 40 by 11 in produce, 40 live\n"
                           "freed 40 by 11 in produce, 0 live\n");
    assert_int_equal(track_heap_counts(s->track)->unknown_frees, 1);
}

TEST(exec_abandons_blocks_and_an_address_that_comes_again_frees_one)
{
    struct journal journal = {block_facts};
    TRACK(s, .observer = &journal.observer);
    allocate(s, 0x100, 1, 0);
    allocate(s, 0x100, 2, 0);
    assert_int_equal(track_coverage(s->track)->missed_frees, 1);
    assert_int_equal(current_process(s)->heap.allocated_bytes, 3);
    EMIT(s, PROCESS_EXEC);
    release(s, 0x100);
    assert_facts(&journal, "allocated 1 by 10 in (no step), 1 live\n"
                           "freed 1 by 10 in (no step), 0 live\n"
                           "allocated 2 by 10 in (no step), 2 live\n"
                           "abandoned 2 by 10 in (no step), 0 live\n");
    assert_int_equal(current_process(s)->heap.allocated_bytes, 0);
}

TEST(an_unselected_block_is_tracked_but_not_reported)
{
    AUTO(filter_deinit) struct filter filter = {.since = 10};
    struct journal journal = {block_facts};
    TRACK(s, .filter = &filter, .observer = &journal.observer);
    allocate(s, 0x100, 1, 0);
    s->now = 10;
    allocate(s, 0x200, 2, 0);
    uint64_t bytes[2] = {0};
    struct block_fact block;
    for (struct block_cursor cursor = {0}; track_next_block(s->track, current_process(s), &cursor, &block);)
        bytes[block.selected] += block.size;
    assert_int_equal(bytes[false], 1);
    assert_int_equal(bytes[true], 2);
    release(s, 0x100);
    assert_facts(&journal, "allocated 2 by 10 in (no step), 2 live\n");
    assert_int_equal(track_heap_counts(s->track)->unknown_frees, 0);
}

/* Keeps what an observer would by each origin's number, and checks that it is never stale. */
struct stacks_by_origin {
    struct observer observer;
    stack_id stacks[1 << 16];
};

static int check_origin(struct observer *self, const struct block_fact *block)
{
    struct stacks_by_origin *known = CONTAINER_OF(self, struct stacks_by_origin, observer);
    assert_in_range(block->origin, 0, ARRAY_SIZE(known->stacks) - 1);
    if (block->is_new_origin)
        known->stacks[block->origin] = block->stack;
    assert_int_equal(known->stacks[block->origin], block->stack);
    assert_int_equal(block->size, block->stack);
    return 0;
}

TEST(numbers_of_idle_origins_are_used_again_but_never_those_with_live_blocks)
{
    AUTO_FREE struct stacks_by_origin *known = NEW(struct stacks_by_origin);
    known->observer = (struct observer){.allocated = check_origin, .freed = check_origin};
    TRACK(s, .observer = &known->observer);
    for (uint64_t stack = 1; stack <= 200000; stack++) {
        allocate(s, stack * 16, stack, (stack_id)stack);
        if (stack % 100)
            release(s, stack * 16);
    }
    for (uint64_t stack = 100; stack <= 200000; stack += 100)
        release(s, stack * 16);
    assert_int_equal(current_process(s)->heap.live_blocks, 0);
}

/* Steps */

TEST(steps_pair_by_serial_in_any_order)
{
    struct journal journal = {{.step = on_step}};
    TRACK(s, .observer = &journal.observer);
    for (uint64_t serial = 1; serial <= 3; serial++, s->now += 10) {
        begin_step(s, serial, (const char *[]){"first", "second", "third"}[serial - 1]);
        allocate(s, serial * 16, serial, 0);
    }
    begin_step(s, 3, "repeated");
    end_step(s, 2);
    end_step(s, 2);
    start_thread(s, 11, "other");
    end_step(s, 3);
    s->now += 5;
    finish(s);
    assert_facts(&journal, "second 10-30 in first: returned, 2 bytes\n"
                           "third 20-30 in first: returned, 3 bytes\n"
                           "first 0-35 in nothing: cut, 1 bytes\n");
}

TEST(exec_and_exit_end_open_steps_from_the_inside)
{
    struct journal journal = {{.step = on_step}};
    TRACK(s, .observer = &journal.observer);
    begin_step(s, 1, "outer");
    begin_step(s, 2, "inner");
    s->now = 1;
    EMIT(s, PROCESS_EXEC);
    begin_step(s, 3, "last");
    s->now = 2;
    EMIT(s, PROCESS_EXIT);
    finish(s);
    assert_facts(&journal, "inner 0-1 in outer: abnormal, 0 bytes\n"
                           "outer 0-1 in nothing: abnormal, 0 bytes\n"
                           "last 1-2 in nothing: abnormal, 0 bytes\n");
}

TEST(only_an_observer_that_asks_hears_of_unselected_work)
{
    AUTO(filter_deinit) struct filter filter = {0};
    vector_push(&filter.steps, xstrdup("outer"));
    for (int wants_unselected = 0; wants_unselected <= 1; wants_unselected++) {
        struct journal journal = {{.wants_unselected = wants_unselected, .sample = on_sample}};
        TRACK(s, .filter = &filter, .observer = &journal.observer);
        begin_step(s, 1, "outer");
        EMIT(s, SAMPLE);
        begin_step(s, 2, "inner");
        EMIT(s, SAMPLE);
        assert_facts(&journal, wants_unselected
                                   ? "sample of thread #0 in outer\nsample of thread #0 in inner\n"
                                   : "sample of thread #0 in outer\n");
    }
}

/* Threads */

TEST(a_trailing_event_is_the_exited_threads_but_new_work_is_a_new_ones)
{
    struct journal journal = {{.sample = on_sample}};
    TRACK(s, .observer = &journal.observer);
    start_thread(s, 11, "worker");
    EMIT(s, THREAD_EXIT);
    EMIT(s, SAMPLE);
    begin_step(s, 1, "work");
    EMIT(s, SAMPLE);
    assert_facts(&journal, "sample of thread #1 in (no step)\n"
                           "sample of thread #2 in work\n");
}

TEST(a_new_process_takes_over_its_pids_threads_even_if_their_starts_were_lost)
{
    struct journal journal = {block_facts};
    TRACK(s, .observer = &journal.observer);
    start_thread(s, 11, "worker");
    EMIT(s, PROCESS_EXIT);
    start_process(s, 10, "again");
    allocate(s, 0x100, 8, 0);
    s->tid = 11;
    release(s, 0x100);
    assert_facts(&journal, "allocated 8 by 10 in (no step), 8 live\n"
                           "freed 8 by 10 in (no step), 0 live\n");
}

TEST(spans_follow_the_scheduler_until_its_events_end)
{
    struct journal journal = {{.span = on_span}};
    TRACK(s, .observer = &journal.observer);
    s->now = 1;
    block_for(s, 2, WAIT_DISK, 0, "");
    preempt_for(s, 4, "rival");
    begin_step(s, 1, "wait");
    EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .reason = WAIT_FUTEX});
    consumer_advance(track_consumer(s->track), s->now = 15);
    assert_facts(&journal, "running 0-1\nblocked 1-3\nrunnable 3-7\n");

    struct span_fact span;
    size_t cursor = 0;
    assert_true(track_next_span(s->track, current_process(s), &cursor, &span));
    assert_int_equal(span.end - span.begin, 8);
    assert_int_equal(span.reason, WAIT_FUTEX);
    assert_string_equal(span.left_in->name, "wait");
    assert_false(track_next_span(s->track, current_process(s), &cursor, &span));

    EMIT(s, SCHED_END);
    s->now = 99;
    cursor = 0;
    assert_false(track_next_span(s->track, current_process(s), &cursor, &span));
    finish(s);
    assert_facts(&journal, "blocked 7-15\n");
}

TEST(with_sampled_waits_running_time_is_no_span)
{
    struct journal journal = {{.span = on_span}};
    GUARD(scenario_destroy)
    struct scenario *s = scenario_create_empty(
        &(struct scenario_options){.observer = &journal.observer, .has_no_summary = true},
        (struct trace_info){.sched_period = 100});
    start_process(s, 10, "app");
    s->now = 5;
    block_for(s, 2, WAIT_DISK, 0, "");
    s->now = 20;
    finish(s);
    assert_facts(&journal, "blocked 5-7\n");
    assert_int_equal(track_coverage(s->track)->sched.precision, PRECISION_SAMPLED);
}

/* Coverage */

TEST(coverage_tells_what_was_on_for_which_process_and_when)
{
    TRACK(s);
    const struct tracked_process *kept = current_process(s);
    const struct trace_coverage *trace = track_coverage(s->track);
    start_process(s, 11, "costly");
    const struct tracked_process *costly = current_process(s);
    assert_int_equal(trace->heap.precision, PRECISION_EXACT);

    s->now = 100;
    EMIT(s, HEAP_MODE, .heap_mode = {4096, HEAP_SAMPLED, true});
    assert_int_equal(costly->coverage.heap.precision, PRECISION_SAMPLED);
    s->now = 200;
    EMIT(s, HEAP_MODE, .heap_mode = {0, HEAP_OFF, true});
    s->now = 300;
    EMIT(s, SCHED_END);

    assert_false(coverage_has_heap(&costly->coverage));
    assert_int_equal(costly->coverage.heap.ended_at, 200);
    assert_int_equal(costly->coverage.sched.precision, PRECISION_NONE);
    assert_int_equal(costly->coverage.sched.ended_at, 300);
    assert_true(coverage_has_heap(&kept->coverage));
    assert_int_equal(kept->coverage.sched.precision, PRECISION_EXACT);
    assert_int_equal(trace->heap.precision, PRECISION_SAMPLED);
    assert_int_equal(trace->heap.thinned_at, 100);
    assert_int_equal(trace->heap.dropped_at, 200);
    assert_int_equal(trace->budget_cuts, 3);
    assert_int_equal(trace->sched.dropped_at, 300);
}

TEST(each_loss_marks_the_signals_that_it_hit_even_past_the_filters_end)
{
    const struct {
        struct event event;
        bool heap, steps, sched;
    } cases[] = {
        {{.type = EVENT_LOSS, .loss = {1, LOSS_HEAP_RING}}, .heap = true},
        {{.type = EVENT_LOSS, .loss = {1, LOSS_STEP_RING}}, .steps = true},
        {{.type = EVENT_LOSS, .loss = {1, LOSS_SCHED_RING}}, .sched = true},
        {{.type = EVENT_LOSS, .loss = {1, LOSS_STACK}}},
        {{.type = EVENT_LOSS, .loss = {1, LOSS_PROCESS_TABLE}}, true, true, true},
        {{.type = EVENT_LOSS, .loss = {1, 200}}, true, true, true},
        {{.type = EVENT_WARNING, .warning = {.steps_incomplete = true}}, .steps = true},
    };
    const struct filter filter = {.until = 10};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        TRACK(s, .filter = &filter);
        s->now = 20;
        scenario_emit(s, cases[i].event);
        const struct trace_coverage *trace = track_coverage(s->track);
        assert_int_equal(trace->heap.has_losses, cases[i].heap);
        assert_int_equal(trace->steps.has_losses, cases[i].steps);
        assert_int_equal(trace->sched.has_losses, cases[i].sched);
    }
}

/* Observers */

static int refuse(struct observer *self, const struct work_fact *work)
{
    on_sample(self, work);
    return -ENOSPC;
}

TEST(an_observers_failure_stops_the_stream)
{
    struct journal journal = {{.sample = refuse}};
    TRACK(s, .observer = &journal.observer);
    const struct event samples[] = {{0, 10, 10, EVENT_SAMPLE}, {0, 10, 10, EVENT_SAMPLE}};
    assert_int_equal(consumer_consume(track_consumer(s->track), samples, 2), -ENOSPC);
    assert_int_equal(track_finish(s->track), -ENOSPC);
    assert_facts(&journal, "sample of thread #0 in (no step)\n");
}

/* Memory */

/* Each round leaves nothing alive, but uses ids, serials and stacks that no earlier one did. */
static void churn_processes(struct scenario *s, uint32_t round)
{
    start_process(s, 100 + round, "short");
    begin_step(s, 1 + round, "left open");
    allocate(s, 0x100, 10, round);
    EMIT(s, PROCESS_EXIT);
    EMIT(s, SAMPLE);
    read_resident(s, MIB);
}

/* Each thread frees the block of the one before it, which has exited by then. */
static void churn_threads(struct scenario *s, uint32_t round)
{
    start_thread(s, 100 + round, "short");
    release(s, 0x100);
    allocate(s, 0x100, 10, round);
    allocate(s, 0x200, 10, round + 1);
    release(s, 0x200);
    block_for(s, 1, WAIT_SLEEP, round, "");
    EMIT(s, THREAD_EXIT);
    EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_BLOCKED});
}

static void churn_stacks_and_steps(struct scenario *s, uint32_t round)
{
    begin_step(s, 1 + round, "request");
    for (uint32_t i = 0; i < 10; i++) {
        EMIT(s, ALLOC, .heap = {0x100 + UINT64_C(16) * round, 10, 1000, round * 10 + i});
        release(s, 0x100 + UINT64_C(16) * round);
    }
    end_step(s, 1 + round);
}

TEST(memory_stays_flat_under_churn)
{
    enum {
        WARM_UP = 5000,
        ROUNDS = 4 * WARM_UP
    };
    void (*const churns[])(struct scenario *, uint32_t) = {churn_processes, churn_threads,
                                                           churn_stacks_and_steps};
    for (size_t i = 0; i < ARRAY_SIZE(churns); i++) {
        TRACK(s);
        size_t when_warm = 0;
        for (uint32_t round = 0; round < ROUNDS; round++) {
            if (round == WARM_UP)
                when_warm = __sanitizer_get_current_allocated_bytes();
            churns[i](s, round);
        }
        assert_int_equal(__sanitizer_get_current_allocated_bytes(), when_warm);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_free_is_attributed_to_its_allocation_after_that_thread_and_step_are_gone),
        cmocka_unit_test(exec_abandons_blocks_and_an_address_that_comes_again_frees_one),
        cmocka_unit_test(an_unselected_block_is_tracked_but_not_reported),
        cmocka_unit_test(numbers_of_idle_origins_are_used_again_but_never_those_with_live_blocks),
        cmocka_unit_test(steps_pair_by_serial_in_any_order),
        cmocka_unit_test(exec_and_exit_end_open_steps_from_the_inside),
        cmocka_unit_test(only_an_observer_that_asks_hears_of_unselected_work),
        cmocka_unit_test(a_trailing_event_is_the_exited_threads_but_new_work_is_a_new_ones),
        cmocka_unit_test(a_new_process_takes_over_its_pids_threads_even_if_their_starts_were_lost),
        cmocka_unit_test(spans_follow_the_scheduler_until_its_events_end),
        cmocka_unit_test(with_sampled_waits_running_time_is_no_span),
        cmocka_unit_test(coverage_tells_what_was_on_for_which_process_and_when),
        cmocka_unit_test(each_loss_marks_the_signals_that_it_hit_even_past_the_filters_end),
        cmocka_unit_test(an_observers_failure_stops_the_stream),
        cmocka_unit_test(memory_stays_flat_under_churn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
