/* Pairs the hits of step probes into steps. Functions are matched by stack pointer, markers by nesting. */
#pragma once

#include "capture/state.h"

struct steps *step_events_create(void);
void step_events_destroy(struct steps *steps);

void step_events_deliver(struct capture *capture, struct process *process, const struct record *record);
/* The thread is now at `sp`, so any function step whose frame was below that has ended abnormally. */
void step_events_check_frames(struct capture *capture, struct process *process, const struct record *record,
                              uint64_t sp);
/* Ends the thread's open steps of the groups whose bits are set. */
void step_events_end_all(struct capture *capture, struct process *process, struct thread *thread,
                         uint64_t time, uint64_t groups, enum step_ending ending);
