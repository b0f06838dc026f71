/* The one wait of the preload library. The stub of the hooks shares samples.c, and can make no system call.
 */
#pragma once

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "inprocess/samples.h"

enum {
    WAIT_STEP_NS = 50000,
    WAIT_STEPS = 20000,
};

/* Another thread's realloc gave this address up, and is about to report that. Its report must come first. */
static inline void wait_for_release(uintptr_t block)
{
    const struct timespec step = {.tv_nsec = WAIT_STEP_NS};
    /* Not through libc's nanosleep, where a thread can be cancelled. */
    for (int i = 0; i < WAIT_STEPS && samples_is_held(block); i++)
        syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &step, NULL);
}
