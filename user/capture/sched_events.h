/* Turns RING_SCHED's records into events: waits, CPU samples and page faults. */
#pragma once

#include "capture/state.h"

void sched_events_deliver(struct capture *capture, struct process *process, const struct record *record);
