/* Sends a thread that has offered itself into the bootstrap. abi/loans.h explains the offer. */
#pragma once

#include "abi/loans.h"
#include "control/hooks/stub_file.h"

/* The registers that bootstrap.S starts with. */
struct diversion {
    uint64_t ip, mailbox, loan_number, pauses;
    struct hook_system_call first_call;
    enum loan_progress offer; /* the kind that the thread must be making */
};

/*
 * The thread is traced for some microseconds, by a process of its own that no job control reaches and that a
 * timer kills. One write of its registers is all that changes it, so it is safe to die at any point.
 * -EAGAIN if the offer has lapsed, and the thread has gone on as it was.
 */
int diversion_start(const struct stub *stub, struct loan_state *loan, pid_t tid,
                    const struct diversion *diversion);
