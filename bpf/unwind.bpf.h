/* The interface of the unwinder, which is in unwind.bpf.c. */
#pragma once

#include "shared.bpf.h"

/* Aligned, so that a window never crosses into a page that is not there. */
enum {
    WINDOW_SIZE = 2048,
    INTERPRETER_ROOM = WINDOW_SIZE - 8 * INTERPRETED_MAX_DEPTH,
    SENT_STACKS_BITS = 18
};

enum walk_status {
    WALK_GOING,
    WALK_WHOLE,
    WALK_SHORT,
    WALK_NEEDS_COPY
};

/* Scratch space for one unwind. It is far larger than a BPF stack. */
struct walk {
    __u64 ip, sp, fp, link;
    __u64 end; /* of the stack, as far as rules lead on it, once unwind_current() has run */
    __u64 layout, layout_key, trampoline, hash, window_start, window_size;
    struct unwind_rule rule;
    __u8 status, is_interrupted, knows_fp, came_on_trust;
    /* Whether to go on by frame pointers and to other stacks. Only a stack that is sent can be checked. */
    __u8 is_for_sending, padding[3];
    union {
        __u64 window[WINDOW_SIZE / 8];
        struct {
            __u64 interpreted[INTERPRETED_MAX_DEPTH];
            __u64 interpreter_room[INTERPRETER_ROOM / 8];
        };
    };
    struct stack_record stack;
};

enum walk_start {
    WALK_FROM_HERE,   /* the thread is somewhere in the innermost frame */
    WALK_FROM_RETURN, /* it has just returned to the innermost frame */
    WALK_FROM_CALLER, /* it is about to return to the innermost frame */
};

/* Unwinds the current thread, sends the stack if it is new, and leaves its reference in walk->stack. */
int unwind_current(struct walk *walk, __u32 start, __u32 tid, __u32 slot);

/* The same for the thread that holds an interpreter's lock, but without native frames. Returns its id, or 0.
 */
__u32 unwind_lock_holder(struct walk *walk, __u64 lock, __u32 tid, __u32 slot);

static __always_inline __u64 stack_of_current(const struct traced *traced, struct walk *walk,
                                              enum walk_start start)
{
    unwind_current(walk, start, traced->thread->tid, traced->thread->slot);
    return walk->stack.reference;
}

/* For programs that cannot be preempted. One can still interrupt another, so each has its own. */
enum walk_owner {
    WALK_OF_SCHED,
    WALK_OF_SAMPLER,
    WALK_OF_FAULTS,
    WALK_OWNER_COUNT
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, WALK_OWNER_COUNT);
    __type(key, __u32);
    __type(value, struct walk);
} cpu_walks __weak SEC(".maps");

static __always_inline __u64 stack_on_this_cpu(const struct traced *traced, enum walk_owner owner)
{
    struct walk *walk = array_at(&cpu_walks, owner);
    return walk ? stack_of_current(traced, walk, WALK_FROM_HERE) : 0;
}

/* Of the stack that stack_on_this_cpu() took last. */
static __always_inline __u64 stack_end_on_this_cpu(enum walk_owner owner)
{
    const struct walk *walk = array_at(&cpu_walks, owner);
    return walk ? walk->end : 0;
}

/* The page where the kernel steps probed instructions. Return probes return to its start. */
static __always_inline __u64 trampoline_page(struct task_struct *task)
{
    struct xol_area *area = task->mm->uprobes_state.xol_area;
    return area ? area->vaddr : 0;
}

SHARED_ARRAY(code_mappings, struct code_mapping, MAX_CODE_MAPPINGS);

/* The references of the stacks and the code already sent. One that is pushed out is just sent again. */
SHARED_ARRAY(sent_stacks, __u64, 1 << SENT_STACKS_BITS);

static __always_inline __u64 *sent_entry(__u64 reference)
{
    return array_at(&sent_stacks, reference % (1 << SENT_STACKS_BITS));
}

static __always_inline __u64 mix(__u64 value)
{
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

/* Where the process's code mappings are listed, or 0 if that list is still of the program before an exec. */
static __always_inline __u64 layout_of(const struct process_state *process)
{
    __u64 layout = process->inherited.layout;
    const struct code_mapping *header = array_at(&code_mappings, ((__u32)layout >> LAYOUT_COUNT_BITS) - 1);
    return header && header->start == process->inherited.image ? layout : 0;
}

static __always_inline void walk_rewind(struct walk *walk, const struct user_registers *regs,
                                        enum walk_start start)
{
    walk->ip = start == WALK_FROM_CALLER ? return_address_at_entry(regs) : REGS_IP(regs);
    walk->sp = regs->sp + (start == WALK_FROM_CALLER ? CALL_PUSHES : 0);
    walk->fp = REGS_FP(regs);
    walk->link = REGS_LINK(regs);
    walk->is_interrupted = start == WALK_FROM_HERE;
    walk->knows_fp = true;
    walk->came_on_trust = false;
    walk->stack.depth = 0;
}

static __always_inline void walk_begin(struct walk *walk, struct task_struct *task, __u64 layout,
                                       enum walk_start start)
{
    walk_rewind(walk, task_registers(task), start);
    walk->layout = layout;
    walk->layout_key = mix(layout);
    walk->trampoline = trampoline_page(task);
    walk->window_size = 0;
    walk->is_for_sending = false;
    walk->status = WALK_GOING;
}

/* Goes up one frame, and returns the walk's status. */
int unwind_step(struct walk *walk);
/* For the rules of abi/go_stacks.h. */
int unwind_leave_go_stack(struct walk *walk);
