/* What the stub keeps for each thread. It has no thread-local storage, so it goes by the thread pointer. */
#include "inprocess/hooks/stub.h"

enum {
    MAX_TRIES = 16,
    PAGE_WORDS = 4096 / sizeof(uint64_t),
    LARGEST_CONTROL_BLOCK = 64 << 10
};

static inline struct hook_thread *renewed(struct hook_thread *thread)
{
    uint64_t token = SETTING(token);
    if (thread->token != token) {
        hook_wiped.thread_count += !thread->token;
        thread->token = token;
        thread->chunk = NULL;
        thread->open.sp = 0;
        thread->is_busy = false;
    }
    return thread;
}

/* An entry is never freed. The C library gives an old thread's stack, and so its pointer, to a new one. */
struct hook_thread *threads_find_own(void)
{
    if (!SETTING(has_thread_pointer))
        return NULL;
    uint64_t pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
    uint64_t first = hook_mix(pointer) >> (64 - THREAD_BITS);
    for (uint64_t index = first; index < first + MAX_TRIES; index++) {
        struct hook_thread *thread = &hook_wiped.threads[index % MAX_THREADS];
        uint64_t owner = atomic_load_explicit(&thread->pointer, memory_order_relaxed);
        if (owner == pointer || (!owner && atomic_compare_exchange_strong(&thread->pointer, &owner, pointer)))
            return renewed(thread);
    }
    return NULL;
}

/* The size must be the smaller. Otherwise the thread's id would fit too, as a pointer into the block follows
 * it. */
static inline bool are_bounds(const uint64_t *words, uint64_t sp, uint64_t pointer)
{
    return words[0] <= sp && words[1] < words[0] && words[0] + words[1] - pointer - 1 < LARGEST_CONTROL_BLOCK;
}

/*
 * glibc and musl put a thread's control block at the top of its stack's memory, and keep the start and the
 * size of that memory side by side in it. Where, depends on the version. No other two words fit so well.
 */
uint64_t threads_stack_top(struct hook_thread *thread, uint64_t sp)
{
    if (sp >= SETTING(main_stack_low) && sp < SETTING(main_stack_top))
        return SETTING(main_stack_top);
    uint64_t pointer = atomic_load_explicit(&thread->pointer, memory_order_relaxed);
    const uint64_t *words = (const uint64_t *)pointer;
    uint32_t count = PAGE_WORDS - pointer / sizeof(*words) % PAGE_WORDS, known = thread->bounds_word;
    if (sp >= pointer)
        return 0;
    if (known && known + 1 < count)
        return are_bounds(&words[known], sp, pointer) ? pointer : 0;
    for (uint32_t i = 1; i + 1 < count; i++) {
        if (are_bounds(&words[i], sp, pointer) && words[i] % 16 == 0 && words[i + 1] % 16 == 0) {
            thread->bounds_word = i;
            return pointer;
        }
    }
    return 0;
}

uint64_t threads_stack_bottom(const struct hook_thread *thread, uint64_t sp)
{
    if (sp >= SETTING(main_stack_low) && sp < SETTING(main_stack_top))
        return SETTING(main_stack_low);
    return (
        (const uint64_t *)atomic_load_explicit(&thread->pointer, memory_order_relaxed))[thread->bounds_word];
}
