/*
 * A runtime that keeps frames of its own, which the native unwinder cannot see. Its BPF code adds those to
 * each stack, as abi/records.h describes, and this is how user space learns what they mean. Unlike the steps
 * of a preset, they are always wanted. A file in the runtime's folder ends with REGISTER(interpreters, ...).
 */
#pragma once

#include <sys/types.h>

#include "abi/records.h"
#include "abi/runtimes.h"
#include "base/registry.h"
#include "binary/source.h"

/* The interpreter in one file. A runtime embeds it in what it has found there. */
struct interpreter {
    const struct interpreter_type *type;
    char *problem; /* whole sentences, if its frames cannot be read; or NULL */
    /* What each of the `slowed` in abi/hook_interpreter.h loses outside the stub, where no sample shows it.
     */
    double slowed_call_ns, slowed_object_ns;
};

/* A thread that stands still, so that its frames can be read from outside. */
struct resting_thread {
    pid_t tid;
    uint64_t thread_pointer, bias;
    /* Is given the description of each frame's code, and must copy what it keeps. */
    void (*add_code)(void *context, const struct code_record *code);
    void *context;
};

struct planner;
struct probe_request;
struct step_spec;

struct interpreter_type {
    enum bpf_runtime number;
    const char *module; /* the path that its frames have in a trace */
    const char *domain; /* of its small objects */
    const char *step_prefix;
    /* Fails unless what follows the prefix can name functions. */
    int (*check_step)(const char *name);
    /* These two are called for every file. The first adds the probes of GROUP_INTERPRETER. */
    void (*plan_loans)(struct planner *planner);
    void (*plan_step)(struct planner *planner, const struct step_spec *spec);
    /* NULL if the file has none. */
    struct interpreter *(*find)(struct binary *binary);
    void (*destroy)(struct interpreter *interpreter);

    /* The rest are called only for one without a problem. This tells BPF of it, in one process. */
    void (*describe)(const struct interpreter *interpreter, uint64_t bias, struct runtime_state *shared);
    /* This tells the stub, in the zeroed description of abi/hook_interpreter.h. */
    void (*describe_hooks)(const struct interpreter *interpreter, uint64_t bias,
                           const struct probe_request *request, void *description);
    /* Whether a native frame at this address in the file is the loop that runs a group of its frames. */
    bool (*is_loop)(const struct interpreter *interpreter, uint64_t address);
    /*
     * Returns false if the record describes no code. It leaves the function NULL for a frame that the runtime
     * itself would hide. What BPF could not copy is read from the process `pid`.
     */
    bool (*name)(const struct interpreter *interpreter, const struct code_record *code, uint32_t instruction,
                 pid_t pid, struct source_frame *frame);
    /* Does what the BPF code does: puts the words in `frames`, and fills in the record's fields about them.
     */
    void (*read_frames)(const struct interpreter *interpreter, const struct resting_thread *thread,
                        struct stack_record *stack, uint64_t frames[INTERPRETED_MAX_DEPTH]);
};

DECLARE_REGISTRY(struct interpreter_type, interpreters);
