/* The kernel's table of traced processes and their threads. abi/probes.h explains slots. */
#pragma once

#include "abi/sleepers.h"
#include "base/vector.h"
#include "kernel/kernel.h"

struct slots *slots_create(const struct programs *programs);
void slots_destroy(struct slots *slots);

/* The state of every slot, by its number. */
struct process_state *slots_states(const struct slots *slots);
/* Returns a free slot with a new serial and image. BPF takes slots too, for the children that it follows. */
int slots_take(struct slots *slots);
/* Only once the slot's last record has been read, since records name their process by it. */
void slots_give_back(struct slots *slots, uint32_t slot);
/* A ticket that no probe which is still in place can have. */
uint32_t slots_next_ticket(struct slots *slots);

/*
 * These start and stop the tracing of a process's threads, and each thread yields a record. A walk of just
 * the process's own threads is quick, but ends early if one exits meanwhile. A thorough walk visits all of
 * the machine's.
 */
int slots_adopt_threads(struct slots *slots, pid_t pid, uint32_t slot, bool is_thorough);
int slots_release_threads(struct slots *slots, uint32_t slot);

typedef VECTOR(struct sleeper) sleeper_list;

static inline void sleeper_list_free(sleeper_list *list)
{
    vector_free(list);
}

/* Fills an empty list with the traced threads of a process, whether they are asleep or not. */
int slots_list_sleepers(struct slots *slots, pid_t pid, uint32_t slot, sleeper_list *list);
