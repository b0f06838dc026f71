/*
 * Loans: how heapstep gets a thread of a process to map the hooks, without disturbing a system call.
 *
 * User space asks for a loan. The next thread to hit an allocator probe offers itself: it sends a record, and
 * parks there as a held thread does. heapstep takes the offer and interrupts the thread with ptrace, which
 * stops it just as it leaves the probe. A thread whose offer is not taken in time withdraws it, and goes on.
 */
#pragma once

#include "abi/types.h"

/* Once it is offered, the thread's id is in the upper half. */
enum loan_progress {
    LOAN_NONE,
    LOAN_WANTED,
    LOAN_OFFERED,
    LOAN_OFFERED_IN_INTERPRETER,
    LOAN_TAKEN
};

static inline __u64 loan_word(enum loan_progress progress, __u32 tid)
{
    return (__u64)tid << 32 | progress;
}

struct loan_state {
    __u64 progress;
    /*
     * While a process's leader is traced, a signal that the process ignores can interrupt another thread's
     * system call. So the leader of several threads offers itself only from this time on.
     */
    __u64 leader_from;
    __u64 offer_ns;     /* how long an offer stands, unless the process is held */
    __u32 borrowed_tid; /* whose pauses are heapstep's doing, until it is back */
    /* An interpreter's errand takes a thread at a probe of GROUP_INTERPRETER, whether or not LOAN_WANTED. */
    __u32 is_wanted_by_interpreter;
};

/* The flags of a RECORD_LOAN. */
enum {
    LOAN_IN_INTERPRETER = 1
};

/* How much longer an offer stands once it is taken. */
#define LOAN_TAKEN_NS 2000000000ULL
