/* How one target and its descendants are to be traced. */
#pragma once

#include <sys/types.h>

#include "event/precision.h"
#include "probes/probes.h"

/* How a process's allocator calls are caught. Each but the first is a file in heap_sources/. */
enum heap_mechanism {
    MECHANISM_CHEAPEST,
    MECHANISM_UPROBES,
    MECHANISM_USDT
};

struct heap_options {
    enum precision precision;
    enum heap_mechanism mechanism;
    uint64_t interval; /* the mean bytes between samples */
};

/* What a value of --heap says of those. Its budget is a matter apart. */
struct heap_options heap_options_of(enum heap_mode mode, uint64_t interval);

struct budget_options {
    double max_overhead_percent; /* 0: no budget */
    bool covers_steps;           /* steps and scheduler tracing may be dropped too, not only the heap */
};

/* It must outlive the capture. */
struct target_options {
    const struct probe_request *probes;
    struct heap_options heap;
    struct budget_options budget;
    bool ignore_children; /* follow new threads, but not new processes */
    bool allow_unmatched; /* a step or allocator that matches nothing is no error */
    /*
     * No probes on the loader, _exit or catch, which are slow to place. A library loaded later is probed once
     * a stack runs through it, and one that replaces another is noticed within ten seconds.
     */
    bool lazy_libraries;
};

struct launch_options {
    char *const *argv;
    const char *user; /* NULL: whoever called sudo */
    bool hold;
};
