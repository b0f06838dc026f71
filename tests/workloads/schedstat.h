// The kernel's own account of the calling thread's time.
#pragma once
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "case.h"

static inline long long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline long long runnable_ns(void)
{
    char text[96] = "";
    long long on_cpu, runnable;
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    CHECK(read(fd, text, sizeof(text) - 1) > 0 && sscanf(text, "%lld %lld", &on_cpu, &runnable) == 2);
    close(fd);
    return runnable;
}

static inline __attribute__((always_inline)) void spin_ms(int milliseconds)
{
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000LL;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 20000; i++) {
        }
}
