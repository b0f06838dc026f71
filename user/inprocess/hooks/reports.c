/* Gets the report of an allocator call to heapstep: through a ring if that can be done, and otherwise by the
 * uprobe. */
#include "inprocess/hooks/stub.h"

static inline struct interpreted_stack *interpreted_of(const struct hook_thread *thread)
{
    return &hook_wiped.interpreted[thread - hook_wiped.threads];
}

static inline uint32_t depth_of(const struct interpreted_stack *interpreted)
{
    return interpreted ? interpreted->depth % (INTERPRETED_MAX_DEPTH + 1) : 0;
}

static inline __u64 *sent_entry(uint64_t reference)
{
    return &hook_pool.sent_stacks[reference % HOOK_SENT_STACKS];
}

static inline uint64_t code_of(uint64_t frame)
{
    return code_reference(SETTING(token), frame);
}

static bool has_new_code(const struct interpreted_stack *interpreted)
{
    for (uint32_t i = 0; interpreted && i < depth_of(interpreted); i++)
        if (__atomic_load_n(sent_entry(code_of(interpreted->frames[i])), __ATOMIC_ACQUIRE) !=
            code_of(interpreted->frames[i]))
            return true;
    return false;
}

/* `interpreted` is NULL if there are no such frames. */
__attribute__((noinline)) static bool write_stack(struct hook_thread *thread, const struct hook_report *user,
                                                  const struct interpreted_stack *interpreted)
{
    uint32_t depth = thread->depth % (HOOK_MAX_DEPTH + 1), more = depth_of(interpreted);
    uint32_t length = (uint32_t)(sizeof(struct hook_report) + (depth + more) * sizeof(uint64_t));
    thread->has_new_code = has_new_code(interpreted);
    struct hook_report *report = thread->has_new_code ? NULL : chunks_reserve(thread, length);
    if (!report)
        return false;
    *(struct hook_stack_report *)report =
        (struct hook_stack_report){HOOK_STACK,
                                   user->stack_end & STACK_END_IS_WHOLE ? STACK_WHOLE : 0,
                                   (__u8)more,
                                   interpreted && interpreted->is_cut,
                                   .image = SETTING(image),
                                   .interpreter = hook_globals.interpreter.code_start,
                                   .code_salt = SETTING(code_salt),
                                   .reference = user->stack};
    uint64_t *words = (uint64_t *)(report + 1);
    for (uint32_t i = 0; i < depth; i++)
        words[i] = walk_frames(thread)[depth - 1 - i].ip - 1;
    for (uint32_t i = 0; i < more; i++)
        ((volatile uint64_t *)words)[depth + i] = interpreted->frames[i];
    chunks_publish(thread, report, length);
    return true;
}

static inline bool is_in_interpreter(const struct hook_thread *thread, uint64_t code_size)
{
    for (uint32_t i = thread->depth % (HOOK_MAX_DEPTH + 1); i-- > 0;)
        if (walk_frames(thread)[i].ip - hook_globals.interpreter.code_start < code_size)
            return true;
    return false;
}

/* The interpreter's code is called only while it is on the stack, since it may have been unloaded. */
__attribute__((noinline)) static bool add_interpreted_frames(const struct hook_thread *thread, uint64_t sp,
                                                             struct hook_report *report, uint64_t code_size)
{
    struct interpreted_stack *interpreted = interpreted_of(thread);
    interpreted->depth = interpreted->is_cut = 0;
    if (!is_in_interpreter(thread, code_size))
        return report->stack_end & STACK_END_IS_WHOLE;
    if (!interpreter_read_frames(sp >= SETTING(main_stack_low) && sp < SETTING(main_stack_top), interpreted))
        return false;
    if (interpreted->depth)
        report->stack = (hook_mix(report->stack + interpreted->hash) & ~STACK_COPY_BIT) | 1ULL << 62;
    return true;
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
    if (code_size && !add_interpreted_frames(thread, origin.sp, report, code_size))
        return false;
    __u64 *sent = sent_entry(report->stack);
    if (__atomic_load_n(sent, __ATOMIC_ACQUIRE) == report->stack)
        return true;
    if (!write_stack(thread, report, code_size ? interpreted_of(thread) : NULL))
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

/* The thread stays busy, so that a signal's handler cannot replace its frames meanwhile. */
__attribute__((noinline)) static void trap_with_new_code(struct hook_thread *thread,
                                                         struct hook_report *report)
{
    const struct interpreted_stack *interpreted = interpreted_of(thread);
    thread->has_new_code = false;
    hook_trap(report);
    for (uint32_t i = 0; i < depth_of(interpreted); i++)
        __atomic_store_n(sent_entry(code_of(interpreted->frames[i])), code_of(interpreted->frames[i]),
                         __ATOMIC_RELEASE);
}

void reports_send(struct hook_thread *thread, struct walk_origin origin, struct hook_report *report)
{
    if (chunks_enter(thread, hook_trap)) {
        bool is_written = write_report(thread, origin, report), is_new = !is_written && thread->has_new_code;
        if (is_new)
            trap_with_new_code(thread, report);
        chunks_leave(thread);
        if (is_written || is_new)
            return;
    }
    report->flags |= chunks_wake_flag(thread);
    hook_trap(report);
}
