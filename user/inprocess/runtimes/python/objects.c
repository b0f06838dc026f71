/*
 * Small objects. CPython keeps its allocator's functions in a table, and ours take their places there. A
 * probe or a patch would miss most calls, since an optimised build has copies of those functions inlined
 * everywhere, which it uses only as long as the table is unchanged.
 *
 * A program makes tens of millions of such calls a second. Nearly all take a subtraction or one look at the
 * table of samples, and then a jump.
 */
#include "inprocess/hooks/gaps.h"
#include "inprocess/runtimes/python/python.h"

enum {
    /* PyMemAllocatorDomain */
    DOMAIN_RAW,
    DOMAIN_MEM,
    DOMAIN_OBJECT,
    /* Anything larger, or empty, goes on to malloc, and is the heap's. */
    LARGEST_SMALL_OBJECT = 512,
    /* What the checks of `python -X dev` add before each block, and in all. */
    DEBUG_HEADER = 16,
    DEBUG_PADDING = 24,
    IDLE_GAP = 16 << 10
};

#define SLOW_PATH static __attribute__((noinline))
#define FAST_PATH static inline __attribute__((always_inline))

/* Without a GIL, threads would fight over one counter. */
FAST_PATH struct hook_counter *counter_of(bool has_gil)
{
    uint32_t offset = has_gil ? 0 : hook_counter_offset((uint64_t)__builtin_frame_address(0));
    return (struct hook_counter *)((char *)hook_wiped.object_counters + offset);
}

FAST_PATH bool goes_unsampled(struct hook_counter *counter, uint64_t size)
{
    uint64_t rest;
    if (__builtin_sub_overflow(counter->gap, size, &rest))
        return false;
    counter->gap = rest;
    return true;
}

/* The number of the domain is in bits that have no part in choosing a block's cell. */
FAST_PATH bool may_be_known(const void *block)
{
    return samples_mask((uintptr_t)block) || WANTED(object_interval) == HOOK_AS_HEAP;
}

static void *spy_on_realloc(void *context, void *block, size_t size)
{
    STATE->latest_raw_block = (uintptr_t)block;
    return STATE->theirs[DOMAIN_RAW].realloc(context, block, size);
}

/* If tracemalloc has wrapped them meanwhile, they stay in, and pass every call on. */
static void unhook(void)
{
    struct python_allocator now;
    for (int domain = 0; domain < ALLOCATOR_DOMAINS; domain++) {
        PYTHON(get_allocator)(domain, &now);
        if (now.realloc != STATE->ours[domain].realloc)
            return;
    }
    if (!atomic_exchange(&STATE->are_objects_hooked, false))
        return;
    for (int domain = 0; domain < ALLOCATOR_DOMAINS; domain++)
        PYTHON(set_allocator)(domain, &STATE->theirs[domain]);
}

/* The mean bytes between samples, HOOK_EXACT, or HOOK_NOT_SAMPLED while nobody wants to know. */
static uint64_t current_interval(void)
{
    uint64_t interval = WANTED(is_on) ? WANTED(object_interval) : 0;
    if (!interval)
        unhook();
    if (!interval || !SETTING(token))
        return HOOK_NOT_SAMPLED;
    return interval == HOOK_AS_HEAP ? SETTING(interval) : interval;
}

/* For a block that is larger than the counter's gap. Returns the interval by which it is sampled, as above.
 */
static uint64_t draw(struct hook_counter *counter, uint64_t size)
{
    uint64_t interval = current_interval(), mean = counter->interval;
    if (interval == HOOK_EXACT || interval == HOOK_NOT_SAMPLED) {
        *counter = (struct hook_counter){interval == HOOK_EXACT ? 0 : IDLE_GAP};
        return size - 1 < STATE->largest_object ? interval : HOOK_NOT_SAMPLED;
    }
    uint64_t random = mean ? counter->random : hook_mix(SETTING(token) + hook_mix((uint64_t)counter));
    /* The first gap has yet to be drawn. */
    if (!mean && size > gap_draw(&random, interval))
        mean = interval;
    *counter = (struct hook_counter){gap_draw(&random, interval), interval};
    counter->random = random;
    hook_globals.interpreter.slowed.objects += mean / size;
    return mean && size - 1 < STATE->largest_object ? mean : HOOK_NOT_SAMPLED;
}

static uint64_t key_of(const void *block)
{
    return hook_block_key((uint64_t)block, (uint32_t)WANTED(domain));
}

/* A macro, so that it is the calling function's own frame. That was jumped to, so its caller is CPython. */
#define CALLER                                                                                               \
    ((struct walk_origin){(uint64_t)__builtin_frame_address(0) + 16, (uint64_t)__builtin_return_address(0),  \
                          *(const uint64_t *)__builtin_frame_address(0)})

static void report(struct walk_origin caller, struct hook_report *report, bool is_exact)
{
    report->record_flags = (__u8)(WANTED(domain) << RECORD_DOMAIN_SHIFT);
    report->sp = caller.sp;
    reports_send(is_exact ? threads_find_own() : NULL, caller, report);
}

static void *report_block(struct walk_origin caller, void *block, uint64_t size, uint64_t interval)
{
    if (!block || interval == HOOK_NOT_SAMPLED)
        return block;
    if (WANTED(object_interval) != HOOK_AS_HEAP || SETTING(interval) != HOOK_EXACT)
        samples_add(key_of(block));
    struct hook_report news = {HOOK_ALLOC, .flags = HOOK_WANTS_STACK, .interval = interval,
                               .address = (uint64_t)block, .size = size};
    report(caller, &news, interval == HOOK_EXACT);
    return block;
}

/* Returns whether its free is to be reported. */
static bool forget(const void *block)
{
    uint64_t key = key_of(block), interval = block ? current_interval() : HOOK_NOT_SAMPLED;
    if (interval == HOOK_NOT_SAMPLED || interval == HOOK_EXACT)
        return interval == HOOK_EXACT;
    if (WANTED(object_interval) == HOOK_AS_HEAP)
        return sampling_forget(key);
    sample_slot *slot = samples_find(key);
    if (slot)
        samples_remove(slot);
    return slot || (samples_mask(key) & SAMPLES_OVERFLOWED && samples_cell(key));
}

static void report_free(struct walk_origin caller, const void *block)
{
    report(caller, &(struct hook_report){HOOK_FREE, .address = (uint64_t)block},
           WANTED(object_interval) == HOOK_AS_HEAP && SETTING(interval) == HOOK_EXACT);
}

/* The one whose function is called, and the counter. They come last, so that the other arguments stay put. */
#define SLOW_ARGUMENTS const struct python_allocator *theirs, struct hook_counter *counter

SLOW_PATH void *malloc_slowly(void *context, size_t size, SLOW_ARGUMENTS)
{
    uint64_t interval = draw(counter, size);
    if (interval == HOOK_NOT_SAMPLED)
        return theirs->malloc(context, size);
    return report_block(CALLER, theirs->malloc(context, size), size, interval);
}

SLOW_PATH void *calloc_slowly(void *context, size_t count, size_t size, SLOW_ARGUMENTS)
{
    uint64_t interval = draw(counter, count * size);
    if (interval == HOOK_NOT_SAMPLED)
        return theirs->calloc(context, count, size);
    return report_block(CALLER, theirs->calloc(context, count, size), count * size, interval);
}

/* A block that has come from malloc stays there, however small it gets. Only a raw call tells of that. */
SLOW_PATH void *realloc_slowly(void *context, void *old, size_t size, SLOW_ARGUMENTS)
{
    uint64_t interval = goes_unsampled(counter, size) ? HOOK_NOT_SAMPLED : draw(counter, size);
    if (may_be_known(old) && forget(old))
        report_free(CALLER, old);
    if (interval == HOOK_NOT_SAMPLED)
        return theirs->realloc(context, old, size);
    STATE->latest_raw_block = 0;
    void *block = theirs->realloc(context, old, size);
    bool is_in_heap = old && (uintptr_t)old - STATE->latest_raw_block <= DEBUG_HEADER;
    return is_in_heap ? block : report_block(CALLER, block, size, interval);
}

SLOW_PATH void free_slowly(void *context, void *block, const struct python_allocator *theirs)
{
    if (forget(block))
        report_free(CALLER, block);
    theirs->free(context, block);
}

/* CPython has already refused a calloc whose product is too large. */
#define DEFINE_ALLOCATOR(name, domain, has_gil)                                                              \
    static void *name##_malloc(void *context, size_t size)                                                   \
    {                                                                                                        \
        if (__builtin_expect(goes_unsampled(counter_of(has_gil), size), 1))                                  \
            return STATE->theirs[domain].malloc(context, size);                                              \
        return malloc_slowly(context, size, &STATE->theirs[domain], counter_of(has_gil));                    \
    }                                                                                                        \
    static void *name##_calloc(void *context, size_t count, size_t size)                                     \
    {                                                                                                        \
        if (__builtin_expect(goes_unsampled(counter_of(has_gil), count * size), 1))                          \
            return STATE->theirs[domain].calloc(context, count, size);                                       \
        return calloc_slowly(context, count, size, &STATE->theirs[domain], counter_of(has_gil));             \
    }                                                                                                        \
    static void *name##_realloc(void *context, void *block, size_t size)                                     \
    {                                                                                                        \
        if (!may_be_known(block) && goes_unsampled(counter_of(has_gil), size))                               \
            return STATE->theirs[domain].realloc(context, block, size);                                      \
        return realloc_slowly(context, block, size, &STATE->theirs[domain], counter_of(has_gil));            \
    }                                                                                                        \
    static void name##_free(void *context, void *block)                                                      \
    {                                                                                                        \
        if (__builtin_expect(!may_be_known(block), 1))                                                       \
            STATE->theirs[domain].free(context, block);                                                      \
        else                                                                                                 \
            free_slowly(context, block, &STATE->theirs[domain]);                                             \
    }                                                                                                        \
    static void name##_choose(void)                                                                          \
    {                                                                                                        \
        struct python_allocator *ours = &STATE->ours[domain];                                                \
        ours->malloc = name##_malloc;                                                                        \
        ours->calloc = name##_calloc;                                                                        \
        ours->realloc = name##_realloc;                                                                      \
        ours->free = name##_free;                                                                            \
    }

DEFINE_ALLOCATOR(mem, DOMAIN_MEM, true)
DEFINE_ALLOCATOR(object, DOMAIN_OBJECT, true)
DEFINE_ALLOCATOR(threaded_mem, DOMAIN_MEM, false)
DEFINE_ALLOCATOR(threaded_object, DOMAIN_OBJECT, false)

/* What follows `start` in the text, or NULL if it does not begin so. */
static const char *past(const char *text, const char *start)
{
    for (; text && *start; text++, start++)
        if (*text != *start)
            return NULL;
    return text;
}

/* The name is NULL if the functions are not CPython's own. Whoever has put theirs in may take ours out. */
static enum hook_object_status hook(const char *name)
{
    const char *variant = past(name, "pymalloc");
    if (!variant && !past(name, "mimalloc"))
        return past(name, "malloc") ? OBJECTS_IN_HEAP : OBJECTS_TAKEN;
    STATE->largest_object = !variant ? UINT64_MAX : LARGEST_SMALL_OBJECT - (*variant ? DEBUG_PADDING : 0);
    for (int domain = 0; domain < ALLOCATOR_DOMAINS; domain++) {
        PYTHON(get_allocator)(domain, &STATE->theirs[domain]);
        STATE->ours[domain] = STATE->theirs[domain];
    }
    if (variant)
        STATE->ours[DOMAIN_RAW].realloc = spy_on_realloc;
    (DESCRIPTION->is_free_threaded ? threaded_mem_choose : mem_choose)();
    (DESCRIPTION->is_free_threaded ? threaded_object_choose : object_choose)();
    for (int domain = 0; domain < ALLOCATOR_DOMAINS; domain++)
        PYTHON(set_allocator)(domain, &STATE->ours[domain]);
    STATE->are_objects_hooked = true;
    return OBJECTS_HOOKED;
}

void objects_hook(void)
{
    for (unsigned i = 0; i < HOOK_COUNTERS; i++)
        hook_wiped.object_counters[i].gap = hook_wiped.object_counters[i].interval = 0;
    hook_globals.interpreter.object_status =
        STATE->are_objects_hooked ? OBJECTS_HOOKED : hook(PYTHON(allocator_name)());
}
