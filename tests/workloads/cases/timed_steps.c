// Steps of each sort with known allocations. Prints "KIND WALL_NS CPU_NS RUNNABLE_NS" for each, as the kernel
// tells.
#include "family.h"
#include "heapstep.h"
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum {
    ROUNDS = 3,
    MS = 1000000
};
static long unit;
static atomic_bool rival_may_stop;

static long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

// The second figure of schedstat. Reading it through stdio would allocate.
static long run_delay(void)
{
    char text[96] = "", *second;
    int file = open("/proc/thread-self/schedstat", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0);
    close(file);
    strtol(text, &second, 10);
    return strtol(second, NULL, 10);
}

static void compute(long duration)
{
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + duration; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        REPEAT(20000) NO_TAIL();
}

// The clocks are read inside the step, so that a wait just outside it is in neither figure.
#define TIMED(kind, work)                                                                                    \
    do {                                                                                                     \
        long wall = now(CLOCK_MONOTONIC), cpu = now(CLOCK_THREAD_CPUTIME_ID), delay = run_delay();           \
        work;                                                                                                \
        cpu = now(CLOCK_THREAD_CPUTIME_ID) - cpu;                                                            \
        delay = run_delay() - delay;                                                                         \
        printf("%s %ld %ld %ld\n", kind, now(CLOCK_MONOTONIC) - wall, cpu, delay);                           \
    } while (0)

static void allocate(int count, size_t size, int kept)
{
    for (int i = 0; i < count; i++) {
        void *block = keep(malloc(size));
        if (i >= kept)
            free(block);
    }
}

SITE void function_step(void)
{
    allocate(5, 300, 1);
    TIMED("function_step", compute(unit));
}

static void marked_steps(void)
{
    HEAPSTEP_STEP_BEGIN("outer");
    allocate(2, 1000, 2);
    HEAPSTEP_STEP_BEGIN("sleep");
    allocate(7, 50, 0);
    TIMED("sleep", usleep(unit / 1000));
    HEAPSTEP_STEP_END();
    HEAPSTEP_STEP_END();
}

static void *rival(void *unused)
{
    while (!rival_may_stop) {
    }
    return unused;
}

static void contended_steps(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t thread = start_thread(rival, NULL);
    HEAPSTEP_STEP_BEGIN("contended");
    TIMED("contended", compute(ROUNDS * unit));
    HEAPSTEP_STEP_END();
    rival_may_stop = 1;
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    static char output[4096];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    printf("%s %ld %ld\n", "warm-up", now(CLOCK_MONOTONIC), 0L);
    unit = atol(argv[1]) * MS;
    case_begin();
    REPEAT(ROUNDS)
    {
        HEAPSTEP_PLAN("encoder", "128x4", 65536);
        function_step();
        marked_steps();
        HEAPSTEP_USDT0(shop, order_start);
        allocate(4, 25, 3);
        HEAPSTEP_USDT0(shop, order_done);
    }
    contended_steps();
    return case_end();
}
