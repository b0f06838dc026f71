#include "selftest/workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "preload/heapstep.h"

#ifdef __clang__
#define KEPT_AS_WRITTEN __attribute__((noinline, disable_tail_calls))
#else
#define KEPT_AS_WRITTEN __attribute__((noipa, optimize("omit-frame-pointer")))
#endif

/* Stores to it keep the compiler from dropping an allocation. */
static void *volatile escape;

static void require(int condition)
{
    if (!condition)
        _exit(1);
}

static void send_figure(const char *name, uint64_t figure)
{
    HEAPSTEP_PLAN(name, "", figure);
}

static void use_heap(void)
{
    HEAPSTEP_STEP_BEGIN(SELFTEST_HEAP);
    for (int round = 0; round < SELFTEST_ROUNDS; round++) {
        void *aligned = NULL;
        escape = malloc(SELFTEST_MALLOC_BYTES);
        escape = realloc(escape, SELFTEST_REALLOC_BYTES);
        free(escape);
        require(posix_memalign(&aligned, 256, SELFTEST_ALIGNED_BYTES) == 0);
        escape = aligned;
        free(escape);
        escape = calloc(2, SELFTEST_CALLOC_BYTES / 2);
    }
    HEAPSTEP_STEP_END();
}

KEPT_AS_WRITTEN static void selftest_called(void)
{
    getppid();
    escape = NULL;
}

static void nest_steps(void)
{
    for (int round = 0; round < SELFTEST_ROUNDS; round++) {
        HEAPSTEP_STEP_BEGIN(SELFTEST_OUTER);
        for (int inner = 0; inner < SELFTEST_INNER_PER_OUTER; inner++) {
            HEAPSTEP_STEP_BEGIN(SELFTEST_INNER);
            escape = malloc(1);
            HEAPSTEP_STEP_END();
        }
        HEAPSTEP_STEP_END();
        selftest_called();
    }
}

static void sleep_in_step(void)
{
    HEAPSTEP_STEP_BEGIN(SELFTEST_SLEEP);
    for (int i = 0; i < SELFTEST_SLEEPS; i++)
        for (struct timespec left = {0, SELFTEST_SLEEP_MS * NS_PER_MS}; nanosleep(&left, &left) != 0;)
            continue;
    HEAPSTEP_STEP_END();
}

static void *compete(void *is_over)
{
    while (!atomic_load((atomic_bool *)is_over))
        continue;
    return NULL;
}

/* A rival on the same CPU makes sure that the step spends time runnable. */
static void spin_in_step(void)
{
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    require(sched_setaffinity(0, sizeof(one_cpu), &one_cpu) == 0);
    atomic_bool is_over = 0;
    pthread_t rival;
    require(pthread_create(&rival, NULL, compete, &is_over) == 0);

    uint64_t before = clock_now_ns();
    HEAPSTEP_STEP_BEGIN(SELFTEST_SPIN);
    uint64_t begin = clock_now_ns(), cpu_begin = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), cpu;
    do {
        for (int i = 0; i < 100000; i++)
            escape = NULL;
        cpu = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_begin;
    } while (cpu < SELFTEST_SPIN_MS * NS_PER_MS);
    uint64_t end = clock_now_ns();
    HEAPSTEP_STEP_END();
    send_figure(SELFTEST_SPIN_OUTSIDE, clock_now_ns() - before);
    send_figure(SELFTEST_SPIN_INSIDE, end - begin);
    send_figure(SELFTEST_SPIN_CPU, cpu);

    atomic_store(&is_over, 1);
    pthread_join(rival, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): the stack is what is being tested. */
KEPT_AS_WRITTEN static void selftest_descend(int levels)
{
    if (levels)
        selftest_descend(levels - 1);
    else
        escape = malloc(1);
    escape = NULL;
}

static const char *const status_fields[] = {"VmPeak", "VmSize", "VmRSS", "VmHWM", "VmExe", "VmLib",
                                            "VmData", "VmLck",  "VmStk", "VmPTE", NULL};

/* Allocates nothing after reading, so the figures still hold at the exit. */
static void grow_and_send_memory(void)
{
    size_t size = (size_t)SELFTEST_TOUCHED_KIB << 10;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED);
    escape = memset(pages, 1, size);
    char status[8192] = {0};
    require(read(open("/proc/self/status", O_RDONLY | O_CLOEXEC), status, sizeof(status) - 1) > 0);
    for (const char *const *field = status_fields; *field; field++) {
        const char *line = strstr(status, *field);
        require(line != NULL);
        send_figure(*field, strtoull(line + strlen(*field) + 1, NULL, 10));
    }
}

void selftest_workload_run(void)
{
    use_heap();
    nest_steps();
    sleep_in_step();
    spin_in_step();
    HEAPSTEP_STEP_BEGIN(SELFTEST_DEEP);
    selftest_descend(SELFTEST_DEPTH);
    HEAPSTEP_STEP_END();
    grow_and_send_memory();
    _exit(0);
}
