/* The runtimes that compile code as they go, and what each needs for stacks to get through that code. */
#pragma once

#include "code/files.h"

struct jit_runtime {
    const char *name;
    const char *library, *symbol; /* either shows that a file is the runtime; NULL if unused */
    /* Without this among its options, its code uses the frame pointer for other things. NULL if it never
     * does. */
    const char *frame_pointer_option;
    const char *advice;    /* completes "To see them, ..." */
    bool leaves_out_names; /* its perf map may lack whole functions, unless that advice is followed */
    /* A function of its own that stands for any interpreted one, and the option that tells those apart. */
    const char *interpreter, *interpreter_option;
};

/* NULL if the file is none of them. */
const struct jit_runtime *jit_runtime_in(const struct file *file);

/* A runtime, as one process has set it up. */
struct jit {
    const struct jit_runtime *runtime;
    bool omits_frame_pointer, hides_interpreted;
};

struct jit jit_of_process(const struct jit_runtime *runtime, pid_t tid);
