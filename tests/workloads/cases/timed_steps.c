// Steps of each sort with known allocations. For the timed ones it prints "KIND WALL CPU RUNNABLE AROUND", in
// ns. The first three are read inside the step and the last outside it, so the step's true length lies
// between.
#include "family.h"
#include "heapstep.h"
#include "schedstat.h"
#include <sched.h>
#include <stdatomic.h>

enum {
    ROUNDS = 3
};
static int unit_ms;
static atomic_bool rival_may_stop;
static long long wall, cpu, runnable;

// The wall clock is innermost, so whatever it has seen, the others have too.
#define TIMED_INSIDE(work)                                                                                   \
    do {                                                                                                     \
        runnable = -runnable_ns();                                                                           \
        cpu = -clock_ns(CLOCK_THREAD_CPUTIME_ID);                                                            \
        wall = -clock_ns(CLOCK_MONOTONIC);                                                                   \
        work;                                                                                                \
        wall += clock_ns(CLOCK_MONOTONIC);                                                                   \
        cpu += clock_ns(CLOCK_THREAD_CPUTIME_ID);                                                            \
        runnable += runnable_ns();                                                                           \
    } while (0)

static void time_around(const char *kind, void (*step)(void))
{
    long long began = clock_ns(CLOCK_MONOTONIC);
    step();
    long long around = clock_ns(CLOCK_MONOTONIC) - began;
    printf("%s %lld %lld %lld %lld\n", kind, wall, cpu, runnable, around);
}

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
    TIMED_INSIDE(spin_ms(unit_ms));
}

static void sleep_step(void)
{
    HEAPSTEP_STEP_BEGIN("sleep");
    allocate(7, 50, 0);
    TIMED_INSIDE(usleep(unit_ms * 1000));
    HEAPSTEP_STEP_END();
}

static void marked_steps(void)
{
    HEAPSTEP_STEP_BEGIN("outer");
    allocate(2, 1000, 2);
    time_around("sleep", sleep_step);
    HEAPSTEP_STEP_END();
}

static void *rival(void *unused)
{
    while (!rival_may_stop) {
    }
    return unused;
}

static void contended_step(void)
{
    HEAPSTEP_STEP_BEGIN("contended");
    TIMED_INSIDE(spin_ms(ROUNDS * unit_ms));
    HEAPSTEP_STEP_END();
}

static void contend(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t thread = start_thread(rival, NULL);
    time_around("contended", contended_step);
    rival_may_stop = 1;
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    static char output[4096];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    unit_ms = atoi(argv[1]);
    case_begin();
    REPEAT(ROUNDS)
    {
        HEAPSTEP_PLAN("encoder", "128x4", 65536);
        time_around("function_step", function_step);
        marked_steps();
        HEAPSTEP_USDT0(shop, order_start);
        allocate(4, 25, 3);
        HEAPSTEP_USDT0(shop, order_done);
    }
    contend();
    return case_end();
}
