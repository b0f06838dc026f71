/* Halide's profiler in a traced process: names samples after Funcs, and reports each run's memory. */
#pragma once

#include "capture/state.h"

/* After the process's probes have been brought up to date, and before a held one goes on. */
void halide_sync(struct capture *capture, struct process *process);
/* Often, while the sampling thread may still have to be stopped. */
void halide_tick(struct capture *capture, struct process *process);
void halide_deliver(struct capture *capture, struct process *process, const struct record *record);
void halide_name_sample(struct capture *capture, struct process *process, struct event *sample);
void halide_forget(struct process *process);
