// Helpers for cases that span threads and processes.
#pragma once
#include "case.h"
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>

#define REPEAT(n) for (int repeat_ = 0; repeat_ < (n); repeat_++)
// Defines a function that allocates one block of this size.
#define MALLOC_SITE(name, size)                                                                              \
    SITE void *name(void)                                                                                    \
    {                                                                                                        \
        return keep(malloc(size));                                                                           \
    }

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void await_child(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

// Allocates until input comes or ends, so that a test can see in the trace when the probes have reached us.
static inline void beacon_until_line(void *(*beacon)(void))
{
    struct pollfd input = {.fd = 0, .events = POLLIN};
    char line;
    do
        free(beacon());
    while (poll(&input, 1, 20) <= 0);
    CHECK(read(0, &line, 1) >= 0);
}
