/* Keeps an instance of each runtime that one process has, and lets it act on the process. See
 * runtimes/runtime.h. */
#pragma once

#include "control/process.h"

struct runtime_hosts *runtime_hosts_create(void);
void runtime_hosts_destroy(struct runtime_hosts *hosts);

/* After the process's probes have been brought up to date, and before a held one goes on. */
void runtime_hosts_update(const struct process *process);
/* Many times a second. */
void runtime_hosts_tick(const struct process *process);
/* Whether it has had one that BPF could be told of. */
bool runtime_hosts_have_interpreter(const struct process *process);
