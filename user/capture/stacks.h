/* Turns the stacks that BPF sends into the catalog's, finishing those that came as copies. */
#pragma once

#include "capture/state.h"

struct stacks *stacks_create(struct catalog *catalog, struct namer *namer);
void stacks_destroy(struct stacks *stacks);

/* Keeps a record of RING_STACK until an event refers to it. */
void stacks_receive(struct stacks *stacks, const struct stack_record *record);
/* The reference 0 gives an empty stack that is marked as truncated. */
stack_id stacks_resolve(struct capture *capture, struct process *process, uint64_t reference);
/* The stack of a sample that fell in one of our own probes. */
stack_id stacks_in_probes(const struct stacks *stacks);
void stacks_forget(struct capture *capture, struct process *process);
