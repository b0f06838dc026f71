/*
 * Which allocator call a hit belongs to.
 *
 * A call's arguments are saved at its entry, and needed at its return. Meanwhile the allocator may call other
 * functions of its domain, and those are part of the first call. Nearly always a thread is in one call of a
 * domain at most, so the thread's own storage holds that one, and a hit a little deeper on the stack is
 * inside it.
 *
 * But a call can be set aside. It may yield to another fiber, and be resumed on another thread; or a signal
 * handler may interrupt it. So there is also a table of open calls, which all threads share, by their stack
 * pointers:
 *
 * - A call that is probed at its return instructions goes into the table at once, as nothing would tell us
 *   that it had moved to another thread. That costs little beside its traps. One with a return probe cannot
 *   move, and goes in only when a hit is not plainly inside it.
 * - Such a hit is decided by unwinding its stack. It is inside a call if it meets that call's frame before
 *   the stack ends, and before the frame of a signal.
 * - Once a call has been set aside in a process, its threads' storage no longer tells the whole truth about
 *   that domain. From then on, a hit that is in no call of its thread's is unwound too.
 */
#pragma once

#include "probe.bpf.h"

/* These are global, so that the verifier checks each once. They act on the current thread. */
int heap_calls_is_nested(struct probe_scratch *scratch, __u32 slot, __u32 domain, __u32 site);
/* Puts the thread's own call into the table. */
int heap_calls_share(struct probe_scratch *scratch, __u32 slot, __u32 domain);
/* Moves the call that was entered at `sp` from the table to the thread. Returns whether there was one. */
int heap_calls_take(struct probe_scratch *scratch, __u32 slot, __u32 domain, __u64 sp);
/* For a catch at `sp`. Returns whether the exception seems to have passed through the thread's own call. */
int heap_calls_abandon(struct probe_scratch *scratch, __u32 slot, __u32 domain, __u64 sp);

static __always_inline struct domain_calls *calls_of(const struct hit *hit)
{
    return &hit->scratch->domains[domain_of(hit)];
}

static __always_inline bool has_set_calls_aside(const struct hit *hit)
{
    return hit->traced.process->has_set_calls_aside[domain_of(hit)];
}

/* Whether this hit is part of an allocation of its own domain. */
static __always_inline bool heap_is_in_call(const struct hit *hit)
{
    return (calls_of(hit)->alloc.sp | has_set_calls_aside(hit)) &&
           heap_calls_is_nested(hit->scratch, hit->traced.thread->slot, domain_of(hit), hit->site_index);
}

/* A call that was left by a jump has no frame any more. */
static __always_inline bool call_has_frame(const struct pending_call *call, const struct user_registers *regs)
{
    return call->flags & SITE_RETURN_PROBE ? bpf_get_current_task_btf()->utask->return_instances != 0
                                           : call_is_unfinished(regs, call->sp, call->return_address);
}

/* No allocator's own frames take more of a stack than this. */
enum {
    DEEPEST_CALL = 64 << 10
};
