/* Gets the report of an allocator call to heapstep: through a ring if that can be done, and otherwise by the
 * uprobe. */
#include "inprocess/hooks/stub.h"

__attribute__((noinline)) static bool write_stack(struct hook_thread *thread, const struct hook_report *user)
{
    uint32_t depth = thread->depth % (HOOK_MAX_DEPTH + 1);
    uint32_t length = (uint32_t)(sizeof(struct hook_report) + depth * sizeof(uint64_t));
    struct hook_report *report = chunks_reserve(thread, length);
    if (!report)
        return false;
    *report = (struct hook_report){HOOK_STACK, user->stack_end & STACK_END_IS_WHOLE ? STACK_WHOLE : 0,
                                   .address = SETTING(image), .stack = user->stack};
    for (uint32_t i = 0; i < depth; i++)
        ((uint64_t *)(report + 1))[i] = walk_frames(thread)[depth - 1 - i].ip - 1;
    chunks_publish(thread, report, length);
    return true;
}

enum {
    WAKE_EVERY_UNSENT_STACKS = 32
};

static inline bool is_in_interpreter(const struct hook_thread *thread, uint64_t code_size)
{
    for (uint32_t i = thread->depth % (HOOK_MAX_DEPTH + 1); i-- > 0;)
        if (walk_frames(thread)[i].ip - hook_globals.interpreter.code_start < code_size)
            return true;
    return false;
}

enum interpreted_stack {
    HAS_NO_FRAMES,
    IS_SENT,
    NEEDS_TRAP
};

/* hook_rings.h explains this. */
__attribute__((noinline)) static enum interpreted_stack add_interpreted_frames(struct hook_thread *thread,
                                                                               uint64_t sp,
                                                                               struct hook_report *report,
                                                                               uint64_t code_size)
{
    if (!is_in_interpreter(thread, code_size))
        return report->stack_end & STACK_END_IS_WHOLE ? HAS_NO_FRAMES : NEEDS_TRAP;
    uint64_t hash;
    if (!interpreter_hash_frames(sp >= SETTING(main_stack_low) && sp < SETTING(main_stack_top), &hash))
        return NEEDS_TRAP;
    if (!hash)
        return HAS_NO_FRAMES;
    report->stack = (hook_mix(report->stack + hash) & ~STACK_COPY_BIT) | 1ULL << 62;
    if (__atomic_load_n(&hook_pool.sent_stacks[report->stack % HOOK_SENT_STACKS], __ATOMIC_ACQUIRE) ==
        report->stack)
        return IS_SENT;
    report->flags |= HOOK_NAMES_STACK;
    report->flags |= ++thread->unsent_stacks % WAKE_EVERY_UNSENT_STACKS ? 0 : HOOK_WAKES_READER;
    return NEEDS_TRAP;
}

static inline bool send_stack(struct hook_thread *thread, struct walk_origin origin,
                              struct hook_report *report)
{
    enum walk_result result = walk_stack(thread, origin, report);
    if (result == WALK_LACKS_RULE) {
        hook_pool.missed_rules++;
        report->flags |= HOOK_WAKES_READER;
    }
    if (result != WALK_DONE)
        return false;
    uint64_t code_size = __atomic_load_n(&hook_globals.interpreter.code_size, __ATOMIC_ACQUIRE);
    enum interpreted_stack interpreted =
        code_size ? add_interpreted_frames(thread, origin.sp, report, code_size) : HAS_NO_FRAMES;
    if (interpreted != HAS_NO_FRAMES)
        return interpreted == IS_SENT;
    __u64 *sent = &hook_pool.sent_stacks[report->stack % HOOK_SENT_STACKS];
    if (__atomic_load_n(sent, __ATOMIC_ACQUIRE) == report->stack)
        return true;
    if (!write_stack(thread, report))
        return false;
    __atomic_store_n(sent, report->stack, __ATOMIC_RELEASE);
    return true;
}

static inline bool write_report(struct hook_thread *thread, struct walk_origin origin,
                                struct hook_report *report)
{
    bool wants_stack = report->flags & HOOK_WANTS_STACK, is_short = report->kind == HOOK_FREE && !wants_stack;
    if (wants_stack && !send_stack(thread, origin, report))
        return false;
    uint32_t length = is_short ? offsetof(struct hook_report, sp) : sizeof(*report);
    volatile struct hook_report *copy = chunks_reserve(thread, length);
    if (!copy)
        return false;
    copy->kind = report->kind;
    copy->record_flags = report->record_flags;
    copy->address = report->address;
    if (!is_short) {
        copy->sp = report->sp;
        copy->size = report->size;
        copy->stack = report->stack;
        copy->stack_end = report->stack_end;
    }
    /* Otherwise a call could be stamped before the load by which it got its block from another thread. */
    if (atomic_load_explicit(&hook_wiped.thread_count, memory_order_acquire) > 1)
        __asm__ volatile("lfence" : : : "memory");
    chunks_publish(thread, (struct hook_report *)copy, length);
    return true;
}

void reports_send(struct hook_thread *thread, struct walk_origin origin, struct hook_report *report)
{
    if (chunks_enter(thread, hook_trap)) {
        bool is_written = write_report(thread, origin, report);
        chunks_leave(thread);
        if (is_written)
            return;
    }
    report->flags |= chunks_wake_flag(thread);
    hook_trap(report);
}
