/* The twelve memory fields of each process: from /proc while it runs, and from BPF as it exits. */
#pragma once

#include "capture/state.h"

/* Notes a reading, unless nothing has changed. False if there was none to be had. */
bool readings_take(struct capture *capture, struct process *process);
void readings_deliver(struct capture *capture, const struct process *process,
                      const struct memory_record *record);
