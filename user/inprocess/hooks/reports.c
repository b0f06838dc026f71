/* Gets a report to heapstep: through a ring if that can be done, and otherwise by the uprobe. */
#include "inprocess/hooks/stub.h"
#include "inprocess/markers/heapstep.h"

enum {
    PAGE_BYTES = 4096,
    WAKE_EVERY_CHUNKS = 64,
    /* After this many traps, heapstep should look whether the process deserves rings. */
    WAKE_AFTER_TRAPS = 1024
};

/* heapstep knows this name: a stack that starts here is its caller's. */
__attribute__((noinline, noclone)) static void hook_trap(const struct hook_report *report)
{
    HEAPSTEP_USDT1(heapstep_hooks, report, report);
}

/* All at once, so that heapstep knows how much of the process's resident memory is the pool. */
__attribute__((noinline)) static void touch_pool(uint64_t token)
{
    if (atomic_exchange(&hook_wiped.touched_token, token) == token)
        return;
    hook_trap(&(struct hook_report){HOOK_TOUCHING_POOL});
    for (size_t offset = 0; offset < sizeof(hook_pool); offset += PAGE_BYTES)
        (void)*((const volatile char *)&hook_pool + offset);
    hook_trap(&(struct hook_report){HOOK_TOUCHED_POOL, .size = sizeof(hook_pool)});
}

/* The lowest free one, so that its number tells how far behind the reader is. */
__attribute__((noinline)) static struct hook_chunk *replace_chunk(struct hook_thread *thread)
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
                hook_trap(&(struct hook_report){HOOK_NOTHING, .flags = HOOK_WAKES_READER});
            return thread->chunk = chunk;
        }
    }
    return thread->chunk = NULL;
}

/* NULL if the pool is empty. */
static inline struct hook_report *reserve(struct hook_thread *thread, uint32_t length)
{
    struct hook_chunk *chunk = thread->chunk;
    uint32_t used = chunk ? __atomic_load_n(&chunk->used, __ATOMIC_RELAXED) : HOOK_CHUNK_BYTES;
    if (used <= HOOK_CHUNK_BYTES - length)
        return (struct hook_report *)&chunk->bytes[used];
    chunk = replace_chunk(thread);
    return chunk ? (struct hook_report *)chunk->bytes : NULL;
}

/* Without the fence, a free could be stamped before the load by which its thread learnt of the block. */
static inline void publish(const struct hook_thread *thread, struct hook_report *report, uint32_t length)
{
    __asm__ volatile("lfence" : : : "memory");
    report->ticks = __builtin_ia32_rdtsc();
    report->length = length;
    struct hook_chunk *chunk = thread->chunk;
    __atomic_store_n(&chunk->used, (uint32_t)((__u8 *)report - chunk->bytes) + length, __ATOMIC_RELEASE);
}

__attribute__((noinline)) static bool write_stack(struct hook_thread *thread, const struct hook_report *user)
{
    uint32_t depth = thread->depth % (HOOK_MAX_DEPTH + 1);
    uint32_t length = (uint32_t)(sizeof(struct hook_report) + depth * sizeof(uint64_t));
    struct hook_report *report = reserve(thread, length);
    if (!report)
        return false;
    *report = (struct hook_report){HOOK_STACK, user->stack_end & STACK_END_IS_WHOLE ? STACK_WHOLE : 0,
                                   .address = SETTING(image), .stack = user->stack};
    for (uint32_t i = 0; i < depth; i++)
        ((uint64_t *)(report + 1))[i] = walk_frames(thread)[depth - 1 - i].ip - 1;
    publish(thread, report, length);
    return true;
}

static inline bool send_stack(struct hook_thread *thread, const struct hook_frame *frame,
                              struct hook_report *report)
{
    enum walk_result result = walk_stack(thread, frame, report);
    if (result == WALK_LACKS_RULE) {
        hook_pool.missed_rules++;
        report->flags |= HOOK_WAKES_READER;
    }
    if (result != WALK_DONE)
        return false;
    __u64 *sent = &hook_pool.sent_stacks[report->stack % HOOK_SENT_STACKS];
    if (__atomic_load_n(sent, __ATOMIC_ACQUIRE) == report->stack)
        return true;
    if (!write_stack(thread, report))
        return false;
    __atomic_store_n(sent, report->stack, __ATOMIC_RELEASE);
    return true;
}

static inline bool write_report(struct hook_thread *thread, const struct hook_frame *frame,
                                struct hook_report *report)
{
    if (atomic_load_explicit(&hook_wiped.touched_token, memory_order_relaxed) != thread->token)
        touch_pool(thread->token);
    bool wants_stack = report->flags & HOOK_WANTS_STACK, is_short = report->kind == HOOK_FREE && !wants_stack;
    if (wants_stack && !send_stack(thread, frame, report))
        return false;
    uint32_t length = is_short ? offsetof(struct hook_report, sp) : sizeof(*report);
    struct hook_report *copy = reserve(thread, length);
    if (!copy) {
        report->flags |= HOOK_WAKES_READER;
        return false;
    }
    if (is_short)
        __builtin_memcpy(copy, report, offsetof(struct hook_report, sp));
    else
        *copy = *report;
    publish(thread, copy, length);
    return true;
}

void reports_send(struct hook_thread *thread, const struct hook_frame *frame, struct hook_report *report)
{
    if (thread && SETTING(has_rings) && !thread->is_busy) {
        thread->is_busy = true;
        atomic_signal_fence(memory_order_seq_cst);
        bool is_written = write_report(thread, frame, report);
        atomic_signal_fence(memory_order_seq_cst);
        thread->is_busy = false;
        if (is_written)
            return;
    } else if (thread && hook_wiped.trap_count++ == WAKE_AFTER_TRAPS) {
        report->flags |= HOOK_WAKES_READER;
    }
    hook_trap(report);
}
