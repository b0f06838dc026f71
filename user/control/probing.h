/*
 * Keeps track of when a process's probes are out of date, brings them up to date, and reports as a gap any
 * time for which it ran without them. They go out of date at a fork, an exec or a change of libraries, and
 * when the thread that they are bound to exits.
 */
#pragma once

#include "code/files.h"
#include "control/hold/holds.h"

struct probing *probing_create(void);
void probing_destroy(struct probing *probing);

/* These tell what has happened. `is_waiting` means that the process is held, and so misses nothing. */
void probing_on_adopted(struct process *process);
void probing_on_fork(struct process *child, const struct process *parent, bool is_waiting);
void probing_on_exec(struct process *process, pid_t former_tid, bool is_waiting);
void probing_on_libraries(struct process *process, uint64_t time, bool is_waiting);
void probing_on_bound_thread_exit(struct process *process, uint64_t time);
void probing_on_child_exit(struct process *parent, uint64_t lifetime_ns);
/* The thread of this hold is about to exit, and waits while the probes pass to another. */
void probing_on_thread_leaving(struct process *process, const struct hold *hold);

enum probing_result {
    PROBING_NOT_NEEDED,
    PROBING_UPDATED,
    PROBING_PUT_OFF /* ask again within a millisecond or so */
};

enum probing_result probing_update(struct process *process);
/*
 * Takes on settings that want more probes, places those, and only then puts the change in the trace. It does
 * nothing while another update is due.
 */
void probing_resume(struct process *process, struct process_settings settings);
bool probing_is_out_of_date(const struct process *process);
/* For a command that will be held at its exec: until then it needs no probes. */
void probing_wait_for_exec(struct process *process);
/* Works out what to probe in the files that it has mapped, which can take seconds. It touches no process. */
void probing_plan_ahead(const struct process *process);
/* Probes a file that the process is about to map. */
void probing_prepare(struct process *process, struct file *file);
/* Reports what the process has missed so far, and removes all its probes. */
void probing_stop(struct process *process);

/* The groups that any of its files have had probes of. */
uint64_t probing_matched_groups(const struct process *process);
