/*
 * A thread that hands a byte to a partner and back as fast as it can, and now and then waits for long. Every
 * wait is a read() at the same instruction with the same stack pointer, so only the callers differ. Each line
 * of input is a job, after which it prints "done" with its voluntary switches and its wall nanoseconds.
 *
 *   chat N     N quick exchanges.
 *   stall N    The same. Then it prints "stalling", and waits in the step "stall" for a byte of input.
 *   nap N      Sleeps for N ms.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "heapstep.h"

#define FRAME __attribute__((noipa)) static

static int to_partner[2], from_partner[2];
static volatile int after_call;

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long voluntary_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

FRAME char receive(int fd)
{
    char byte;
    if (read(fd, &byte, 1) != 1)
        exit(0);
    return byte;
}

FRAME void chatting(int fd)
{
    after_call = receive(fd);
}

FRAME void stalled(int fd)
{
    after_call = receive(fd) + 1;
}

FRAME void napping(long milliseconds)
{
    after_call = usleep(milliseconds * 1000);
}

FRAME void exchange(long count, int then_stalls)
{
    for (long i = 0; i < count; i++) {
        after_call = write(to_partner[1], "", 1);
        chatting(from_partner[0]);
    }
    if (then_stalls) {
        puts("stalling");
        HEAPSTEP_STEP_BEGIN("stall");
        stalled(STDIN_FILENO);
        HEAPSTEP_STEP_END();
    }
    after_call = 0;
}

static void *answer(void *unused)
{
    for (;;) {
        receive(to_partner[0]);
        after_call = write(from_partner[1], "", 1);
    }
}

int main(void)
{
    pthread_t partner;
    if (pipe(to_partner) || pipe(from_partner) || pthread_create(&partner, NULL, answer, NULL))
        return 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    char job[16];
    for (long amount; scanf("%15s %ld", job, &amount) == 2;) {
        long switches = voluntary_switches(), began = now();
        if (strcmp(job, "nap") == 0)
            napping(amount);
        else
            exchange(amount, strcmp(job, "stall") == 0);
        printf("done %ld %ld\n", voluntary_switches() - switches, now() - began);
    }
    return 0;
}
