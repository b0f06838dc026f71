/*
 * A traced process as it is now, and the table of them all. The table needs no kernel, so a test can
 * drive it. Private to this folder.
 */
#pragma once

#include "abi/state.h"
#include "code/file_plans.h"
#include "control/options.h"
#include "decode/sideband.h"

/* What every part of control works with. These handles never change. */
struct services {
    const struct kernel *kernel;
    struct code *code;
    struct files *files;
    struct catalog *catalog;
    struct sideband *sideband;
    struct holding *holding;
    struct hook_services *hooks;
    struct processes *processes;
    bool has_command;
};

enum process_stage {
    STAGE_BEFORE_EXEC, /* a command that is still a copy of heapstep */
    STAGE_LOADING,     /* it has called exec, and its libraries are not all mapped yet */
    STAGE_RUNNING,
    /* From here on it has no probes, and waits only for its last records to be decoded. */
    STAGE_DETACHED,
    STAGE_EXITED
};

enum sched_detail {
    SCHED_WITH_STACKS,
    SCHED_WITHOUT_STACKS,
    SCHED_NOT_TRACED
};

/*
 * All that a child inherits. It is copied whole, BPF's flags are worked out from it, and the decoder hears of
 * it in one description. So a new field needs no code for fork.
 */
struct process_settings {
    const struct target_options *options;
    bool is_held;
    const struct heap_source *heap_source; /* NULL while its heap is not traced */
    enum precision heap_precision;         /* what was asked for, or as much as the budget has left it */
    uint64_t heap_interval;                /* likewise; it counts only while the heap is sampled */
    bool is_heap_on_trial; /* it has its probes, but only to learn their cost; see governor.h */
    bool wants_hooks;      /* it is to have them as soon as it can */
    bool is_hooked;
    bool wants_marker_hooks; /* as the two above are about its allocator */
    /* The first keeps the probes of GROUP_INTERPRETER in. The second lets its steps have theirs, in the stub.
     */
    bool awaits_interpreter, has_interpreted_steps;
    enum sched_detail sched;
    uint64_t dropped_groups;
    string_id allocator;
};

struct process {
    const struct services *services;
    struct process_key key;
    struct process_state *state; /* its slot, which BPF shares */
    pid_t pid, parent_pid;
    enum arrival arrival;

    /* follow.c keeps these. */
    enum process_stage stage;
    char name[TASK_NAME_SIZE];
    uint64_t birth_time;    /* 0 if it was adopted */
    uint64_t program_since; /* when we met it, or its last exec */
    uint64_t exited_threads, exited_threads_cpu_ns;
    bool seemed_ended; /* at the last look, though no record had said so */

    struct process_settings settings;
    /* The thread that its probes are bound to, and through which /proc is read. Usually the leader. */
    pid_t bound_tid;

    /* Each of these is private to the file of its name. */
    struct address_space *address_space;
    struct attachments *attachments;
    struct probing *probing;
    struct hooking *hooking;
    struct holds *holds;
    struct moved_text *moved_text;
    struct runtime_hosts *runtime_hosts;
    struct cost *cost;
    struct budget *budget;
};

static inline bool process_is_traced(const struct process *process)
{
    return process->stage != STAGE_DETACHED && process->stage != STAGE_EXITED;
}

/* What its options ask to be probed in the file. */
static inline const struct file_plan *process_plan(const struct process *process, struct file *file)
{
    return file_plans_get(process->services->files, file, process->settings.options->probes);
}

const struct step_sources *process_step_sources(const struct process *process);

/* Has BPF follow the settings. Which probes are attached is another matter. */
void process_apply_settings(const struct process *process);
/* Puts in the trace how the settings now differ from what they were. */
void process_announce_changes(const struct process *process, const struct process_settings *before);
/* Tells the decoder how the process has been traced since its program began. */
void process_describe(const struct process *process);
/* It has run without some of its probes from `since` until now. */
void process_report_gap(const struct process *process, uint64_t since, enum gap_cause cause);

typedef VECTOR(struct process *) process_list;

/* `states` has an entry for each slot. */
struct processes *processes_create(const struct services *services, struct process_state *states);
/* It must be empty. */
void processes_destroy(struct processes *processes);

struct process *processes_add(struct processes *processes, uint32_t slot, pid_t pid, enum arrival arrival,
                              struct process_settings settings);
/* Adds the child whose first record this is, and describes it. */
struct process *processes_add_child(struct processes *processes, const struct process *parent,
                                    const struct task_record *record);
/* Moves it to one of the last two stages. Its pid may then be another's. */
void processes_end(struct processes *processes, struct process *process, enum process_stage stage);
void processes_remove(struct processes *processes, struct process *process);

/* In any stage, oldest first. */
const process_list *processes_all(const struct processes *processes);
struct process *processes_at(const struct processes *processes, uint32_t slot);
/* Only one that is still traced. */
struct process *processes_find(const struct processes *processes, pid_t pid);
