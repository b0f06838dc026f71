/* Finds Halide's JIT profiler in a process, and removes its sampling thread. Only this writes to a target. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "binary/binary.h"
#include "runtimes/halide/abi.h"

struct halide_profiler {
    uint64_t state;
    enum halide_layout layout;
};

/* Searches the code that is in no file. False unless there is exactly one. */
bool halide_find_jit_profiler(pid_t pid, struct halide_profiler *profiler);
/* Makes the sampling thread's function return at once, so that a thread which starts later ends at once.
 * Returns 1, or 0 if its code is not the file's, as when this has been done before. */
int halide_disable_thread_function(pid_t pid, struct binary *binary, uint64_t function, uint64_t bias);
bool halide_thread_has_started(pid_t pid, struct halide_profiler profiler);
/*
 * Asks a running thread to end, as Halide's own shutdown does, and tells BPF in `view` what the request has
 * replaced. Returns 1 if it asked, 0 if none has started.
 */
int halide_ask_thread_to_end(pid_t pid, struct halide_profiler profiler, struct halide_view *view);
