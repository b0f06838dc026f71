/*
 * Side-band events, as perf calls them: what heapstep itself finds out or does, as against what BPF records.
 * This queue is the only way in which the rest of capture speaks to the decoder.
 *
 * The two live at different times. Control acts on a process as it is now, while the decoder is still working
 * through records that are some milliseconds old. So each item carries a time, by the records' clock, and
 * takes effect when the decoder has come that far. An item about a process names it by its serial as well as
 * its slot, and is dropped if the process has ended by then.
 */
#pragma once

#include "abi/records.h"
#include "base/error.h"
#include "event/event.h"
#include "probes/probes.h"

struct process_key {
    uint32_t slot;
    uint64_t serial;
};

/* As hook_block_key() gives them. */
typedef VECTOR(uint64_t) block_keys;

/* How a process came to be traced. */
enum arrival {
    ARRIVAL_ADOPTED, /* it was running before the trace */
    ARRIVAL_FORKED,  /* by a traced process */
    ARRIVAL_LAUNCHED /* by heapstep; until its exec it is a copy of heapstep, and has no events */
};

/* How a process's heap is traced: what EVENT_HEAP_MODE carries. */
typedef __typeof__((struct event){0}.heap_mode) heap_description;

/*
 * The name of the source of steps that each group of probes is, or 0. It is the same for a target and all its
 * descendants, and lasts as long as the capture.
 */
struct step_sources {
    string_id names[GROUP_LIMIT];
};

/* All that the decoder must be told of a process to begin its events. */
struct process_description {
    uint32_t pid, parent_pid;
    enum arrival arrival;
    char name[TASK_NAME_SIZE];
    heap_description heap;
    string_id allocator;
    string_id domains[MAX_DOMAINS]; /* by the numbers that records have */
    bool has_sched_ended;
    bool may_sample_by_hooks; /* they will then ask which blocks are known */
    uint64_t dropped_groups;
    const struct step_sources *sources;
};

struct runtime_tracer;

/* One runtime's own state for one process. It lives until the process's last record has been decoded. */
struct runtime_instance {
    const struct runtime_tracer *tracer;
    void *state;
};

enum sideband_type {
    SIDEBAND_EVENT,         /* goes into the trace as it is */
    SIDEBAND_PROCESS_EVENT, /* likewise, if its process is running */
    SIDEBAND_DESCRIPTION,
    SIDEBAND_RUNTIME,
    SIDEBAND_MEMORY,
    SIDEBAND_GROUP_DROPPED,
    SIDEBAND_GROUP_RESUMED,
    SIDEBAND_DETACHED,
};

struct sideband_item {
    uint64_t time;
    enum sideband_type type;
    struct process_key process;
    union {
        struct event event;
        struct process_description description;
        struct runtime_instance runtime;
        struct {
            struct memory_reading reading;
            bool is_last;
        } memory;
        unsigned group;
    };
};

struct sideband;

/* `clock` gives the time now, as records are dated. */
struct sideband *sideband_create(struct catalog *catalog, uint64_t (*clock)(void));
void sideband_destroy(struct sideband *sideband);

/* Each of these happens now. */
void sideband_add_event(struct sideband *sideband, struct event event);
void sideband_add_process_event(struct sideband *sideband, struct process_key process, struct event event);
/* A reading from /proc. The one that `is_last` is taken as the process exits, and is better than BPF's. */
void sideband_add_memory(struct sideband *sideband, struct process_key process,
                         const struct memory_reading *reading, bool is_last);
/* Only the first call for each source adds anything. */
void sideband_add_step_source(struct sideband *sideband, string_id source);
/* The probes of this group are back, or are gone, so that their open steps will never be seen to end. */
void sideband_add_group_change(struct sideband *sideband, struct process_key process, unsigned group,
                               bool is_dropped);
/* The process is traced no more. Its threads will seem to exit, but its steps are cut, not ended. */
void sideband_add_detached(struct sideband *sideband, struct process_key process);

/*
 * These two hold from `since`, which is when the process began or last called exec. That is in the past, as
 * it takes a look at the process to know them. A process is described before its first record, and may be
 * described again.
 */
void sideband_add_description(struct sideband *sideband, struct process_key process, uint64_t since,
                              const struct process_description *description);
void sideband_add_runtime(struct sideband *sideband, struct process_key process, uint64_t since,
                          struct runtime_instance instance);

/* Which figures a warning makes incomplete. */
enum warning_scope {
    WARN_ONLY = 0,
    WARN_HEAP = 1 << 0,
    WARN_STEPS = 1 << 1,
    WARN_WRONG_STEPS = WARN_STEPS | 1 << 2
};

/* Stores a warning in the trace, once. */
PRINTF_LIKE(3) void sideband_warn(struct sideband *sideband, unsigned scope, const char *format, ...);
/* The same, where only the steps of one source are affected. `kind` may be NULL, for all of its kinds. */
void sideband_warn_of_steps(struct sideband *sideband, unsigned scope, string_id source, const char *kind,
                            const char *text);

/* For the decoder: takes the earliest item, unless it is later than `time`. Equal times keep their order. */
bool sideband_take(struct sideband *sideband, uint64_t time, struct sideband_item *item);
