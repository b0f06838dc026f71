/* Turns RING_PROCESS's records into the events of processes and threads. */
#pragma once

#include "capture/state.h"

/* The process is freed once its last record has been delivered. */
void task_events_deliver(struct capture *capture, struct process *process, const struct record *record);
/* Ends the steps of the groups whose probes were dropped, in all of the process's threads. */
void task_events_cut_steps(struct capture *capture, struct process *process, uint64_t time, uint64_t groups);
void task_events_forget(struct process *process);
