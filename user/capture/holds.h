/* Capture's side of holding: which threads are waiting, and when they may go on. See hold_events.h. */
#pragma once

#include "capture/state.h"

/* Each does nothing the second time. The first starts the holders alone; the second lets BPF hold too. */
int holds_start_holders(struct capture *capture);
int holds_start(struct capture *capture);
void holds_check_holders(struct capture *capture);

/* Remembers the record's hold, if it has one. */
void holds_add(struct process *process, const struct task_record *record);
bool holds_are_pending(const struct capture *capture);
/* Whether a held process has several threads, so that it cannot be stopped. */
bool holds_may_park(const struct capture *capture);
/* False while a holder is still at work on the process, so that we cannot tell whether it is waiting. */
bool holds_are_settled(struct capture *capture, struct process *process);
/* Whether one of its threads has gone on without our answer. */
bool holds_have_lapsed(struct capture *capture, const struct process *process);
/* Lets go the threads whose probes are in place, and whose records before `delivered` have been read. */
void holds_answer(struct capture *capture, uint64_t delivered);
/* Lets the command go from the hold before its own code, which is not counted as a pause. */
void holds_release_command(struct capture *capture);
void holds_report_pause(struct capture *capture, pid_t tid, uint64_t duration);
