/*
 * Moves a process's allocator, or its markers, from uprobes to hooks inside it, and takes the hooks out
 * again.
 *
 * A process always starts with uprobes. Once its settings want hooks, and every check passes, one of its
 * threads is borrowed at its next allocator call or marker, to map them. For a moment both see each call, and
 * the decoder drops the echo. The uprobes then begin no more calls, and go once those in progress have
 * returned.
 */
#pragma once

#include "control/hooks/steering.h"
#include "control/ladder.h"

struct hooking *hooking_create(void);
void hooking_destroy(struct hooking *hooking);

/* These tell what has happened. */
void hooking_on_fork(struct process *child, const struct process *parent, const struct task_record *record);
void hooking_on_exec(struct process *process);
void hooking_on_libraries(struct process *process);
void hooking_on_offer(struct process *process, const struct task_record *record);
/* A thread is waiting to make rdtsc fault. */
void hooking_stop_rings(struct process *process);

/* Call it at each turn, after the probes have been brought up to date. */
void hooking_update(struct process *process, bool were_probes_updated);
/* Whether the next turn should come soon. */
bool hooking_is_pressed(const struct process *process);
/* Whether it waits for the list of the blocks that the decoder knows, and that has got far enough. */
bool hooking_wants_blocks(const struct process *process, uint64_t decoded_until);
void hooking_hand_over(struct process *process, const block_keys *blocks);
/* Takes the hooks out for good. */
void hooking_stop(struct process *process);

/* Fails if the options insist on hooks, and the process has failed a check. */
int hooking_check(const struct process *process);
/* These are for GROUP_HEAP or GROUP_MARKERS. */
enum hook_state hooking_state(const struct process *process, unsigned group);
/* The CPU time that the process has spent inside the hooks, apart from their traps. A running total. */
uint64_t hooking_cost_ns(const struct process *process, unsigned group);
