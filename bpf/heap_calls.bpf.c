/* The table of open allocator calls. heap_calls.bpf.h explains it. */
#include "heap_calls.bpf.h"

enum {
    MAX_OPEN_CALLS = 1 << 14,
    MAX_FRAMES_IN_CALL = 128,
    /* A signal's frame is larger than this, and so is the room that any fiber has left on its stack. */
    PLAINLY_INSIDE = 1 << 10,
    /* The same is likely, but not sure, of this much. */
    PROBABLY_INSIDE = 4 << 10
};

struct call_key {
    __u64 heap, sp;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_OPEN_CALLS);
    __type(key, struct call_key);
    __type(value, struct pending_call);
} open_calls SEC(".maps");

static __always_inline void count_lost_call(void)
{
    struct globals *globals = array_at(&global_state, 0);
    if (globals)
        count_lost(globals, LOSS_OPEN_CALL);
}

static __always_inline struct pending_call *own_call(struct probe_scratch *scratch, __u32 domain)
{
    return &scratch->domains[domain % MAX_DOMAINS].alloc;
}

/* Declares `process`, `call` and `key`, or leaves the function. */
#define FIND_CALL(scratch, slot, domain)                                                                     \
    struct process_state *process = array_at(&processes, slot);                                              \
    if (!process)                                                                                            \
        return false;                                                                                        \
    barrier_var(scratch); /* or clang tests both pointers with one OR, which the verifier rejects */         \
    if (!(scratch))                                                                                          \
        return false;                                                                                        \
    struct pending_call *call = own_call(scratch, domain);                                                   \
    struct call_key key = {heap_key(process->serial, domain), call->sp}

__noinline int heap_calls_share(struct probe_scratch *scratch, __u32 slot, __u32 domain)
{
    FIND_CALL(scratch, slot, domain);
    /* An earlier call at this place was left by a jump, or is a fiber's whose stack has been copied away. */
    const struct pending_call *earlier = bpf_map_lookup_elem(&open_calls, &key);
    call->has_replaced = earlier && earlier->state != CALL_ABANDONED;
    call->state = CALL_SHARED;
    /* Linux 6.1 takes a map's value from the stack, but not from a global function's argument. */
    struct pending_call copy = *call;
    if ((int)bpf_map_update_elem(&open_calls, &key, &copy, BPF_ANY) != 0) {
        call->state = CALL_PRIVATE;
        count_lost_call();
    }
    return 0;
}

__noinline int heap_calls_take(struct probe_scratch *scratch, __u32 slot, __u32 domain, __u64 sp)
{
    FIND_CALL(scratch, slot, domain);
    bool is_own = call->sp == sp;
    key.sp = sp;
    struct pending_call *shared = bpf_map_lookup_elem(&open_calls, &key);
    if (!shared)
        return false;
    if (shared->state == CALL_REPLACED) {
        count_lost_call();
        bpf_map_delete_elem(&open_calls, &key);
        return false;
    }
    if (!is_own) {
        /* A call inside another may happen to return where one that was left by a jump had its frame. */
        if (!(shared->flags & SITE_RETURN_PROBE) &&
            shared->return_address != return_address_at_entry(task_registers(bpf_get_current_task_btf())))
            return false;
        process->has_set_calls_aside[domain % MAX_DOMAINS] = true;
        if (call->sp && call->state == CALL_PRIVATE)
            heap_calls_share(scratch, slot, domain);
    }
    *call = *shared;
    if (shared->has_replaced)
        shared->state = CALL_REPLACED;
    else
        bpf_map_delete_elem(&open_calls, &key);
    return true;
}

__noinline int heap_calls_abandon(struct probe_scratch *scratch, __u32 slot, __u32 domain, __u64 sp)
{
    FIND_CALL(scratch, slot, domain);
    if (!call->sp || sp < call->sp)
        return false;
    if (call->state == CALL_PRIVATE)
        return true;
    struct pending_call *shared = bpf_map_lookup_elem(&open_calls, &key);
    if (!shared)
        return false;
    if (sp - key.sp < PLAINLY_INSIDE) {
        bpf_map_delete_elem(&open_calls, &key);
        return true;
    }
    /* The catch may be another fiber's, so the call stays in the table in case it does return. */
    if (process->has_set_calls_aside[domain % MAX_DOMAINS] && sp - key.sp >= PROBABLY_INSIDE)
        return false;
    shared->state = CALL_ABANDONED;
    return true;
}

struct frame_search {
    struct walk *walk;
    __u64 heap;
    __u64 is_found;
};

static long look_at_frame(__u32 round, struct frame_search *search)
{
    struct walk *walk = search->walk;
    if (unwind_step(walk) != WALK_GOING || walk->is_interrupted)
        return 1;
    struct call_key key = {search->heap, walk->sp - CALL_PUSHES};
    const struct pending_call *call = bpf_map_lookup_elem(&open_calls, &key);
    if (!call || call->state != CALL_SHARED ||
        walk->ip != (call->flags & SITE_RETURN_PROBE ? walk->trampoline : call->return_address))
        return 0;
    search->is_found = true;
    return 1;
}

/* Walks from the caller of the function that is being entered. `walk` then shows where and why it stopped. */
__noinline int heap_calls_find_frame(struct walk *walk, __u32 slot, __u64 heap)
{
    const struct process_state *process = array_at(&processes, slot);
    if (!process)
        return false;
    barrier_var(walk);
    if (!walk)
        return false;
    walk_begin(walk, bpf_get_current_task_btf(), layout_of(process), WALK_FROM_CALLER);
    struct frame_search search = {walk, heap};
    bpf_loop(MAX_FRAMES_IN_CALL, look_at_frame, &search, 0);
    return search.is_found != 0;
}

/*
 * Many fibers' stacks end without saying so, and look just like code that cannot be unwound. Then only the
 * distance is left to go by. A function with a return probe does not yield, so there is no doubt about that.
 */
static __always_inline bool stopped_short_of(const struct pending_call *call, const struct walk *walk)
{
    if (walk->status == WALK_WHOLE || walk->is_interrupted)
        return false;
    __u64 distance = call->sp + CALL_PUSHES - walk->sp;
    if (call->flags & SITE_RETURN_PROBE)
        return distance < DEEPEST_CALL;
    if (distance >= PROBABLY_INSIDE)
        return false;
    count_lost_call();
    return true;
}

__noinline int heap_calls_is_nested(struct probe_scratch *scratch, __u32 slot, __u32 domain, __u32 site)
{
    FIND_CALL(scratch, slot, domain);
    const struct user_registers *regs = task_registers(bpf_get_current_task_btf());
    __u64 depth = call->sp - regs->sp;
    /* A new call of the same function, at the same place, shows that the last one is over. */
    bool is_open = call->sp && (depth || site != call->site) && call_has_frame(call, regs);
    if (is_open && call->state != CALL_PRIVATE) {
        const struct pending_call *shared = bpf_map_lookup_elem(&open_calls, &key);
        is_open = shared && shared->state == CALL_SHARED;
    }
    if (is_open && depth < PLAINLY_INSIDE)
        return true;
    if (is_open && call->state == CALL_PRIVATE)
        heap_calls_share(scratch, slot, domain);
    __u8 *has_set_aside = &process->has_set_calls_aside[domain % MAX_DOMAINS];
    if ((is_open || *has_set_aside) && heap_calls_find_frame(&scratch->walk, slot, key.heap))
        return true;
    if (is_open && stopped_short_of(call, &scratch->walk))
        return true;
    *has_set_aside |= is_open;
    call->sp = 0;
    return false;
}
