/*
 * What the parts of the stub share. It runs inside a program that knows nothing of it, so it is freestanding:
 * it calls no library, makes no system call, takes no lock, and reads no memory that might not be there. The
 * one exception is an interpreter's own functions; see abi/hook_interpreter.h.
 */
#pragma once

#include "abi/hook_rings.h"
#include "inprocess/samples.h"

#pragma GCC visibility push(hidden)

/* heapstep finds these by their symbols, and maps the memory behind them. */
extern struct hook_globals hook_globals;
extern struct hook_pool hook_pool;

/* One frame of the stack that a thread had last. */
struct known_frame {
    uint64_t sp, ip, fp;
    uint64_t hash; /* of this frame and all its callers */
    /* Where it keeps its caller's frame pointer, if a caller's rule needs that; or else 0. */
    uint64_t fp_slot;
    bool needs_fp; /* its own rule does, or that of a caller which gets the same frame pointer */
};

/* The outermost allocation that a thread is in. `sp` is 0 if there is none. */
struct open_call {
    uint64_t sp, size;
    const struct hook_function *function;
};

/* The frames that an interpreter had for a thread at its latest report, as abi/records.h describes them. */
struct interpreted_stack {
    uint64_t hash;
    uint32_t depth;
    bool is_cut;
    uint64_t frames[INTERPRETED_MAX_DEPTH];
};

typedef void trap_function(const struct hook_report *report);

struct hook_thread {
    _Atomic uint64_t pointer; /* 0 while the entry is free */
    uint64_t token;
    struct open_call open;
    uint64_t latest_free; /* the block, unless the thread has allocated since */
    struct hook_chunk *chunk;
    trap_function *trap; /* while it is busy: one that has a probe */
    uint64_t walk_key;   /* all that the known frames depend on, besides the stack's contents */
    uint64_t stack_end;
    uint32_t depth;
    uint32_t bounds_word; /* where its control block tells the bounds of its stack */
    bool has_found_pool_empty;
    bool has_new_code;     /* its interpreted frames have some that BPF is about to describe */
    volatile bool is_busy; /* a signal handler must leave the rest alone */
} __attribute__((aligned(128)));

enum {
    THREAD_BITS = 9,
    MAX_THREADS = 1 << THREAD_BITS
};

/* All of this reads as zeros after a fork. */
extern struct wiped {
    struct hook_locals locals;
    _Atomic uint64_t touched_token, thread_count;
    _Alignas(64) _Atomic uint64_t trap_count;
    struct hook_counter object_counters[HOOK_COUNTERS]; /* an interpreter's */
    struct hook_thread threads[MAX_THREADS];
    struct known_frame frames[MAX_THREADS][HOOK_MAX_DEPTH]; /* outermost first */
    struct interpreted_stack interpreted[MAX_THREADS];
} hook_wiped;

#define SETTING(name) __atomic_load_n(&hook_wiped.locals.settings.name, __ATOMIC_RELAXED)

/* calls.c and markers.c; entry.S calls these. */
void markers_on_hit(const struct hook_marker_frame *frame, uint64_t fp);
void calls_on_entry(struct hook_frame *frame);
void calls_on_return(struct hook_frame *frame);

/* sampling.c */

/* The interval by which a block of this size is sampled now, or HOOK_NOT_SAMPLED. */
uint64_t sampling_draw(uint64_t sp, uint64_t size, uint64_t interval);
/* Makes the landings pass over the calls that follow, as nobody is tracing. */
void sampling_idle(uint64_t sp);
/* Returns whether heapstep may know the block. */
bool sampling_forget(uint64_t key);

/* threads.c */

/* NULL if there is no room for it, or no way to tell threads apart. */
struct hook_thread *threads_find_own(void);
/* All memory from `sp` up to the result can be read. 0 if `sp` is not on the thread's own stack. */
uint64_t threads_stack_top(struct hook_thread *thread, uint64_t sp);
/* Where that stack's memory starts. It is for an `sp` whose top has just been found. */
uint64_t threads_stack_bottom(const struct hook_thread *thread, uint64_t sp);

/* walk.c */

/* The frame that has made a call, as it will be when that returns. */
struct walk_origin {
    uint64_t sp, ip, fp;
};

enum walk_result {
    WALK_DONE,
    WALK_LACKS_RULE,
    WALK_IMPOSSIBLE
};

static inline struct known_frame *walk_frames(const struct hook_thread *thread)
{
    return hook_wiped.frames[thread - hook_wiped.threads];
}

/* Makes the thread's known frames those of the call, and fills in the report's stack. */
enum walk_result walk_stack(struct hook_thread *thread, struct walk_origin origin,
                            struct hook_report *report);

/* chunks.c */

/* The first has a probe while the allocator is hooked, and the second while the markers are. */
trap_function hook_trap, marker_trap;
void chunks_touch_pool(const struct hook_thread *thread);
struct hook_chunk *chunks_replace(struct hook_thread *thread);
/* For a report that goes by a trap. `thread` may be NULL. */
uint8_t chunks_wake_flag(struct hook_thread *thread);

/* Returns whether the thread, which may be NULL, can write to a ring. If so, it must leave again. */
static inline bool chunks_enter(struct hook_thread *thread, trap_function *trap)
{
    if (!thread || !SETTING(has_rings) || thread->is_busy)
        return false;
    thread->is_busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    thread->trap = trap;
    if (atomic_load_explicit(&hook_wiped.touched_token, memory_order_relaxed) != thread->token)
        chunks_touch_pool(thread);
    return true;
}

static inline void chunks_leave(struct hook_thread *thread)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->is_busy = false;
}

/* NULL if the pool is empty. */
static inline struct hook_report *chunks_reserve(struct hook_thread *thread, uint32_t length)
{
    struct hook_chunk *chunk = thread->chunk;
    uint32_t used = chunk ? __atomic_load_n(&chunk->used, __ATOMIC_RELAXED) : HOOK_CHUNK_BYTES;
    if (used <= HOOK_CHUNK_BYTES - length)
        return (struct hook_report *)&chunk->bytes[used];
    chunk = chunks_replace(thread);
    return chunk ? (struct hook_report *)chunk->bytes : NULL;
}

static inline void chunks_publish(const struct hook_thread *thread, struct hook_report *report,
                                  uint32_t length)
{
    /* heapstep's processor had these lines last, and writes that wait for them soon fill the store buffer. */
    __asm__ volatile("prefetchw 512(%0)" : : "r"(report));
    report->ticks = __builtin_ia32_rdtsc();
    report->length = length;
    struct hook_chunk *chunk = thread->chunk;
    __atomic_store_n(&chunk->used, (uint32_t)((__u8 *)report - chunk->bytes) + length, __ATOMIC_RELEASE);
}

/* reports.c */

/* `thread` may be NULL. */
void reports_send(struct hook_thread *thread, struct walk_origin origin, struct hook_report *report);

/* The interpreter's folder in inprocess/runtimes. See abi/hook_interpreter.h. */

void interpreter_run_errand(void);
/* For a thread that is inside the interpreter's code. Returns false if its frames cannot be read safely. */
bool interpreter_read_frames(bool is_main_thread, struct interpreted_stack *stack);

#pragma GCC visibility pop
