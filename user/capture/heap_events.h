/* Turns RING_HEAP's records into events. A realloc becomes a free and an allocation, or nothing. */
#pragma once

#include "capture/state.h"

void heap_events_deliver(struct capture *capture, struct process *process, const struct record *record);
/* The thread will not return from the realloc that it may be in. */
void heap_events_forget_thread(struct process *process, struct thread *thread);
