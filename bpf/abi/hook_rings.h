/*
 * The memory through which hooks report every call without a trap. A process shares it with heapstep, and
 * with the children that it forks. Each side checks all that it reads here.
 *
 * A thread takes a *chunk* from the pool, appends reports to it, and closes it when it is full. heapstep
 * reads it meanwhile and then gives it back. Whatever cannot be done here is done by the stub's uprobe
 * instead: when the pool is empty, the stack is not the thread's own, or a frame is unusual. So no thread
 * ever waits for the reader, and a dead reader blocks nothing.
 *
 * The reader does not wait either. A free is stamped and published before the block is given up, and an
 * allocation before its block is returned. So a report that is published late, because its thread was
 * stopped, has caused nothing yet, and may be dated later than its stamp.
 *
 * The stub has no unwind tables. It looks each return address up in `rules`, and if that fails the uprobe
 * takes the stack. heapstep then adds the rules of that stack's addresses. The keys are salted, as other code
 * may come to lie at an address, in this process or in a relative.
 *
 * The stub adds an interpreter's frames too, but only BPF describes their code. So a stack with code that is
 * not among `sent_stacks` goes by the uprobe, after which the stub enters that code there.
 */
#pragma once

#include "abi/hook_markers.h"

enum {
    HOOK_CHUNKS = 512,
    HOOK_CHUNK_BYTES = 8192 - 64,
    HOOK_RULE_BITS = 16,
    HOOK_RULE_WAYS = 4,
    HOOK_SENT_STACKS = 1 << 15,
    HOOK_MAX_DEPTH = 256
};

/* A HOOK_STACK. Its addresses follow, and then its interpreted frames. The fields are a stack_record's. */
struct hook_stack_report {
    __u8 kind, record_flags;
    __u8 interpreted_depth, lacks_interpreted;
    __u32 length;
    __u64 ticks, image, interpreter, code_salt, reference, padding;
};

_Static_assert(sizeof(struct hook_stack_report) == sizeof(struct hook_report), "hook_stack_report");
_Static_assert(HOOK_MAX_DEPTH + INTERPRETED_MAX_DEPTH <= STACK_MAX_DEPTH, "a stack_record");

struct hook_chunk {
    __u64 token; /* of the process that has taken it; written last */
    __u64 thread_pointer;
    __u32 used, is_closed;
    _Alignas(64) __u8 bytes[HOOK_CHUNK_BYTES];
};

enum hook_rule_kind {
    HOOK_RULE_FROM_SP = 1,
    HOOK_RULE_FROM_FP,
    HOOK_RULE_WHOLE, /* the stack ends here */
    HOOK_RULE_SHORT, /* nobody can go on from here */
    HOOK_RULE_UNUSUAL
};

/* One word, so that it is never read half written. Offsets count words. */
union hook_rule {
    struct {
        __u64 kind : 3;
        __u64 fp_below_cfa : 7; /* 0 if the frame pointer is not saved */
        __u64 cfa_offset : 16;
        __u64 check : 38;
    };
    __u64 word;
};

static inline __u64 hook_mix(__u64 value)
{
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

/* The rule is in one of the HOOK_RULE_WAYS entries from this one on. */
static inline __u64 hook_rule_index(__u64 key)
{
    return key >> (64 - HOOK_RULE_BITS) & ~(__u64)(HOOK_RULE_WAYS - 1);
}

static inline __u64 hook_rule_check(__u64 key)
{
    return key & ((1ULL << 38) - 1);
}

struct hook_pool {
    __u64 taken[HOOK_CHUNKS / 64];
    _Alignas(64) __u64 missed_rules;
    _Alignas(4096) union hook_rule rules[1 << HOOK_RULE_BITS];
    __u64 sent_stacks[HOOK_SENT_STACKS]; /* their hashes; one that is pushed out is just sent again */
    struct hook_place places[HOOK_PLACES];
    struct hook_chunk chunks[HOOK_CHUNKS];
};
