/* What the parts of capture share. Each part's functions are in the header of its own name. */
#pragma once

#include "base/ranges.h"
#include "capture/files.h"
#include "capture/uprobes.h"
#include "hold/lease.h"
#include "target/launch.h"
#include "target/proc.h"

enum code_kind {
    CODE_FILE,
    CODE_GENERATED,
    CODE_TRAMPOLINE
};

struct mapping {
    uint64_t start, end, file_offset, inode, bias;
    struct file *file; /* CODE_FILE only */
    enum code_kind kind;
    bool is_moved; /* the process has put a copy of the file's code here, which no probe reaches */
};

/* The executable mappings, by address, as last seen while the process had one image. */
struct snapshot {
    uint32_t image;
    VECTOR(struct mapping) mappings;
};

struct attachment {
    struct file *file;
    unsigned group;
    link_list links;
};

struct open_step {
    uint64_t serial, sp, return_address;
    string_id kind;
    const struct probe *probe; /* only compared, as its file may be closed */
    unsigned group, pair;
    bool is_function;
};

struct thread {
    uint32_t tid;
    uint64_t stack_top;
    uint64_t released; /* the block of the realloc in flight */
    bool has_seen_step;
    VECTOR(struct open_step) steps; /* innermost last */
};

/* Why a process's probes must be brought up to date. */
struct pending_sync {
    uint64_t since; /* 0: they need not */
    enum gap_cause cause;
    bool is_waiting;   /* it is held, or not yet enabled, so it misses nothing meanwhile */
    bool lacks_probes; /* if false, that is known only once some have been added */
};

/* A thread that is waiting for our answer. hold_events.h explains the protocol. */
struct hold {
    uint32_t number;
    pid_t tid;
    uint64_t since;
    enum record_type reason;
};

struct process {
    pid_t pid, parent_pid;
    pid_t anchor; /* the thread that its probes are bound to, and through which /proc is read */
    pid_list former_anchors;
    uint32_t slot, serial, ticket, rebind_count;
    struct process_state *state;
    const struct target_options *options;
    char name[TASK_NAME_SIZE];

    /* Kept up as soon as records are scanned. */
    bool was_running, is_held, has_exited, is_removed;
    bool is_stopped;        /* the capture is ending */
    bool is_empty;          /* it had no threads at the last look */
    bool is_loaded;         /* its libraries are all mapped */
    bool is_rebinding;      /* its anchor has exited */
    bool has_exact_reading; /* of its memory, at its exit */
    bool has_text_guards, has_brief_children;
    uint64_t birth_time, probe_after;
    struct pending_sync sync;
    VECTOR(struct hold) holds;         /* oldest first */
    VECTOR(struct snapshot) snapshots; /* oldest first */
    struct range layout;
    uint64_t last_snapshot_time;
    struct perf_map *perf_map;
    VECTOR(struct attachment) attachments;
    uint64_t unprobed_since;
    enum heap_mode heap_mode, granted_mode; /* in force, and what the budget still allows */
    string_id allocator;
    uint64_t dropped_groups;
    struct budget *budget;
    struct halide *halide; /* NULL without Halide */
    uint64_t cpu_ns, cpu_before_ns, exited_threads_cpu_ns;
    struct memory_reading last_reading;

    /* Kept up as records are delivered, in time order. */
    bool is_announced;
    bool awaits_exec;     /* a launched child that is still a copy of heapstep */
    uint32_t heap_pid;    /* a vfork child allocates on its parent's heap */
    uint64_t cut_groups;  /* whose steps were ended when their probes were dropped */
    struct table threads; /* tid to struct thread * */
    VECTOR(struct thread *) reallocating;
    VECTOR(uint64_t) stack_references;
    VECTOR(location_id) unnamed_generated;
};

struct retired_layout {
    struct range range;
    uint64_t time;
};

struct watched_cgroup {
    int fd;
    const struct target_options *options;
};

struct capture {
    struct capture_options options;
    struct trace_info info;
    struct catalog *catalog;
    struct programs *programs;
    struct rings *rings;
    struct uprobes *uprobes;
    struct files *files;
    struct stacks *stacks;
    struct namer *namer;
    struct steps *steps;
    int wake_fd;            /* an epoll descriptor over the rings */
    bool is_behind;         /* a record is still being written, and holds up those after it */
    bool has_deferred_sync; /* a process's probes must be brought up to date shortly */

    uint64_t scheduler_idle_since; /* 0 while any process has its waits traced */

    struct process *by_slot[MAX_PROCESSES];
    struct table running; /* pid to struct process * */
    VECTOR(struct process *) processes;
    VECTOR(struct watched_cgroup) cgroups;
    uint32_t last_ticket;
    struct ranges layouts;
    VECTOR(struct retired_layout) retired_layouts;
    const struct probe_request *request; /* the first target's */
    uint64_t matched_groups;

    struct launch launch;
    struct holders *holders; /* NULL until they are needed */
    struct lease *lease;     /* NULL unless there is a command to hold */
    bool is_command_ready;   /* its libraries are in, and it is held until capture_release() */
    bool is_released, command_has_exited, command_has_failed;

    uint64_t reported_losses[LOST_COUNT];
    bool may_have_missed_task;
    uint64_t finished_probe_ns, finished_cpu_ns, finished_parked_ns,
        finished_hits; /* of the processes that are gone */
    struct machine_times machine_at_start;
    uint64_t next_reading, next_account, next_reaping, next_budget, last_cgroup_scan;
    struct output output;
};

/* A note that is dropped unless the process is running when its time comes. */
static inline struct note *note_about(struct capture *capture, const struct process *process,
                                      enum event_type type)
{
    struct note *note = output_note(&capture->output, type, (uint32_t)process->pid);
    note->slot = process->slot;
    note->serial = process->serial;
    return note;
}

static inline struct event *emit_for(struct capture *capture, const struct process *process,
                                     const struct record *record, enum event_type type)
{
    return output_emit(&capture->output, record->time, type, (uint32_t)process->pid, record->tid);
}
