/* The part of a summary's results that is about the heap. */
#pragma once

#include "base/vector.h"
#include "event/event.h"
#include "summary/histogram.h"

/* In a sampled trace these are weighted estimates, which is why the counts are not whole. */
struct heap_totals {
    /*
     * The types alternate so that the compiler does not update two members with one vector instruction. Such
     * a load stalls after a free, which has just stored only one of the two.
     */
    double allocations;
    uint64_t allocated_bytes;
    double live_blocks;
    uint64_t live_bytes;
    double allocated_variance, live_variance; /* of the two byte figures; 0 if exact */
    double allocations_variance;
};

/* Sites. A site holds the sums for one origin, which is a stack on one thread in one kind of step. */

struct origin {
    stack_id stack;
    uint32_t kind, thread; /* indexes into results.kinds and results.threads */
};

struct heap_site {
    struct origin origin;
    struct heap_totals heap;
    uint64_t current_bytes; /* the part of heap.live_bytes in processes that still run */
    uint64_t bytes_at_peak; /* its part of results.heap.peak_bytes */
    double short_lived;     /* blocks freed within SHORT_LIFE_NS */
    uint64_t block_count;   /* the allocations that were seen, so never weighted */
    uint64_t peak_number;   /* private to heap_sums.c */
};

#define SHORT_LIFE_NS 100000

struct heap_results {
    struct heap_totals totals;
    double frees;
    uint64_t unknown_frees, failed;
    uint64_t missed_frees;  /* an address was handed out again while its block was live */
    uint64_t current_bytes; /* live in processes that still run */
    uint64_t peak_bytes, peak_time;
    double peak_variance;
    struct log2_histogram sizes, lifetimes;
    VECTOR(struct heap_site) sites;
};
