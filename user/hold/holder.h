/*
 * The life of one holder: a process that stops a task with ptrace for a moment, or repairs moved text, when
 * BPF asks. It is not a thread of heapstep, because a tracer that is stopped would keep its tracees stopped.
 */
#pragma once

#include "hold/text_repair.h"

/* Descriptors of BPF maps, and what else a holder shares with heapstep. */
struct holder_maps {
    int controls, processes, text_guards;
    int errands[MAX_HOLDERS];
    const struct breakpoint *breakpoints;
    int64_t clock_offset; /* by which our clock is ahead of BPF's */
};

/*
 * Runs in a new child. Each side sends a byte on `channel` when the other should look at the shared state
 * again; the holder's first says that it is ready. It ends when the channel is closed.
 */
__attribute__((noreturn)) void holder_run(const struct holder_maps *maps, unsigned index, int channel);
