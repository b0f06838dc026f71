/*
 * Walks from a step's probe to the end of its stack, and sends nothing.
 *
 * A program without fibers must not pay for a walk at every hit. A thread's own stack never moves, so what
 * was found for a place on it is kept, and such a program soon has all of its places in the cache. Any other
 * stack is walked each time, as its memory may have become part of another since.
 */
#include "step_stack.bpf.h"

enum {
    END_CACHE_BITS = 13,
    LARGEST_FRAME = 8 << 20,
    LARGEST_SIGNAL_FRAME = 16 << 10
};

/* Written without a lock: `check` mixes the key with the rest, so a torn entry is only a miss. */
struct cached_end {
    __u64 check, end, last_address;
};

SHARED_ARRAY(end_cache, struct cached_end, 1 << END_CACHE_BITS);

static __always_inline __u64 mix_in(__u64 hash, __u64 value)
{
    return mix(hash ^ value);
}

/* A signal's frame, or a fiber's first, may lead on to another stack. This one has then been seen whole. */
static long climb(__u32 round, struct walk **argument)
{
    struct walk *walk = *argument;
    __u64 sp = walk->sp;
    if (unwind_step(walk) != WALK_GOING)
        return 1;
    if (walk->sp - sp < (walk->is_interrupted ? LARGEST_SIGNAL_FRAME : LARGEST_FRAME))
        return 0;
    walk->sp = sp;
    walk->status = WALK_WHOLE;
    return 1;
}

static __always_inline void walk_to_end(struct walk *walk, struct task_struct *task)
{
    __u64 ip = walk->ip, sp = walk->sp, fp = walk->fp;
    walk_begin(walk, task, walk->layout, WALK_FROM_HERE);
    walk->ip = ip;
    walk->sp = sp;
    walk->fp = fp;
    struct walk *argument = walk;
    bpf_loop(STACK_MAX_DEPTH, climb, &argument, 0);
    walk->sp |= walk->status == WALK_WHOLE ? STACK_END_IS_WHOLE : 0;
    walk->ip = walk->status == WALK_GOING ? REPORT_TOO_DEEP : walk->ip - !walk->is_interrupted;
}

__noinline int step_stack_find_end(struct walk *walk, __u32 slot)
{
    if (!walk)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    const struct process_state *process = array_at(&processes, slot);
    if (!process)
        return 0;
    __u64 top = own_stack_top(task, walk->sp);
    walk->layout = layout_of(process);

    __u64 key = mix_in(mix_in(mix_in(mix_in(0, top), walk->layout), walk->sp), walk->ip);
    volatile struct cached_end *cached = array_at(&end_cache, key % (1 << END_CACHE_BITS));
    if (!cached)
        return 0;
    __u64 end = cached->end, last_address = cached->last_address;
    if (cached->check == mix_in(mix_in(key, end), last_address)) {
        walk->sp = end;
        walk->ip = last_address;
        return 0;
    }
    bool is_lasting = is_on_own_stack(task, top, walk->sp);
    walk_to_end(walk, task);
    if (is_lasting) {
        cached->end = walk->sp;
        cached->last_address = walk->ip;
        cached->check = mix_in(mix_in(key, walk->sp), walk->ip);
    }
    return 0;
}
