/* Tells beforehand whether a thread of another process may make some system calls. It is not disturbed. */
#pragma once

#include "kernel/kernel.h"

/* A filter sees all six argument registers, even those that the call does not use. */
struct planned_call {
    long number;
    const char *name;
    uint64_t arguments[6];
    uint64_t ip;      /* of the instruction after the one that makes the call */
    unsigned unknown; /* bit N for an argument whose value cannot be told beforehand, and bit 6 for the ip */
};

/*
 * Returns 0 only if the thread could certainly make each of these native calls, and read the time-stamp
 * counter. Otherwise it fails with -EPERM and a clause such as "its seccomp filter forbids mmap", with -ESRCH
 * if the thread has gone, or with the errno of a fault of our own.
 *
 * The answer is for this moment. A running thread can add a filter, and even a stopped one can be given one
 * by another thread of its process.
 */
int sandbox_check_calls(const struct kernel *kernel, pid_t tid, const struct planned_call *calls,
                        size_t count);
