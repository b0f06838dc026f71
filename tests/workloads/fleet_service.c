/*
 * A service for the agent. It does the job on each line of its input, as a step of the job's name, and prints
 * "done" with the CPU and wall nanoseconds that it took. With an argument, it instead idles along for
 * that many milliseconds, serving ten small requests a second.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "heapstep.h"

#define JOB __attribute__((noipa)) static void

static void *volatile kept;

static long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

JOB burn(long microseconds)
{
    long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + microseconds * 1000;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

JOB nap(long milliseconds)
{
    usleep(milliseconds * 1000);
    kept = NULL;
}

/* Until the next line of input, which must hold a number. */
JOB attend(long unused)
{
    if (scanf("%ld", &unused) != 1)
        exit(1);
    kept = NULL;
}

JOB touch(long pages)
{
    long page = getpagesize();
    char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap(memory, pages * page);
}

/* Allocates blocks of 64 KiB, and frees every other one. */
JOB hoard(long blocks)
{
    for (long i = 0; i < blocks; i++) {
        kept = malloc(65536);
        if (i % 2)
            free(kept);
    }
}

JOB many_kinds(long count)
{
    for (long i = 0; i < count; i++) {
        char kind[32];
        snprintf(kind, sizeof(kind), "k\"\\\n\xff%ld", i);
        HEAPSTEP_STEP_BEGIN(kind);
        HEAPSTEP_STEP_END();
    }
}

JOB descend(long depth)
{
    if (depth)
        descend(depth - 1);
    touch(1);
    kept = NULL;
}

/* The next three make one kind of probe fire far too often for any usual budget. */
JOB churn(long blocks)
{
    for (long i = 0; i < blocks; i++)
        free(kept = malloc(16));
}

JOB tick(void)
{
    kept = &kept;
}

JOB ticks(long count)
{
    for (long i = 0; i < count; i++)
        tick();
}

JOB fidget(long naps)
{
    for (long i = 0; i < naps; i++)
        usleep(1);
}

/* With -DMISLEADING, gcc inlines one call of the first, and gives the other two one address. */
#ifdef MISLEADING
static inline __attribute__((always_inline)) void half_inlined(long size)
{
    kept = malloc(size);
}

static __attribute__((noinline)) void twin_a(long size)
{
    kept = calloc(size, 3);
}

static __attribute__((noinline)) void twin_b(long size)
{
    kept = calloc(size, 3);
}
#else
JOB half_inlined(long size)
{
    kept = malloc(size);
}

JOB twin_a(long size)
{
    kept = calloc(size, 3);
}

JOB twin_b(long size)
{
    kept = calloc(size, 5);
}
#endif

JOB mislead(long size)
{
    void (*volatile by_pointer)(long) = half_inlined;
    by_pointer(size);
    half_inlined(size);
    twin_a(size);
    twin_b(size);
}

JOB become_cat(long unused)
{
    execl("/bin/cat", "cat", NULL);
}

static void serve(long milliseconds)
{
    long end = read_clock(CLOCK_MONOTONIC) + milliseconds * 1000000;
    while (read_clock(CLOCK_MONOTONIC) < end) {
        HEAPSTEP_STEP_BEGIN("request");
        burn(100);
        touch(4);
        free(kept = malloc(20000));
        HEAPSTEP_STEP_END();
        nap(100);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long amount);
    } jobs[] = {{"burn", burn},        {"nap", nap},         {"touch", touch},     {"hoard", hoard},
                {"kinds", many_kinds}, {"descend", descend}, {"exec", become_cat}, {"attend", attend},
                {"churn", churn},      {"ticks", ticks},     {"fidget", fidget},   {"mislead", mislead}};
    if (argc > 1) {
        serve(atol(argv[1]));
        return 0;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    char name[16];
    for (long amount; scanf("%15s %ld", name, &amount) == 2;) {
        long cpu = read_clock(CLOCK_THREAD_CPUTIME_ID), wall = read_clock(CLOCK_MONOTONIC);
        HEAPSTEP_STEP_BEGIN(name);
        for (size_t i = 0; i < sizeof(jobs) / sizeof(jobs[0]); i++)
            if (strcmp(name, jobs[i].name) == 0)
                jobs[i].run(amount);
        HEAPSTEP_STEP_END();
        printf("done %ld %ld\n", read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu,
               read_clock(CLOCK_MONOTONIC) - wall);
    }
    return 0;
}
