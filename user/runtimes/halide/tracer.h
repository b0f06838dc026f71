/* What heapstep knows of Halide in one process. Private to this folder. */
#pragma once

#include "base/table.h"
#include "runtimes/halide/file.h"
#include "runtimes/halide/profiler.h"
#include "runtimes/runtime.h"

/* The values of --halide-thread. */
enum halide_thread_choice {
    HALIDE_KEEP_THREAD,
    HALIDE_STOP_THREAD
};

struct known_file {
    module_id module;
    const struct halide_file *halide;
};

/* A sampling thread that is to be stopped once it runs. */
struct stop_request {
    struct halide_profiler profiler;
    bool is_for_jit;
    uint64_t first_asked;      /* 0: not yet */
    uint64_t exits_when_asked; /* how many of the process's threads had ended by then */
};

struct current_func {
    string_id pipeline, func;
    uint32_t active_threads;
    bool is_own_call;
    bool is_profiler_thread; /* then the rest is 0 */
};

struct totals {
    uint64_t allocated_bytes;
    uint32_t allocations, runs;
    uint32_t window; /* how often the probes had come back when these were read */
};

struct halide {
    /* tracer.c keeps these. */
    struct halide_view *view; /* BPF's */
    VECTOR(struct known_file) files;
    VECTOR(struct stop_request) stop_requests;
    unsigned group;
    bool has_jit;

    /* records.c and samples.c keep these. */
    struct table current;  /* tid to the struct current_func of its next sample */
    struct table totals;   /* a pipeline or Func to its struct totals, as last sent */
    struct table profiled; /* a set of pipelines' names */
    struct table workers;  /* a set of the tids whose last telling stack was in Halide's code */
    bool has_warned_of_overlap;
};

extern const struct runtime_tracer halide_tracer;

/* records.c */
void halide_decode(void *state, const struct decoded_process *process, const struct runtime_record *header);
/* samples.c */
void halide_label_sample(void *state, const struct decoded_process *process, struct event *sample);
