#include "inprocess/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#include "inprocess/markers/heapstep.h"
#include "inprocess/mimalloc_heaps.h"
#include "inprocess/poisson.h"
#include "inprocess/resizes.h"

#define DEFAULT_INTERVAL (512ULL << 10)
#define LARGEST_INTERVAL (1ULL << 50)

enum {
    LARGEST_PAGE = 64 << 10,
};

HEAPSTEP_SEMAPHORE(otel_memory, alloc);
HEAPSTEP_SEMAPHORE(otel_memory, free);

struct samples samples __attribute__((aligned(LARGEST_PAGE)));
__thread struct sampler sampler;
static uint64_t interval = DEFAULT_INTERVAL;
static atomic_bool is_started;

/* Not through libc's write, where a thread can be cancelled. */
static void complain(const char *message)
{
    syscall(SYS_write, STDERR_FILENO, message, strlen(message));
}

static bool read_interval(void)
{
    const char *text = getenv("HEAPSTEP_HEAP_INTERVAL");
    if (!text)
        return true;
    /* Not with strtoull, which the headers of glibc 2.38 turn into a function that older ones lack. */
    uint64_t bytes = 0;
    for (; *text >= '0' && *text <= '9' && bytes <= LARGEST_INTERVAL; text++)
        bytes = bytes * 10 + (uint64_t)(*text - '0');
    if (*text || !bytes || bytes > LARGEST_INTERVAL)
        return false;
    interval = bytes;
    return true;
}

/* Other libraries' constructors run before ours, and allocate, so the first call of any kind starts us. */
void sampler_start(void)
{
    if (is_started || sampler.is_inside)
        return;
    int saved_errno = errno;
    uint64_t gap = sampler.gap, size = sampler.size;
    sampler.is_inside = true;
    read_interval();
    /* Inherited blocks belong to the parent's trace, and a held slot's thread does not exist in the child. */
    madvise(&samples, sizeof(samples), MADV_WIPEONFORK);
    madvise(&samples, sizeof(samples), MADV_NOHUGEPAGE);
    entries_resolve();
    sampler = (struct sampler){.gap = gap, .size = size};
    is_started = true;
    errno = saved_errno;
}

/* The distribution has no memory, so a gap can be thrown away at any time without bias. */
static void discard_gap(void)
{
    sampler.gap = sampler.random = 0;
}

/* musl exports the first. glibc links it into each caller, as a call of the second. */
#pragma weak pthread_atfork
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                                            void *library);

__attribute__((constructor)) static void sampler_init(void)
{
    int saved_errno = errno;
    sampler_start();
    /* Again, since the first allocation can come before libc has the environment. */
    if (!read_interval())
        complain(
            "heapstep-preload: HEAPSTEP_HEAP_INTERVAL is not a number of bytes, like 65536; using 524288\n");
    discard_gap();
    /* Or workers forked from one parent would all sample the same calls. */
    if (__register_atfork)
        __register_atfork(NULL, NULL, discard_gap, NULL);
    else
        pthread_atfork(NULL, NULL, discard_gap);
    errno = saved_errno;
}

static void seed(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t state = (uintptr_t)&sampler;
    state = poisson_random(&state) + (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    sampler.random = poisson_random(&state);
    sampler.gap = poisson_gap(&sampler.random, interval);
}

/* Takes a block's bytes from the gap. True if the block is sampled. */
static bool take_bytes(uint64_t size)
{
    if (!sampler.random)
        seed();
    bool is_sampled = size > sampler.gap;
    sampler.gap = is_sampled ? poisson_gap(&sampler.random, interval) : sampler.gap - size;
    return is_sampled;
}

/*
 * The unwinder calls this when an exception, such as bad_alloc, leaves call_enclosed. A compiler's clean-up
 * would do the same, but needs libgcc_s.
 */
__attribute__((used)) static _Unwind_Reason_Code on_exception(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE) {
        if (sampler.held)
            samples_release(sampler.held);
        sampler.held = NULL;
        sampler.is_inside = false;
        discard_gap();
    }
    return _URC_CONTINUE_UNWIND;
}

/* Nested calls take their bytes from the gap like any other; putting it back makes them count for nothing. */
__attribute__((noinline)) static entry_result call_enclosed(PARAMETERS, struct entry *entry)
{
    __asm__(".cfi_personality 0x1b, on_exception"); /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */
    uint64_t gap = sampler.gap;
    sampler.is_inside = true;
    entry_result result = entry->next(ARGUMENTS, entry);
    sampler.is_inside = false;
    sampler.gap = gap;
    return result;
}

/* Before glibc 2.34, dlsym allocates before it has found us an allocator, and copes with a failure. */
static entry_result call_nested(PARAMETERS, struct entry *entry)
{
    return entry->next ? entry->next(ARGUMENTS, entry) : 0;
}

__attribute__((noinline, cold)) static entry_result pass_first_call(PARAMETERS, struct entry *entry)
{
    sampler_start();
    return call_enclosed(ARGUMENTS, entry);
}

entry_result sampler_pass(PARAMETERS, struct entry *entry)
{
    if (sampler.is_inside)
        return call_nested(ARGUMENTS, entry);
    return is_started ? call_enclosed(ARGUMENTS, entry) : pass_first_call(ARGUMENTS, entry);
}

__attribute__((noinline)) static void report_allocation(uintptr_t block, uint64_t size)
{
    static atomic_flag has_complained = ATOMIC_FLAG_INIT;
    int saved_errno = errno;
    wait_for_release(block);
    if (!samples_add(block) && !atomic_flag_test_and_set(&has_complained))
        complain(
            "heapstep-preload: the table of sampled blocks is full, so some unsampled frees are reported "
            "too, which is slower; raise the interval (--heap-interval, HEAPSTEP_HEAP_INTERVAL)\n");
    errno = saved_errno;
    HEAPSTEP_SEMAPHORE_USDT3(otel_memory, alloc, block, size, poisson_weight(size, interval));
}

/* A block with no slot may still be sampled if its cell overflowed. The tracer can tell. */
__attribute__((noinline)) static void report_free(uintptr_t block, sample_slot *slot)
{
    if (!slot && !(block && samples_mask(block) & SAMPLES_OVERFLOWED))
        return;
    if (HEAPSTEP_IS_TRACED(otel_memory, free))
        HEAPSTEP_SEMAPHORE_USDT1(otel_memory, free, block);
    else if (!slot)
        samples_clear_overflow(block);
    if (slot)
        samples_remove(slot);
}

entry_result sampler_free(PARAMETERS, struct entry *entry)
{
    sampler_start();
    report_free(a, samples_find(a));
    return call_nested(ARGUMENTS, entry);
}

static void report_area_freed(uintptr_t start, size_t size)
{
    samples_visit(start, size, report_free);
}

entry_result sampler_free_heap(PARAMETERS, struct entry *entry)
{
    sampler_start();
    if (HEAPSTEP_IS_TRACED(otel_memory, free))
        mimalloc_heaps_visit(entry->convention.shape, (void *)a, report_area_freed);
    return sampler_pass(ARGUMENTS, entry);
}

static bool stores_block(const struct entry *entry)
{
    enum allocator_shape shape = entry->convention.shape;
    return shape == STORES || shape == STORES_TEXT || shape == RESIZES_STORED;
}

/* The block that a call gave, or 0. */
static uintptr_t block_given(const struct entry *entry, uintptr_t first, uint64_t size, uintptr_t result)
{
    if (stores_block(entry))
        return (int)result == 0 ? *(uintptr_t *)first : 0;
    if (entry->convention.shape == RESIZES_IN_PLACE)
        return result >= size ? first : 0;
    return result;
}

entry_result sampler_allocate(PARAMETERS, struct entry *entry)
{
    if (sampler.is_inside)
        return call_nested(ARGUMENTS, entry);
    sampler_start();
    uint64_t size = sampler.size;
    sampler.gap += size;
    bool is_sampled = take_bytes(size);

    /* Only afterwards is it known whether the old block was freed. Holding its slot keeps events in order. */
    uintptr_t old = entry_old_block(ARGUMENTS, &entry->convention);
    sample_slot *slot = sampler.held = samples_find(old);
    if (slot)
        samples_hold(slot);
    entry_result result = call_enclosed(ARGUMENTS, entry);
    sampler.held = NULL;

    uintptr_t block = block_given(entry, a, size, (uintptr_t)result);
    bool has_succeeded = stores_block(entry) ? (int)result == 0 : block || !size;
    if (old && (has_succeeded || entry->convention.shape == RESIZES_OR_FREES))
        report_free(old, slot);
    else if (slot)
        samples_release(slot);
    if (is_sampled && block && HEAPSTEP_IS_TRACED(otel_memory, alloc))
        report_allocation(block, size);
    return result;
}

/* With its NUL. */
static uint64_t text_size(const char *text, unsigned character_size)
{
    if (!character_size)
        return strlen(text) + 1;
    uint64_t size = 0;
    while (memcmp(text + size, "\0\0\0", character_size) != 0)
        size += character_size;
    return size + character_size;
}

entry_result sampler_copy_text(PARAMETERS, struct entry *entry)
{
    if (sampler.is_inside)
        return call_nested(ARGUMENTS, entry);
    sampler_start();
    if (entry->is_passed_on || entry_argument(ARGUMENTS, entry->convention.buffer))
        return entry->next(ARGUMENTS, entry);
    entry_result result = call_enclosed(ARGUMENTS, entry);
    uintptr_t block = block_given(entry, a, 0, (uintptr_t)result);
    if (block && HEAPSTEP_IS_TRACED(otel_memory, alloc)) {
        uint64_t size = text_size((const char *)block, entry->convention.character_size);
        if (take_bytes(size))
            report_allocation(block, size);
    }
    return result;
}
