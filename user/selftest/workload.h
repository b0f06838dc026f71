/* A program whose behaviour is known, so that a recording of it can be checked. */
#pragma once

/* Its kinds of step. */
#define SELFTEST_HEAP "heap"
#define SELFTEST_OUTER "outer"
#define SELFTEST_INNER "inner"
#define SELFTEST_SLEEP "sleep"
#define SELFTEST_SPIN "spin"
#define SELFTEST_DEEP "deep"
/* Functions: one to probe as a step, and the one that recurses. */
#define SELFTEST_STEP_FUNCTION "selftest_called"
#define SELFTEST_DEEP_FUNCTION "selftest_descend"

/* It sends these figures of its own, and the Vm lines of its /proc status, as the arena sizes of plans. */
#define SELFTEST_SPIN_CPU "spin CPU time"
#define SELFTEST_SPIN_INSIDE "spin, timed from inside"
#define SELFTEST_SPIN_OUTSIDE "spin, timed from outside"

enum {
    SELFTEST_ROUNDS = 100,
    /* In each round of the heap step. */
    SELFTEST_MALLOC_BYTES = 100,
    SELFTEST_REALLOC_BYTES = 3000,
    SELFTEST_CALLOC_BYTES = 56,
    SELFTEST_ALIGNED_BYTES = 512,
    SELFTEST_INNER_PER_OUTER = 2,
    SELFTEST_SLEEPS = 10,
    SELFTEST_SLEEP_MS = 20,
    SELFTEST_SPIN_MS = 300,
    SELFTEST_DEPTH = 40,
    SELFTEST_TOUCHED_KIB = 16 << 10,
};

__attribute__((noreturn)) void selftest_workload_run(void);
