/* Has a borrowed thread map what a blueprint needs. It then waits, for a limited time, until the loan ends.
 */
#pragma once

#include "control/hooks/blueprint.h"

struct loan {
    const struct process *process;
    const struct stub *stub;
    uint64_t mailbox, number; /* 0 unless a thread is waiting */
};

/* Fails unless the thread's sandbox allows all that it would be asked to do. */
int loan_check(const struct process *process, pid_t tid, const struct stub *stub,
               const struct blueprint *blueprint);
/* The thread must be offering itself. -EAGAIN if another try may work. End the loan either way. */
int loan_begin(struct loan *loan, const struct process *process, pid_t tid, const struct stub *stub,
               const struct blueprint *blueprint);
/* Ends it, and has the thread run the stub's errand on its way back. Fails unless it is known to have. */
int loan_end_with_errand(struct loan *loan);
void loan_end(struct loan *loan);
