/* Keeps a process's uprobes matched to its files and its heap mode, and reports the time it ran without them.
 */
#pragma once

#include "capture/state.h"

/* Asks for probing_sync(). `since` is when the process began to miss probes, unless it `is_waiting`. */
void probing_invalidate(struct process *process, uint64_t since, enum gap_cause cause, bool is_waiting);
/* The same for a new child, which has none of its parent's probes. */
void probing_inherit(struct process *child, const struct process *parent, uint64_t since, bool is_waiting);
/* Reads the process's files if they may have changed, and attaches what is missing. */
void probing_sync(struct capture *capture, struct process *process);
void probing_report_gap(struct capture *capture, const struct process *process, uint64_t since,
                        enum gap_cause cause);
/* Whether a held process that has just exec'd will be held again once its libraries are mapped. */
bool probing_watches_loader(const struct process *process);
/* Probes a file that the process is about to map. */
void probing_prepare(struct capture *capture, struct process *process, struct file *file);
/* Binds the probes to another thread, as they go silent when theirs exits or another thread execs. */
void probing_rebind(struct capture *capture, struct process *process, pid_t anchor);
void probing_drop_group(struct capture *capture, struct process *process, unsigned group);
/* Steps down to HEAP_SAMPLED or HEAP_OFF. */
void probing_reduce_heap(struct capture *capture, struct process *process, enum heap_mode mode);
void probing_stop(struct capture *capture, struct process *process);
