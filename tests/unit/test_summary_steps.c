#include "scenario.h"
#include "summary/slow.h"
#include "unit.h"

static void assert_times(const struct times *times, uint64_t on_cpu, uint64_t runnable, uint64_t blocked)
{
    assert_int_equal(times->on_cpu, on_cpu);
    assert_int_equal(times->runnable, runnable);
    assert_int_equal(times->blocked, blocked);
}

TEST(times_include_nested_steps_and_allocations_do_not)
{
    SCENARIO(s);
    allocate(s, 0x10, 1, 0);
    s->now += 1000;
    begin_step(s, 1, "outer");
    allocate(s, 0x20, 2, 0);
    s->now += 1;
    begin_step(s, 2, "inner");
    allocate(s, 0x30, 4, 0);
    block_for(s, 10, WAIT_DISK, 0, "");
    preempt_for(s, 100, "rival");
    end_step(s, 2);
    s->now += 2;
    end_step(s, 1);
    release(s, 0x30);
    finish(s);
    assert_times(&kind_of(s, "outer")->times, 3, 100, 10);
    assert_times(&kind_of(s, "inner")->times, 0, 100, 10);
    assert_times(&kind_of(s, NO_STEP_NAME)->times, 1000, 0, 0);
    assert_times(&s->results->threads.items[0]->times, 1003, 100, 10);
    assert_int_equal(kind_of(s, NO_STEP_NAME)->heap.allocated_bytes, 1);
    assert_int_equal(kind_of(s, "outer")->heap.live_bytes, 2);
    assert_int_equal(kind_of(s, "inner")->heap.allocated_bytes, 4);
    assert_int_equal(kind_of(s, "inner")->heap.live_bytes, 0);
}

TEST(recursion_adds_its_time_once)
{
    SCENARIO(s);
    for (uint64_t serial = 1; serial <= 5; serial++, s->now += 10)
        begin_step(s, serial, serial % 2 ? "walk" : "visit");
    for (uint64_t serial = 5; serial >= 1; serial--)
        end_step(s, serial);
    finish(s);
    assert_int_equal(kind_of(s, "walk")->count, 3);
    assert_times(&kind_of(s, "walk")->times, 50, 0, 0);
    assert_times(&kind_of(s, "visit")->times, 40, 0, 0);
}

TEST(fibers_end_in_any_order_and_on_any_thread)
{
    SCENARIO(s);
    begin_step(s, 1, "first");
    s->now += 10;
    begin_step(s, 2, "second");
    s->now += 10;
    end_step(s, 1);
    allocate(s, 0x10, 8, 0);
    start_thread(s, 11, "other");
    s->now += 5;
    end_step(s, 2);
    s->tid = 10;
    allocate(s, 0x20, 1, 0);
    finish(s);
    assert_times(&kind_of(s, "first")->times, 20, 0, 0);
    assert_times(&kind_of(s, "second")->times, 15, 0, 0);
    assert_int_equal(kind_of(s, "second")->heap.allocated_bytes, 8);
    assert_false(kind_of(s, "second")->has_counters);
}

TEST(work_follows_the_context_and_a_moved_step_keeps_its_whole_time)
{
    SCENARIO(s);
    begin_step(s, 1, "scheduler");
    start_thread(s, 11, "first");
    EMIT(s, STEP_BEGIN, .step = {2, .context = 2, .kind = text_id(s, "request")});
    EMIT(s, STEP_BEGIN, .step = {3, .context = 3, .kind = text_id(s, "request")});
    s->now += 1;
    EMIT(s, CONTEXT, .context = {NO_CONTEXT});
    allocate(s, 0x10, 1, 0);
    EMIT(s, THREAD_EXIT);
    s->now += 10;
    s->tid = 10;
    allocate(s, 0x20, 2, 0);
    EMIT(s, CONTEXT, .context = {2});
    allocate(s, 0x30, 4, 0);
    preempt_for(s, 100, "rival");
    end_step(s, 2);
    allocate(s, 0x40, 8, 0);
    finish(s);
    const struct step_kind *request = kind_of(s, "request");
    assert_times(&request->times, 1, 100, 10);
    assert_int_equal(request->cut, 1);
    assert_int_equal(request->heap.allocated_bytes, 4);
    assert_int_equal(kind_of(s, "scheduler")->heap.allocated_bytes, 2);
    assert_int_equal(kind_of(s, NO_STEP_NAME)->heap.allocated_bytes, 9);
}

TEST(process_scope_takes_the_work_of_threads_without_a_step)
{
    SCENARIO(s);
    EMIT(s, STEP_BEGIN, .step = {1, .kind = text_id(s, "matmul"), .scope = STEP_SCOPE_PROCESS});
    start_thread(s, 11, "worker");
    allocate(s, 0x10, 1, 0);
    EMIT(s, SAMPLE);
    begin_step(s, 2, "own");
    allocate(s, 0x20, 2, 0);
    end_step(s, 2);
    start_process(s, 20, "stranger");
    allocate(s, 0x10, 4, 0);
    s->pid = s->tid = 10;
    end_step(s, 1);
    s->tid = 11;
    allocate(s, 0x30, 8, 0);
    finish(s);
    assert_int_equal(kind_of(s, "matmul")->heap.allocated_bytes, 1);
    assert_int_equal(kind_of(s, "matmul")->samples, 1);
    assert_int_equal(kind_of(s, NO_STEP_NAME)->heap.allocated_bytes, 12);
}

TEST(each_ending_is_counted_in_its_own_way)
{
    SCENARIO(s);
    EMIT(s, STEP_END, .step = {.kind = text_id(s, "f"), .ending = STEP_UNOPENED});
    for (enum step_ending ending = STEP_RETURNED; ending <= STEP_CUT; ending++) {
        begin_step(s, ending + 1, "f");
        s->now += 10;
        EMIT(s, STEP_END, .step = {ending + 1, .ending = ending});
    }
    begin_step(s, 8, "f");
    start_thread(s, 11, "exits");
    begin_step(s, 9, "f");
    s->now += 10;
    EMIT(s, THREAD_EXIT);
    finish(s);
    const struct step_kind *kind = kind_of(s, "f");
    assert_int_equal(kind->count, 4);
    assert_int_equal(kind->abnormal, 2);
    assert_int_equal(kind->cut, 2);
    assert_int_equal(kind->unopened, 1);
    assert_times(&kind->times, 40, 0, 0);
    assert_true(has_warning(s, "too short"));
}

TEST(unbounded_names_overflow_into_one_kind)
{
    SCENARIO(s);
    for (uint64_t serial = 1; serial <= 17000; serial++) {
        AUTO_FREE char *name = xasprintf("request %ju", (uintmax_t)serial);
        begin_step(s, serial, name);
        end_step(s, serial);
    }
    assert_int_equal(finish(s)->kinds.count, 16384 + 2);
    assert_int_equal(kind_of(s, OVERFLOW_STEP_NAME)->count, 17000 - 16384);
}

TEST(percentiles_are_within_one_percent)
{
    for (uint64_t scale = 1; scale < UINT64_C(1) << 50; scale *= 7) {
        AUTO(distribution_deinit) struct distribution distribution = {0};
        for (uint64_t i = 1; i <= 1000; i++)
            distribution_add(&distribution, i * scale);
        for (uint64_t percent = 1; percent <= 100; percent++) {
            uint64_t exact = percent * 10 * scale;
            assert_in_range(distribution_percentile(&distribution, (double)percent), exact - exact / 100,
                            exact + exact / 100);
        }
    }
}

TEST(a_wake_before_the_sleep_means_nothing)
{
    SCENARIO(s);
    EMIT(s, WAKE);
    s->now += 5;
    EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_BLOCKED});
    s->now += 70;
    EMIT(s, WAKE);
    s->now += 300;
    EMIT(s, SWITCH_IN, .sched = {.throttled = true});
    const struct thread *thread = finish(s)->threads.items[0];
    assert_times(&thread->times, 5, 300, 70);
    assert_int_equal(thread->throttled, 300);
    assert_int_equal(thread->run_queue_delays.max, 300);
}

TEST(time_after_the_scheduler_was_dropped_has_no_state)
{
    SCENARIO(s);
    begin_step(s, 1, "f");
    EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_BLOCKED});
    s->now += 7;
    EMIT(s, SCHED_END);
    s->now += 100;
    end_step(s, 1);
    assert_times(&finish(s)->threads.items[0]->times, 0, 0, 7);
    assert_reported(s, "/threads/0/unknown_ns", "100");
    assert_reported(s, "/steps/0/wall_ns", "107");
    assert_reported(s, "/steps/0/blocked_ns", "null");
}

TEST(a_missing_switch_is_repaired_and_counted)
{
    SCENARIO(s);
    preempt_for(s, 5, "rival");
    EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_RUNNABLE});
    s->now += 10;
    EMIT(s, SAMPLE);
    s->now += 100;
    assert_times(&finish(s)->threads.items[0]->times, 100, 15, 0);
    assert_reported(s, "/quality/missed_switches", "1");
    assert_reported(s, "/quality/warnings", "[]");
}

TEST(a_missing_wake_up_is_counted)
{
    SCENARIO(s);
    EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_BLOCKED});
    s->now += 10;
    EMIT(s, SWITCH_IN);
    s->now += 100;
    assert_times(&finish(s)->threads.items[0]->times, 100, 0, 10);
    assert_reported(s, "/quality/missed_switches", "1");
}

struct timeline {
    struct observer observer;
    uint64_t end, steps;
};

static int on_span(struct observer *self, const struct span_fact *span)
{
    struct timeline *timeline = CONTAINER_OF(self, struct timeline, observer);
    assert_int_equal(span->begin, timeline->end);
    timeline->end = span->end;
    return 0;
}

static int on_step(struct observer *self, const struct tracked_step *step)
{
    assert_int_equal(times_wall(&step->times), step->end - step->begin);
    CONTAINER_OF(self, struct timeline, observer)->steps++;
    return 0;
}

TEST(times_add_up_whatever_events_are_missing)
{
    static const enum event_type types[] = {EVENT_SWITCH_OUT, EVENT_WAKE, EVENT_SWITCH_IN};
    struct timeline timeline = {{.span = on_span, .step = on_step}};
    SCENARIO(s, .observer = &timeline.observer);
    unsigned seed = 1;
    uint64_t begun = 0;
    for (int i = 0; i < 20000; i++) {
        s->now += (uint64_t)(rand_r(&seed) % 100);
        int action = rand_r(&seed) % 6;
        if (action < 3)
            scenario_emit(s, (struct event){.type = types[action], .sched.state = 1 + rand_r(&seed) % 2});
        else if (action == 3)
            begin_step(s, ++begun, rand_r(&seed) % 2 ? "a" : "b");
        else
            end_step(s, begun - (uint64_t)(rand_r(&seed) % 4));
    }
    assert_int_equal(times_wall(&finish(s)->threads.items[0]->times), s->now);
    assert_int_equal(timeline.end, s->now);
    assert_int_equal(timeline.steps, begun);
    assert_true(has_warning(s, "context switches were not seen"));
}

TEST(the_step_filter_keeps_only_that_steps_work)
{
    AUTO(filter_deinit) struct filter filter = {0};
    vector_push(&filter.steps, xstrdup("wanted"));
    SCENARIO(s, .filter = &filter);
    for (uint64_t serial = 1; serial <= 2; serial++) {
        begin_step(s, serial, serial == 1 ? "wanted" : "other");
        allocate(s, serial * 16, serial, 0);
        EMIT(s, SAMPLE);
        block_for(s, serial * 10, WAIT_SLEEP, 0, "");
        end_step(s, serial);
        s->now += 100;
    }
    const struct results *results = finish(s);
    assert_int_equal(results->heap.totals.allocated_bytes, 1);
    assert_int_equal(results->samples, 1);
    assert_times(&results->threads.items[0]->times, 0, 0, 10);
    assert_reported(s, "/steps/0/kind", "\"wanted\"");
}

static void sample_for(struct scenario *s, int milliseconds, stack_id stack, enum cpu_mode mode)
{
    for (; milliseconds; milliseconds--, s->now += MS)
        EMIT(s, SAMPLE, .sample = {stack, .mode = mode});
}

static void serve(struct scenario *s, uint64_t serial)
{
    uint64_t faults = 0;
    begin_step(s, serial, "request");
    s->now += MS / 5;
    if (serial % 25 == 0) {
        preempt_for(s, 40 * MS, "compactor");
    } else if (serial == 101) {
        sample_for(s, 30, stack_of(s, "backtrack@pool.c:20<serve"), CPU_USER);
    } else if (serial == 102) {
        begin_step(s, 9999, "lookup");
        block_for(s, 25 * MS, WAIT_FUTEX, stack_of(s, "std::mutex::lock()<cache_get<serve"), "refresher");
        end_step(s, 9999);
    } else if (serial == 103) {
        EMIT(s, FAULT,
             .fault = {0x1000, .count = faults = 12288, .stack = stack_of(s, "fill@pool.c:22<serve")});
        sample_for(s, 20, stack_of(s, "fill<serve"), CPU_FAULT);
    } else if (serial == 104) {
        block_for(s, 15 * MS, WAIT_STOPPED, 0, "heapstep");
        EMIT(s, PAUSE, .interval = {15 * MS});
    }
    EMIT(s, STEP_END, .step = {serial, faults, 1000});
}

TEST(the_worst_step_of_each_cause_is_explained)
{
    SCENARIO(s);
    for (uint64_t serial = 1; serial <= 1000; serial++)
        serve(s, serial);
    finish(s);
    struct slow_steps slow = slow_steps_of(kind_of(s, "request"));
    assert_int_equal(slow.count, 44);
    assert_int_equal(slow.by_cause[CAUSE_RUNNABLE], 40);
    AUTO_FREE char *summary = view_text(s, "summary");
    assert_contains(summary, "runnable  40  worst 40.2 ms, #25   CPU 1 ran \"compactor\"\n");
    assert_contains(summary, "on CPU     1  worst 30.2 ms, #101  backtrack  pool.c:20\n");
    assert_contains(summary,
                    "blocked    1  worst 25.2 ms, #102  futex in cache_get, woken by \"refresher\"\n");
    assert_contains(summary, "faults     1  worst 20.2 ms, #103  12,288 faults in fill  pool.c:22\n");
    assert_contains(summary, "stopped    1  worst 15.2 ms, #104  held by heapstep");
}

/* One slow step of a kind, whose one wait ends as `wake` says. */
static void wait_in_step(struct scenario *s, uint64_t *serial, const char *kind, struct event wake)
{
    for (int i = 0; i < 3; i++) {
        begin_step(s, ++*serial, kind);
        if (i == 0) {
            EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .reason = WAIT_POLL});
            s->now += 10 * MS;
            scenario_emit(s, wake);
            EMIT(s, SWITCH_IN);
        }
        end_step(s, *serial);
    }
}

TEST(a_wait_is_ended_by_a_task_a_timeout_or_an_interrupt)
{
    SCENARIO(s);
    uint64_t serial = 0;
    struct event wake = {.type = EVENT_WAKE, .sched.cause = WAKE_BY_TIMEOUT};
    wait_in_step(s, &serial, "timeout", wake);
    wake.sched.cause = WAKE_BY_INTERRUPT;
    wait_in_step(s, &serial, "interrupt", wake);
    wake = (struct event){.type = EVENT_WAKE, .sched = {0, 71, 70, text_id(s, "cron")}};
    wait_in_step(s, &serial, "stranger", wake);
    wake.sched.other_is_traced = true;
    wait_in_step(s, &serial, "own", wake);
    finish(s);
    AUTO_FREE char *text = view_text(s, "slow");
    assert_contains(text, "poll, timed out\n");
    assert_contains(text, "poll, woken by an interrupt\n");
    assert_contains(text, "poll, woken by \"cron\" (pid 70)\n");
    assert_contains(text, "poll, woken by \"cron\" (target, pid 70)\n");
    assert_reported(s, "/slow_steps/0/waits/0/wake_cause", "\"timeout\"");
    assert_reported(s, "/slow_steps/1/waits/0/woken_by", "null");
    assert_reported(s, "/slow_steps/2/waits/0/waker_tid", "71");
    assert_reported(s, "/slow_steps/2/waits/0/waker_traced", "false");
    assert_reported(s, "/slow_steps/3/waits/0/waker_traced", "true");
}

TEST(plans_and_halide_runs_are_summed)
{
    SCENARIO(s);
    string_id blur = text_id(s, "blur"), x = text_id(s, "blur_x");
    EMIT(s, STAGE, .stage = {.pipeline = blur, .name = text_id(s, "unsampled")});
    for (uint64_t run = 1; run <= 3; run++) {
        EMIT(s, PLAN, .plan = {run * 100, text_id(s, "encoder"), text_id(s, "128x4")});
        EMIT(s, SAMPLE, .sample = {0, blur, x, (uint32_t)run});
        EMIT(s, STAGE_MEMORY, .stage = {500, 2, 400 - run, blur, x});
        EMIT(s, STAGE_MEMORY, .stage = {500, 2, 400 - run, blur, 0});
    }
    EMIT(s, SAMPLE, .sample = {0, text_id(s, "plain"), text_id(s, "parallel loop a")});
    finish(s);
    assert_reported(s, "/plans",
                    "[{\"name\":\"encoder\",\"bucket\":\"128x4\",\"arena_bytes\":300,\"runs\":3}]");
    assert_reported(s, "/halide/0/runs", "3");
    assert_reported(s, "/halide/0/funcs/0",
                    "{\"name\":\"blur_x\",\"samples\":3,\"cpu_ns\":3000000,\"cpu_ns_error\":5821348,\"active_"
                    "threads\":2.00,"
                    "\"allocations\":6,\"allocated_bytes\":1500,\"peak_bytes\":399}");
    assert_reported(s, "/halide/0/funcs/1/name", "\"unsampled\"");
    assert_reported(s, "/halide/1/funcs/0/peak_bytes", "null");
    AUTO_FREE char *text = view_text(s, "halide");
    assert_contains(text, "`profile` target feature");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_include_nested_steps_and_allocations_do_not),
        cmocka_unit_test(recursion_adds_its_time_once),
        cmocka_unit_test(fibers_end_in_any_order_and_on_any_thread),
        cmocka_unit_test(work_follows_the_context_and_a_moved_step_keeps_its_whole_time),
        cmocka_unit_test(process_scope_takes_the_work_of_threads_without_a_step),
        cmocka_unit_test(each_ending_is_counted_in_its_own_way),
        cmocka_unit_test(unbounded_names_overflow_into_one_kind),
        cmocka_unit_test(percentiles_are_within_one_percent),
        cmocka_unit_test(a_wake_before_the_sleep_means_nothing),
        cmocka_unit_test(time_after_the_scheduler_was_dropped_has_no_state),
        cmocka_unit_test(a_missing_switch_is_repaired_and_counted),
        cmocka_unit_test(a_missing_wake_up_is_counted),
        cmocka_unit_test(times_add_up_whatever_events_are_missing),
        cmocka_unit_test(the_step_filter_keeps_only_that_steps_work),
        cmocka_unit_test(the_worst_step_of_each_cause_is_explained),
        cmocka_unit_test(a_wait_is_ended_by_a_task_a_timeout_or_an_interrupt),
        cmocka_unit_test(plans_and_halide_runs_are_summed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
