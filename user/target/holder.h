/*
 * Holds a command's threads with ptrace whenever its probes must catch up. A thread of ours is the
 * tracer: signals pass through it promptly, and when it ends, or we die, the kernel lets everything go.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum hold_reason {
    HOLD_CATCH_UP, /* a new process, an exec, or holder_interrupt() */
    HOLD_SIGURG,   /* ours, or the program's own */
    HOLD_EXIT,     /* a leader is exiting, and still has its memory */
};

struct hold {
    pid_t tid;
    enum hold_reason reason;
    uint64_t since;
};

struct holder;

/* Seizes a child of ours, and in time its descendants. SIGCHLD stays blocked in the calling thread. */
struct holder *holder_create(pid_t pid);
/* Returns whether it has reaped the command, and then sets its wait status. */
bool holder_destroy(struct holder *holder, int *status);

/* Readable when a thread is held. */
int holder_fd(const struct holder *holder);
bool holder_next(struct holder *holder, struct hold *hold);
void holder_resume(struct holder *holder, pid_t tid, int signal);
void holder_interrupt(struct holder *holder, pid_t tid);
/* From now on HOLD_EXIT is for every thread. */
void holder_watch_all_exits(struct holder *holder);

/* When the command itself last received the signal; 0 if never. */
uint64_t holder_signal_time(struct holder *holder, int signal);
/* Whether a job-control signal has stopped the command. */
bool holder_is_command_stopped(struct holder *holder);
