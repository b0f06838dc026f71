/* The exported functions. Most calls cost a subtraction, or a load from the filter, and then a jump. */
#include <string.h>

#include "preload/sampler.h"

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* An overflow makes the call fail; it must not pass for a resize to 0, which frees. */
INLINE uint64_t product(uint64_t count, uint64_t size)
{
    uint64_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? UINT64_MAX : bytes;
}

INLINE uint64_t copy_size(uintptr_t text, size_t limit)
{
    if (!text)
        return 0;
    return (limit == SIZE_MAX ? strlen((const char *)text) : strnlen((const char *)text, limit)) + 1;
}

INLINE uintptr_t allocate(PARAMETERS, struct entry *entry, enum entry_shape shape, uint64_t size)
{
    bool is_due = __builtin_sub_overflow(sampler.gap, size, &sampler.gap);
    if (UNLIKELY(is_due) || (shape != ALLOCATES && shape != STORES && UNLIKELY(samples_mask(a)))) {
        sampler.size = size;
        return sampler_allocate(ARGUMENTS, entry);
    }
    return entry->unsampled(ARGUMENTS, entry);
}

INLINE uintptr_t allocate_object(PARAMETERS, struct entry *entry)
{
    if (entry->is_left_to_malloc)
        return entry->next(ARGUMENTS, entry);
    return allocate(ARGUMENTS, entry, ALLOCATES, a);
}

/* Nesting does not matter here: the outermost call removes the sample. */
INLINE uintptr_t release(PARAMETERS, struct entry *entry)
{
    if (UNLIKELY(samples_mask(a)))
        return sampler_free(ARGUMENTS, entry);
    return entry->unsampled(ARGUMENTS, entry);
}

/* The C names differ from the exported ones, whose real prototypes are in libc's headers. */
#define DEFINE(function, entry_shape, first_handler, call)                                                   \
    static uintptr_t wrap_##function(PARAMETERS);                                                            \
    static struct entry entry_##function = {.unsampled = (first_handler),                                    \
                                            .shape = (entry_shape),                                          \
                                            .name = #function,                                               \
                                            .wrapper = wrap_##function};                                     \
    static uintptr_t wrap_##function(PARAMETERS)                                                             \
    {                                                                                                        \
        struct entry *entry = &entry_##function;                                                             \
        return call;                                                                                         \
    }                                                                                                        \
    uintptr_t export_##function(PARAMETERS) __asm__(#function)                                               \
        __attribute__((alias("wrap_" #function), visibility("default")));

#define WRAP(function, shape, size)                                                                          \
    DEFINE(function, shape, sampler_pass, allocate(ARGUMENTS, entry, shape, size))
#define WRAP_NEW(function) DEFINE(function, ALLOCATES, sampler_pass, allocate_object(ARGUMENTS, entry))
#define WRAP_FREE(function) DEFINE(function, FREES, sampler_free, release(ARGUMENTS, entry))
#include "preload/functions.h"

#undef DEFINE
#define DEFINE(function, ...) &entry_##function,
struct entry *const entries[] = {
#include "preload/functions.h"
    NULL,
};
