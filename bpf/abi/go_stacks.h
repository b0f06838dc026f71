/*
 * How an x86-64 unwinder gets from one of a Go thread's stacks to another.
 *
 * A goroutine has a stack of its own, which moves when it grows. The runtime's own work, and all C code, runs
 * on the thread's *system stack*. Each way of getting there leaves a different trail:
 *
 * - A call to C keeps the goroutine, and how much of its stack was in use, in its frame on the system stack.
 *   That stays right even if C calls back into Go and the goroutine's stack moves. It is UNWIND_GO_CALL_TO_C.
 * - systemstack() and morestack() keep the registers in the goroutine that the thread is running, which is
 *   found through the thread's own structures. That is UNWIND_GO_SYSTEM_STACK.
 * - A call back from C leaves the frame pointer at its frame on the system stack, which never moves. That is
 *   an ordinary UNWIND_FROM_FP, with the flag UNWIND_SWITCHES_STACK.
 *
 * BPF and user space share this code. Whoever includes it first defines go_read_word(memory, address), which
 * gives 0 for what it cannot read.
 */
#pragma once

#include "abi/unwind.h"

/* These fields have stayed where they are, since cgo and debuggers know them too. */
enum {
    GO_G_STACK_LOW = 0,
    GO_G_STACK_HIGH = 8,
    GO_G_THREAD = 48,
    GO_G_SAVED_SP = 56,
    GO_G_SAVED_IP = 64,
    GO_THREAD_SYSTEM_G = 0,
    GO_REGISTER_G = 14 /* holds the running goroutine, or the system stack's stand-in for one, in Go code */
};

struct go_caller {
    __u64 ip, sp;      /* 0 if it was not found */
    __u64 has_no_task; /* the thread runs no goroutine, so its stack ends here */
};

static inline __attribute__((always_inline)) struct go_caller go_caller_at(const void *memory, __u64 cfa)
{
    return (struct go_caller){go_read_word(memory, cfa - 8), cfa};
}

static inline __attribute__((always_inline)) struct go_caller
go_leave_call_to_c(const void *memory, struct unwind_rule rule, __u64 sp)
{
    __u64 used = go_read_word(memory, sp + (__u64)rule.saved_offset);
    __u64 g = go_read_word(memory, sp + (__u64)rule.saved_offset + 8);
    /* Without a goroutine the call was made on the system stack, and the word is the stack pointer itself. */
    return go_caller_at(memory, (g ? go_read_word(memory, g + GO_G_STACK_HIGH) - used : used) +
                                    (__u64)rule.cfa_offset);
}

/* The runtime's structure for the thread, if `g` is one of that thread whose system stack holds `sp`; or 0.
 */
static inline __attribute__((always_inline)) __u64 go_thread_of(const void *memory, __u64 g, __u64 sp)
{
    __u64 thread = go_read_word(memory, g + GO_G_THREAD);
    __u64 system = go_read_word(memory, thread + GO_THREAD_SYSTEM_G);
    return go_read_word(memory, system + GO_G_THREAD) == thread &&
                   go_read_word(memory, system + GO_G_STACK_LOW) <= sp &&
                   go_read_word(memory, system + GO_G_STACK_HIGH) > sp
               ? thread
               : 0;
}

/* `thread` and `fp` are 0 if they are not known. */
static inline __attribute__((always_inline)) struct go_caller
go_leave_system_stack(const void *memory, struct unwind_rule rule, __u64 thread, __u64 fp)
{
    /* Since Go 1.21 systemstack() has a frame. The pointer to it goes stale only if the stack shrinks. */
    if (!thread)
        return fp && rule.cfa_offset == 16 ? go_caller_at(memory, fp + 16) : (struct go_caller){0};
    __u64 g = go_read_word(memory, thread + (__u64)rule.saved_offset);
    if (!g)
        return (struct go_caller){.has_no_task = 1};
    __u64 sp = go_read_word(memory, g + GO_G_SAVED_SP);
    if (rule.cfa_offset)
        return go_caller_at(memory, sp + (__u64)rule.cfa_offset);
    return (struct go_caller){go_read_word(memory, g + GO_G_SAVED_IP), sp};
}
