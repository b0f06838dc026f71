/* The reader's side of the table of watched waits, which abi/wait_sampling.h explains. */
#pragma once

#include "abi/wait_sampling.h"
#include "base/vector.h"
#include "kernel/kernel.h"

/* A copy of an entry, and where it came from. */
struct overdue_wait {
    struct watched_wait entry;
    uint32_t index;
};

typedef VECTOR(struct overdue_wait) overdue_wait_list;

struct watched_waits *watched_waits_map(const struct kernel *kernel);
void watched_waits_unmap(struct watched_waits *table);

/*
 * Lists those that have outlasted their patience, and frees those of processes whose waits are no longer
 * traced. Returns whether any wait has been watched since the last call.
 */
bool watched_waits_list_overdue(struct watched_waits *table, const struct kernel *kernel, uint64_t now,
                                overdue_wait_list *list);
/* Returns false if the wait has ended since it was listed. Otherwise BPF will report its end. */
bool watched_waits_claim(struct watched_waits *table, const struct overdue_wait *wait);

/* What sampling waits has cost the targets so far, outside their budgets. */
uint64_t watched_waits_unbudgeted_ns(const struct kernel *kernel);
