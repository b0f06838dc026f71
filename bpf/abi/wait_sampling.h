/*
 * How waits are sampled when the period is above 1. A stack is too costly to take at every switch, and yet a
 * rare long wait must show. Its length is known only at its end, when BPF can no longer read its stack, since
 * the sleeper is not the current task. So a wait has two ways to be recorded.
 *
 * It may be *drawn* as its thread blocks. Its weight is how many waits it then stands for, and its chance is
 * one in that. The weight is 1 at a place where the thread seldom blocks, and rises to the period where it
 * often does. It depends only on what came before, so the sums are unbiased.
 *
 * A wait whose weight is above 1 is also *watched*, whether it was drawn or not: BPF puts its registers in a
 * table that user space looks through every few milliseconds. If the wait has lasted unusually long by then,
 * user space reads the sleeper's stack from outside, and the wait is *found*. A found wait counts once, from
 * its beginning, and its draw is forgotten. User space does not know which were drawn, so the others are
 * still a fair sample of the waits that were not found. A reader that is late, or leaves some out, therefore
 * makes the error larger, but adds no bias.
 *
 * The waits that are drawn cannot tell of the error from a rare kind of wait that none of them is, and that
 * is too short to be found. So BPF sums the variance that the longer of all waits cause, drawn or not, in
 * square microseconds. It sends a thread's sum at the end of its next recorded wait.
 *
 * Two costs are reported, but are in no process's budget. One is that of the draws beyond the period's, which
 * their spacing bounds; against a share of its CPU time, a process that mostly sleeps could afford none. The
 * other is that of the hooks for waits that are not drawn, most of which every task on the host pays anyway.
 *
 * An entry's `since` settles the race between the reader and the wake-up. Each tries to swap it for 0. If the
 * reader wins, the thread was asleep all the while that its stack was read, and BPF, which loses, reports the
 * end of that wait. The reader takes the time before its swap, so its record comes before that end.
 */
#pragma once

#include "abi/types.h"

enum {
    /* Apart from bursts, a thread gets one draw more than the period gives, at each place, this often. */
    LEAST_DRAW_SPACING_US = 40000,
    LEAST_PATIENCE_US = 10000,
    WATCHED_WAIT_BITS = 12,
    WATCHED_WAIT_COUNT = 1 << WATCHED_WAIT_BITS,
    WATCH_BEING_WRITTEN = 1
};

/* It fills its cache lines, so that threads on different CPUs do not slow each other. */
struct watched_wait {
    __u64 since;            /* when it began; or 0 for a free entry, or WATCH_BEING_WRITTEN */
    __u64 serial;           /* of its process */
    __u64 ip, sp, fp, link; /* `sp` is 0 if no stack is wanted */
    __u32 tid;
    __u32 patience_us; /* it is not found before it has lasted this long */
    __u16 slot;
    __s16 syscall; /* or -1 outside one */
    __u32 flags;   /* enum sched_flags */
    __u64 thread_pointer, padding[7];
};

/* There is one of these. */
struct watched_waits {
    struct watched_wait entries[WATCHED_WAIT_COUNT];
    __u64 is_in_use; /* BPF sets it with each entry, and the reader clears it */
};

_Static_assert(sizeof(struct watched_wait) == 128, "watched_wait");
