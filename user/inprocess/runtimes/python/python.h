/*
 * What the parts of the stub that deal with CPython share. Unlike the rest, they call functions of the
 * process: CPython's own, and only where its documentation or its tracemalloc module shows that to be safe.
 */
#pragma once

#include "inprocess/hooks/stub.h"
#include "runtimes/python/frames.h"
#include "runtimes/python/hooks.h"

#pragma GCC visibility push(hidden)

PYTHON_INLINE const __u8 *python_load(struct python_memory *memory, __u64 address, __u8 size)
{
    (void)memory;
    (void)size;
    return (const __u8 *)address;
}

/* PyMemAllocatorEx */
struct python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

typedef void *python_loop(uint64_t thread, uint64_t frame, int is_throw);
typedef void *python_callback(void *self, void *const *arguments, long count);

/* PyMethodDef */
struct python_method {
    const char *name;
    python_callback *function;
    int flags;
    const char *doc;
};

typedef uint64_t python_own_thread(void), python_running_thread(void);
typedef int python_is_finalizing(void);
typedef const char *python_allocator_name(void);
typedef void python_get_allocator(int domain, struct python_allocator *allocator);
typedef python_get_allocator python_set_allocator;
typedef python_loop *python_get_loop(uint64_t interp);
typedef void python_set_loop(uint64_t interp, python_loop *loop);
typedef void *python_sys_object(const char *name);
typedef void *python_get_attribute(void *object, const char *name);
typedef void *python_call_method(void *object, const char *name, const char *format, ...);
typedef void *python_new_function(struct python_method *method, void *self, void *module, void *class);
typedef long python_as_long(void *object);
typedef void python_retain(void *object), python_release(void *object);
typedef void *python_has_error(void);
typedef void python_clear_error(void);

#define DESCRIPTION ((const struct python_description *)hook_globals.interpreter.description)
#define LAYOUT (&DESCRIPTION->layout)
/* PYTHON(retain)(object) calls Py_IncRef. */
#define PYTHON(member) ((python_##member *)DESCRIPTION->member)
#define WANTED(name) __atomic_load_n(&hook_globals.interpreter.name, __ATOMIC_RELAXED)

enum {
    ALLOCATOR_DOMAINS = 3,
    MATCH_CACHE_SIZE = 4096,
    MONITORED_EVENTS = 6
};

struct python_state {
    /* objects.c */
    /* By PyMemAllocatorDomain: the functions that ours pass calls on to, and ours. */
    struct python_allocator theirs[ALLOCATOR_DOMAINS], ours[ALLOCATOR_DOMAINS];
    _Atomic bool are_objects_hooked;
    uintptr_t latest_raw_block;
    uint64_t largest_object;
    /* loop.c and monitoring.c */
    python_loop *other_loop;
    void *disable; /* sys.monitoring.DISABLE, while we are a tool of it */
    _Atomic bool is_changing_tools;
    int tool;
    long event_bits[MONITORED_EVENTS];
    struct python_method methods[MONITORED_EVENTS];
    /* steps.c */
    uint64_t noticed_salt[PYTHON_NOTICE_COUNT];
    uint64_t matches[MATCH_CACHE_SIZE];
};

_Static_assert(sizeof(struct python_state) <= sizeof(hook_globals.interpreter.state), "python_state");

#define STATE ((struct python_state *)hook_globals.interpreter.state)

static inline uint64_t python_wanted_groups(void)
{
    return WANTED(is_on) ? WANTED(step_groups) : 0;
}

/* Each of these two may be called again, and needs the GIL. */
void objects_hook(void);
void loop_hook(void);

/* For 3.12 and later. It runs Python's own machinery, so the thread must be about to run Python code. */
void monitoring_start(void);

/* The group of the first pattern that names this code object, if that group is wanted; or 0. */
unsigned steps_group_of(uint64_t code);
/* Whether any pattern does, wanted or not. */
bool steps_is_named(uint64_t code);
bool steps_can_suspend(uint64_t code);
/* `flags` are those of abi/frame_steps.h. */
void steps_report(unsigned group, enum python_trap trap, uint64_t code, uint64_t frame, unsigned flags);
/* Says it once, for each wanted group. */
void steps_notice(enum python_notice notice);

#pragma GCC visibility pop
