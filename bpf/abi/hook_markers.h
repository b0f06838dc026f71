/*
 * Hooks on the markers of heapstep.h. The long no-op of each becomes a jump to a landing, which calls the
 * stub.
 *
 * A marker's report must tell where its stack ends, so that its fiber is known. The stub does not walk for
 * that. The first hit at each *place*, which is a marker and a stack pointer on a thread's own stack, takes
 * the uprobe. heapstep adds what BPF found to the pool, and later hits there copy it into the ring.
 */
#pragma once

#include "abi/hooks.h"

enum {
    HOOK_MARKER_VALUES = 3,
    HOOK_RED_ZONE = 128
};

/* One hooked marker. It lies in its landing. */
struct hook_marker_site {
    __u64 address;
    __u64 constants_start, constants_end; /* the read-only data of its file */
    __u8 texts, stack_pointers;           /* a bit for each value that is one */
    __u16 site; /* as probes.h numbers them. Each heapstep that uses the landing writes its own. */
    __u32 padding;
};

/* What the landing has put on the stack. It ends at the marker's own stack pointer. */
struct hook_marker_frame {
    const struct hook_marker_site *site;
    __u64 values[HOOK_MARKER_VALUES];
    __u8 red_zone[HOOK_RED_ZONE];
};

/* A HOOK_MARKER that is reported by the uprobe has the address of this. */
struct hook_marker_hit {
    __u64 values[HOOK_MARKER_VALUES];
    __u64 ip, sp, fp, place_key;
    __u32 site, texts;
};

/* As a RECORD_REPORT has them. The lowest bit of the top stands for REPORT_ON_MAIN_STACK. */
struct hook_stack_ends {
    __u64 end, last_address, top;
};

/* Written without a lock: `check` mixes the key with the rest, so a torn entry is only a miss. */
struct hook_place {
    __u64 check;
    struct hook_stack_ends ends;
};

enum {
    HOOK_PLACES = 1 << 13,
    HOOK_PLACE_WAYS = 4
};

static inline __u64 hook_place_index(__u64 key)
{
    return key % (HOOK_PLACES / HOOK_PLACE_WAYS) * HOOK_PLACE_WAYS;
}

static inline __u64 hook_place_check(__u64 key, const struct hook_stack_ends *ends)
{
    return key + ends->end * 3 + ends->last_address * 5 + ends->top * 7;
}

/* A HOOK_MARKER in a ring. It starts as a struct hook_report does, and its texts follow. */
struct hook_marker_report {
    __u8 kind, padding[3];
    __u32 length;
    __u64 ticks;
    __u64 sp, last_value;
    struct hook_stack_ends ends;
    __u16 site, text_lengths[2], more_padding;
};
