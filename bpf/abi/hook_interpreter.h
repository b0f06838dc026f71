/*
 * Hooks in an interpreter, which see its small objects and the calls of its functions.
 *
 * These change no code. The interpreter has functions that replace its allocator and its loop, and the stub
 * calls them, on a thread that was borrowed at a place where that is allowed; this is its *errand*. Only the
 * interpreter's own threads can safely undo it. So the one patch is a *switch* in the stub's memory, which
 * whoever restores the process turns off. The hooks take themselves out when they next run and find it so.
 */
#pragma once

#include "abi/types.h"

enum {
    HOOK_DESCRIPTION_WORDS = 512,
    HOOK_INTERPRETER_STATE_WORDS = 4352
};

/* Objects are sampled as the heap's blocks are, and so may all be seen. */
#define HOOK_AS_HEAP 1ULL

/* What came of an errand's attempt to hook the allocator. */
enum hook_object_status {
    OBJECTS_UNTRIED,
    OBJECTS_HOOKED,
    OBJECTS_IN_HEAP, /* the interpreter has been told to use malloc for them */
    OBJECTS_TAKEN    /* something else has replaced or wrapped its allocator */
};

/* Running totals of what the interpreter would have done by a quicker way, but for the hooks. */
struct hook_slowed {
    __u64 calls;
    __u64 objects; /* an estimate */
};

/* A child inherits it, with the hooks themselves. */
struct hook_interpreter {
    /* heapstep writes these. The size comes last, and is 0 until the description is whole. */
    __u64 is_on;
    __u64 code_start, code_size;
    __u64 object_interval; /* the mean bytes between samples, or HOOK_AS_HEAP; 0 if they are not wanted */
    __u64 step_groups;     /* those that are wanted */
    __u64 domain;
    __u64 description[HOOK_DESCRIPTION_WORDS];
    /* The stub writes these. */
    __u64 object_status;
    struct hook_slowed slowed;
    __u64 state[HOOK_INTERPRETER_STATE_WORDS];
};
