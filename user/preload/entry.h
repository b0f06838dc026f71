/* An allocator function that the library stands in front of, and how to find the one behind it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/*
 * Every allocator function takes at most five integers or pointers, which both of our architectures pass in
 * registers. So one signature serves them all, and a sixth argument, which they ignore, names the entry.
 */
struct entry;
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e
#define ARGUMENTS a, b, c, d, e
typedef uintptr_t entry_function(PARAMETERS, struct entry *entry);

enum entry_shape {
    ALLOCATES,        /* returns the block */
    STORES,           /* stores the block through `a`, and returns 0 */
    RESIZES,          /* takes the old block as `a`, and returns the new one */
    RESIZES_OR_FREES, /* the same, but frees the old block on failure too */
    RESIZES_IN_PLACE, /* takes the block as `a`, and returns its size */
    FREES,            /* takes the block as `a` */
};

struct entry {
    entry_function *unsampled; /* takes the calls of no interest: `next` itself, where that is safe */
    entry_function *next;      /* the definition that ours hides */
    bool is_left_to_malloc;    /* the C++ runtime's own operator new */
    enum entry_shape shape;
    const char *name;
    void *wrapper;
};

/* From wrappers.c; ends with NULL. */
extern struct entry *const entries[];

/* Fills in every entry. This allocates, so the caller must let nested calls through. */
void entries_resolve(void);

#pragma GCC visibility pop
