/*
 * The threads that are asleep when their tracing begins. The scheduler's hooks never saw them leave their
 * CPUs, and will never see a deadlocked one at all, so a task iterator describes their waits instead.
 *
 * A sleeping thread's registers lie on its kernel stack, and its own stack stands still, so user space can
 * read both without stopping it. The thread may wake meanwhile, so the iterator runs again afterwards. If it
 * is still asleep then, and has not been switched since, it has not run, and the stack is true. If it has
 * run, the hooks have taken over.
 */
#pragma once

#include "abi/records.h"
#include "abi/registers.h"

/* A switch out has no use for the flags of a wake-up, so a sleeper's record has these in their place. */
enum sleeper_flags {
    SLEEPER_ALREADY_SENT = SCHED_BY_INTERRUPT, /* the hooks saw this wait begin */
    SLEEPER_NOT_DRAWN = SCHED_BY_TIMEOUT       /* they will not report its end, so it must not be shown */
};

/* The iterator writes one for each traced thread. Unless it is SCHED_BLOCKED, only its ids are set. */
struct sleeper {
    struct sched_record wait; /* a RECORD_SWITCH_OUT without its stack */
    __u64 switches, thread_pointer;
    __u64 registers[REGISTER_COUNT];
};
