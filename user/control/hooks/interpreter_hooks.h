/*
 * Keeps the hooks in a process's interpreter as its settings want them; abi/hook_interpreter.h tells what
 * they are. They need a thread that is at a safe place in the interpreter. The probes that find one are on
 * very busy functions, so they are in only while a thread is awaited. This goes on beside the moves of
 * hooking.h.
 */
#pragma once

#include "control/hooks/installing.h"

/* A feature is the bit of a probe group: GROUP_HEAP's for the small objects, or that of a step. */
struct interpreter_hooks {
    uint64_t given;   /* the features that an errand has put in, and that have been wanted ever since */
    uint64_t refused; /* until the next exec */
    uint64_t described_code, object_interval, step_groups; /* as the stub has them */
    struct hook_slowed slowed;
    uint64_t retry_at;
    unsigned tries;
    uint64_t
        guarded_until; /* its probes may have had a guard against moved code, which outlasts them; or 0 */
};

/* Call it at each turn. `offering_tid` is a thread that is offering itself at a safe place, or 0. */
void interpreter_hooks_update(struct interpreter_hooks *hooks, struct installation *installation,
                              struct process *process, pid_t offering_tid);
/* Lets the stub know the interpreter's frames. It must come before the stub is taught any rule of its code.
 */
void interpreter_hooks_describe(struct interpreter_hooks *hooks, const struct stub *stub,
                                const struct process *process);
/* The stub is no longer ours, or the program has changed. */
void interpreter_hooks_forget(struct interpreter_hooks *hooks, struct process *process);
void interpreter_hooks_inherit(struct interpreter_hooks *hooks, struct process *child,
                               const struct interpreter_hooks *parents, bool is_born_hooked);
/* Says so if a feature is still waiting for a thread as tracing ends. */
void interpreter_hooks_finish(const struct interpreter_hooks *hooks, const struct process *process);
