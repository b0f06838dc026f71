/* Tells on which stack a step's probe was hit, so that user space can tell its fiber. */
#pragma once

#include "probe.bpf.h"

#include "abi/step_reports.h"

/*
 * glibc and musl keep a thread's control block just above its stack. A child that such a thread has forked is
 * a leader, but goes on running there.
 */
static __always_inline __u64 own_stack_top(struct task_struct *task, __u64 sp)
{
    const __u32 forked_without_exec = 0x40; /* PF_FORKNOEXEC */
    __u64 main_top = task->mm->start_stack, thread_top = THREAD_POINTER(task);
    bool is_on_thread_stack = task->flags & forked_without_exec && main_top - sp >= MAIN_STACK_GAP &&
                              thread_top - sp < THREAD_STACK_REACH;
    return task->pid != task->tgid || is_on_thread_stack ? thread_top : main_top;
}

static __always_inline bool is_on_own_stack(struct task_struct *task, __u64 top, __u64 sp)
{
    return top - sp < (top == task->mm->start_stack ? MAIN_STACK_GAP : THREAD_STACK_REACH);
}

/*
 * Starts from the walk's ip, sp and fp. Leaves the stack's end, as abi/records.h defines it, in walk->sp, and
 * its last address in walk->ip.
 */
int step_stack_find_end(struct walk *walk, __u32 slot);
