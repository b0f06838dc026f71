/* The set of traced processes. It acts on records as soon as they are scanned, since probes cannot wait. */
#pragma once

#include "capture/state.h"

/* Starts to trace a process. Its probes follow at the next follow_sync(). NULL with errno and a message. */
struct process *follow_adopt(struct capture *capture, pid_t pid, const struct target_options *options);
void follow_remove(struct capture *capture, struct process *process);
void follow_record(struct capture *capture, const struct task_record *record);
/* Brings every process's probes up to date. */
void follow_sync(struct capture *capture);
/* Frees a process whose last record has been delivered. */
void follow_forget(struct capture *capture, struct process *process);
