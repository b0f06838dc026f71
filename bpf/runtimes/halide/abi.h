/* The contract between Halide's BPF code and user/runtimes/halide. */
#pragma once

#include "abi/records.h"
#include "abi/runtimes.h"

enum halide_layout {
    HALIDE_NO_LAYOUT,
    HALIDE_GLOBAL,   /* Halide 13 to 17: one current Func for the whole process */
    HALIDE_INSTANCE, /* from 18: one for each call of a pipeline */
};

/* Offsets in halide_profiler_state. */
enum {
    HALIDE_GLOBAL_SLEEP_MS = 8,
    HALIDE_GLOBAL_CURRENT_FUNC = 16,
    HALIDE_GLOBAL_PIPELINES = 24,
    HALIDE_GLOBAL_THREAD = 40,
    HALIDE_INSTANCE_PIPELINES = 8,
    HALIDE_INSTANCE_THREAD = 16,
    HALIDE_INSTANCE_INSTANCES = 24,
    HALIDE_INSTANCE_SLEEP_US = 40,
    HALIDE_INSTANCE_SHUTDOWN = 44,
    HALIDE_REMOTE_STATE = 32,
    HALIDE_STATE_SIZE = 48,
};

/* In the global layout, this value of the current Func asks Halide's sampling thread to end. */
enum {
    HALIDE_GLOBAL_PLEASE_STOP = -2
};

/* What the sampler needs to read Halide's current Func. It lies in the process's runtime_state. */
struct halide_view {
    __u64 state, layout;
    __u64 jit_state, jit_layout; /* user space finds these */
    __u16 jit_searches, is_in_jit_call;
    __u32 replaced_func; /* the current Func, when user space last wrote HALIDE_GLOBAL_PLEASE_STOP over it */
    __u64 last_pipeline; /* the address of its name */
};

_Static_assert(sizeof(struct halide_view) <= sizeof(struct runtime_state), "halide_view");

/* The operands of each of Halide's ACTION_RUNTIME probes. */
enum {
    HALIDE_OPERAND_HOOK,
    HALIDE_OPERAND_LAYOUT,
    HALIDE_OPERAND_ADDRESS,
    HALIDE_OPERAND_NAME, /* the pipeline's, at the start hook */
    HALIDE_OPERAND_COUNT
};

enum halide_hook {
    HALIDE_HOOK_START,       /* the address is the state's */
    HALIDE_HOOK_END,         /* the state's, or the instance's */
    HALIDE_HOOK_JIT_RUNTIME, /* libHalide may just have compiled its runtime */
    HALIDE_HOOK_JIT_START,
    HALIDE_HOOK_JIT_END, /* only if the address and the name are equal */
};

enum halide_record_kind {
    HALIDE_RECORD_CURRENT, /* just before a sample: what runs, and on how many threads */
    HALIDE_RECORD_FIGURES, /* at the end of a run: of each Func, then with no Func, of the pipeline */
    HALIDE_RECORD_EARLIER, /* the same at the start of a run, for what may have come before the trace */
    HALIDE_RECORD_UNKNOWN_LAYOUT,
    HALIDE_RECORD_JIT_MISSED, /* a call ended before the JIT's state had been found */
    HALIDE_RECORD_OWN_THREAD, /* just before a sample of the profiler's own sampling thread */
};

/* A name is copied because the JIT frees it. `text` is empty if its page was not in memory. */
struct halide_name {
    __u64 address;
    char text[120];
};

struct halide_record {
    struct runtime_record header; /* its flags are the halide_record_kind */
    struct halide_name pipeline, func;
    __u64 allocated_bytes, peak_bytes;
    __u32 allocations, func_index;
    __u32 runs; /* that the figures add up; 0 if they are of this run alone */
    __u32 active_threads;
    __u32 is_own_call; /* CURRENT: the instance lies on this thread's stack */
    __u32 padding;
};
