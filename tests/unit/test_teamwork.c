/* Self time, the time of workers, spinning and crowding, from schedules that are written out in full. */
#include "scenario.h"
#include "unit.h"

static void begin_shared(struct scenario *s, uint32_t tid, uint64_t serial, const char *kind, bool is_run)
{
    s->tid = tid;
    EMIT(s, STEP_BEGIN,
         .step = {serial, .kind = text_id(s, kind), .scope = STEP_SCOPE_PROCESS, .is_run = is_run});
}

static void end_on(struct scenario *s, uint32_t tid, uint64_t serial)
{
    s->tid = tid;
    end_step(s, serial);
}

static void put_to_sleep(struct scenario *s, uint32_t tid, enum wait_reason reason)
{
    s->tid = tid;
    EMIT(s, SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .reason = reason});
}

static void wake(struct scenario *s, uint32_t tid)
{
    s->tid = tid;
    EMIT(s, WAKE);
}

static void run_on(struct scenario *s, uint32_t tid, uint32_t cpu)
{
    wake(s, tid);
    EMIT(s, SWITCH_IN, .sched = {.cpu = cpu});
}

/* Threads 11 and up, asleep. */
static void start_pool(struct scenario *s, uint32_t count)
{
    for (uint32_t tid = 11; tid < 11 + count; tid++) {
        start_thread(s, tid, "worker");
        put_to_sleep(s, tid, WAIT_FUTEX);
    }
}

static void sample(struct scenario *s, uint32_t tid, unsigned count, bool is_spinning)
{
    s->tid = tid;
    stack_id stack = stack_of(s, is_spinning ? "spin<work" : "gemm<work");
    while (count--)
        EMIT(s, SAMPLE, .sample = {stack, .is_spinning = is_spinning, .knows_spinning = true});
}

TEST(self_times_add_up_to_the_whole)
{
    SCENARIO(s);
    begin_step(s, 1, "linear");
    s->now += 2 * MS;
    begin_step(s, 2, "addmm");
    s->now += 3 * MS;
    begin_step(s, 3, "addmm");
    s->now += 4 * MS;
    end_step(s, 3);
    end_step(s, 2);
    s->now += MS;
    end_step(s, 1);
    EMIT(s, SAMPLE);
    finish(s);
    const char *expected[][2] = {{"/steps/0/self_ns", "3000000"},    {"/steps/0/self_percent", "30.00"},
                                 {"/steps/1/self_ns", "7000000"},    {"/steps/1/self_percent", "70.00"},
                                 {"/steps/0/worker_cpu_ns", "null"}, {"/steps/0/spinning_ns", "null"},
                                 {"/steps/0/causes", "null"},        {"/steps/2/self_ns", "null"}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_reported(s, expected[i][0], expected[i][1]);
}

TEST(a_suspended_step_takes_no_time_from_the_one_that_resumes_it)
{
    SCENARIO(s);
    begin_step(s, 1, "loop");
    EMIT(s, STEP_BEGIN, .step = {2, .kind = text_id(s, "task"), .suspends = true});
    s->now += MS;
    EMIT(s, STEP_SUSPEND, .step = {2});
    s->now += 10 * MS;
    EMIT(s, STEP_RESUME, .step = {2});
    s->now += 2 * MS;
    end_step(s, 2);
    end_step(s, 1);
    finish(s);
    assert_int_equal(kind_of(s, "task")->team.self, 3 * MS);
    assert_int_equal(kind_of(s, "loop")->team.self, 10 * MS);
}

/* The caller sleeps for 10 ms, while two of four workers run and the others wait for a CPU. */
static void run_matmul(struct scenario *s, enum wait_reason reason)
{
    start_pool(s, 4);
    s->tid = 10;
    begin_step(s, 1, "request");
    begin_shared(s, 10, 2, "MatMul", false);
    put_to_sleep(s, 10, reason);
    run_on(s, 11, 0);
    run_on(s, 12, 1);
    wake(s, 13);
    wake(s, 14);
    s->now += 10 * MS;
    sample(s, 11, 10, false);
    run_on(s, 10, 0);
    end_on(s, 10, 2);
    end_on(s, 10, 1);
    s->now += 5 * MS;
    finish(s);
}

TEST(a_step_that_waits_for_its_pool_gets_the_pools_time)
{
    SCENARIO(s);
    run_matmul(s, WAIT_FUTEX);
    for (int i = 0; i < 2; i++) {
        const struct step_kind *kind = kind_of(s, i ? "MatMul" : "request");
        assert_int_equal(kind->times.blocked, 10 * MS);
        assert_int_equal(kind->team.workers.on_cpu, 20 * MS);
        assert_int_equal(kind->team.workers.runnable, 20 * MS);
        assert_int_equal(kind->slowest[CAUSE_WORKERS].count, 1);
    }
    assert_reported(s, "/steps/1/shared_worker_cpu_ns", "0");
    assert_reported(s, "/steps/1/busy_threads", "4.00");
    assert_reported(s, "/steps/1/cpus", "2");
    AUTO_FREE char *summary = view_text(s, "summary");
    assert_contains(summary,
                    "MatMul: its thread waits for workers 100% of the time; 4 busy threads on 2 CPUs.");
    AUTO_FREE char *slow = view_text(s, "slow");
    assert_contains(slow, "workers  4 busy threads on 2 CPUs; they ran gemm");

    SCENARIO(reading);
    run_matmul(reading, WAIT_DISK);
    assert_int_equal(kind_of(reading, "MatMul")->slowest[CAUSE_BLOCKED].count, 1);
}

TEST(the_pools_time_is_not_guessed_while_two_operators_are_open)
{
    SCENARIO(s);
    start_pool(s, 3);
    begin_shared(s, 10, 1, "run", true);
    s->now += MS;
    put_to_sleep(s, 10, WAIT_FUTEX);
    run_on(s, 11, 0);
    run_on(s, 13, 2);
    begin_shared(s, 11, 2, "Conv", false);
    s->now += 2 * MS;
    run_on(s, 12, 1);
    begin_shared(s, 12, 3, "Relu", false);
    s->now += 4 * MS;
    end_on(s, 11, 2);
    put_to_sleep(s, 11, WAIT_FUTEX);
    s->now += 8 * MS;
    end_on(s, 12, 3);
    run_on(s, 10, 0);
    end_on(s, 10, 1);
    finish(s);
    const struct teamwork *conv = &kind_of(s, "Conv")->team, *relu = &kind_of(s, "Relu")->team,
                          *run = &kind_of(s, "run")->team;
    assert_true(conv->workers.on_cpu == 2 * MS && conv->at_most.on_cpu == 6 * MS);
    assert_true(relu->workers.on_cpu == 8 * MS && relu->at_most.on_cpu == 12 * MS);
    /* The pool's thread for 14 ms, and those of the two operators. */
    assert_true(run->workers.on_cpu == (14 + 6 + 12) * MS && run->at_most.on_cpu == run->workers.on_cpu);
    assert_true(run->self == MS && !run->self_is_least);
    AUTO_FREE char *text = view_text(s, "steps");
    assert_contains(text, "2.0 ms to 6.0 ms*");
    assert_contains(text, "* Several steps were open at once");
}

TEST(two_operators_of_one_kind_leave_no_doubt_about_the_kind)
{
    SCENARIO(s);
    start_pool(s, 2);
    run_on(s, 11, 1);
    run_on(s, 12, 2);
    begin_shared(s, 10, 1, "MatMul", false);
    begin_shared(s, 11, 2, "MatMul", false);
    s->now += 3 * MS;
    end_on(s, 10, 1);
    end_on(s, 11, 2);
    finish(s);
    assert_reported(s, "/steps/0/worker_cpu_ns", "3000000");
    assert_reported(s, "/steps/0/shared_worker_cpu_ns", "0");
    assert_int_equal(kind_of(s, "MatMul")->slowest[CAUSE_ON_CPU].items[0].team.workers.on_cpu, 0);
}

TEST(an_operator_is_not_given_to_one_of_two_runs)
{
    SCENARIO(s);
    start_pool(s, 2);
    run_on(s, 11, 1);
    begin_shared(s, 10, 1, "first", true);
    begin_shared(s, 11, 2, "second", true);
    run_on(s, 12, 2);
    begin_shared(s, 12, 3, "Conv", false);
    s->now += 3 * MS;
    end_on(s, 12, 3);
    end_on(s, 10, 1);
    end_on(s, 11, 2);
    finish(s);
    for (int i = 0; i < 2; i++) {
        const struct teamwork *run = &kind_of(s, i ? "first" : "second")->team;
        assert_true(run->workers.on_cpu == 0 && run->at_most.on_cpu == 3 * MS && run->self_is_least);
    }
}

TEST(spinning_is_a_cause)
{
    SCENARIO(s);
    begin_step(s, 1, "Add");
    s->now += 10 * MS;
    sample(s, 10, 8, true);
    sample(s, 10, 2, false);
    end_step(s, 1);
    finish(s);
    assert_int_equal(kind_of(s, "Add")->slowest[CAUSE_SPINNING].count, 1);
    assert_reported(s, "/steps/0/spinning_ns", "8000000");
    assert_reported(s, "/steps/0/causes", "\"spinning in at least 8 of 10 CPU samples\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(self_times_add_up_to_the_whole),
        cmocka_unit_test(a_suspended_step_takes_no_time_from_the_one_that_resumes_it),
        cmocka_unit_test(a_step_that_waits_for_its_pool_gets_the_pools_time),
        cmocka_unit_test(the_pools_time_is_not_guessed_while_two_operators_are_open),
        cmocka_unit_test(two_operators_of_one_kind_leave_no_doubt_about_the_kind),
        cmocka_unit_test(an_operator_is_not_given_to_one_of_two_runs),
        cmocka_unit_test(spinning_is_a_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
