/* The two ways out of the process: a thread's chunk of the pool, and the uprobes. */
#include "inprocess/hooks/stub.h"
#include "inprocess/markers/heapstep.h"

enum {
    PAGE_BYTES = 4096,
    WAKE_EVERY_CHUNKS = 64,
    /* After this many traps, heapstep should look whether the process deserves rings. */
    WAKE_AFTER_TRAPS = 1024
};

/* heapstep knows this name: a stack that starts here is its caller's. */
__attribute__((noinline, noclone)) void hook_trap(const struct hook_report *report)
{
    HEAPSTEP_USDT1(heapstep_hooks, report, report);
}

__attribute__((noinline, noclone)) void marker_trap(const struct hook_report *report)
{
    HEAPSTEP_USDT1(heapstep_hooks, marker, report);
}

/* All at once, so that heapstep knows how much of the process's resident memory is the pool. */
void chunks_touch_pool(const struct hook_thread *thread)
{
    if (atomic_exchange(&hook_wiped.touched_token, thread->token) == thread->token)
        return;
    thread->trap(&(struct hook_report){HOOK_TOUCHING_POOL});
    for (size_t offset = 0; offset < sizeof(hook_pool); offset += PAGE_BYTES)
        (void)*((const volatile char *)&hook_pool + offset);
    thread->trap(&(struct hook_report){HOOK_TOUCHED_POOL, .size = sizeof(hook_pool)});
}

/* The lowest free one, so that its number tells how far behind the reader is. */
struct hook_chunk *chunks_replace(struct hook_thread *thread)
{
    if (thread->chunk)
        __atomic_store_n(&thread->chunk->is_closed, true, __ATOMIC_RELEASE);
    for (size_t word = 0; word < HOOK_CHUNKS / 64; word++) {
        __u64 taken = __atomic_load_n(&hook_pool.taken[word], __ATOMIC_RELAXED);
        for (int tries = 0; ~taken && tries < 64; tries++) {
            unsigned bit = (unsigned)__builtin_ctzll(~taken);
            if (!__atomic_compare_exchange_n(&hook_pool.taken[word], &taken, taken | 1ULL << bit, false,
                                             __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
                continue;
            size_t number = word * 64 + bit;
            struct hook_chunk *chunk = &hook_pool.chunks[number];
            chunk->thread_pointer = thread->pointer;
            __atomic_store_n(&chunk->token, thread->token, __ATOMIC_RELEASE);
            if (number && number % WAKE_EVERY_CHUNKS == 0)
                thread->trap(&(struct hook_report){HOOK_NOTHING, .flags = HOOK_WAKES_READER});
            return thread->chunk = chunk;
        }
    }
    thread->has_found_pool_empty = true;
    return thread->chunk = NULL;
}

uint8_t chunks_wake_flag(struct hook_thread *thread)
{
    if (!thread)
        return 0;
    bool wakes =
        SETTING(has_rings) ? thread->has_found_pool_empty : hook_wiped.trap_count++ == WAKE_AFTER_TRAPS;
    thread->has_found_pool_empty = false;
    return wakes ? HOOK_WAKES_READER : 0;
}
