/* Starts a command as its caller would have: the same signal mask, dispositions and limits. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct launch {
    pid_t pid;
    int channel; /* the child waits for a byte here, and answers with an errno if it cannot run */
    const char *name;
};

/*
 * Forks a child that waits before it execs. `user` NULL is whoever called sudo. `settings` is a
 * NULL-terminated list of NAME=VALUE for its environment.
 */
int launch_prepare(struct launch *launch, char *const *argv, const char *user, char *const *settings);
void launch_let_go(const struct launch *launch);
/* Once the child has ended without an exec: -ENOENT if the command was not found, else -ENOEXEC. */
int launch_explain_failure(const struct launch *launch);
/* A child that was never let go exits. */
void launch_deinit(struct launch *launch);
