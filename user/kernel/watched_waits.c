#include "kernel/watched_waits.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "heapstep.skel.h"
#include "kernel/programs.h"

struct watched_waits *watched_waits_map(const struct kernel *kernel)
{
    struct watched_waits *table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED,
                                       bpf_map__fd(kernel->programs->skeleton->maps.watched_waits), 0);
    if (table == MAP_FAILED) {
        fail_errno("cannot map the BPF array of watched waits");
        return NULL;
    }
    madvise(table, sizeof(*table), MADV_DONTFORK);
    return table;
}

void watched_waits_unmap(struct watched_waits *table)
{
    if (table)
        munmap(table, sizeof(*table));
}

static bool is_still_traced(const struct kernel *kernel, const struct watched_wait *entry)
{
    const struct process_state *process = &kernel->programs->processes[entry->slot % MAX_PROCESSES];
    return process->serial == entry->serial && process->thread_count > 0 &&
           !(process->inherited.flags & PROCESS_NO_SCHED);
}

bool watched_waits_list_overdue(struct watched_waits *table, const struct kernel *kernel, uint64_t now,
                                overdue_wait_list *list)
{
    bool is_in_use = __atomic_exchange_n(&table->is_in_use, false, __ATOMIC_RELAXED);
    list->count = 0;
    for (uint32_t index = 0; index < WATCHED_WAIT_COUNT; index++) {
        uint64_t since = __atomic_load_n(&table->entries[index].since, __ATOMIC_ACQUIRE);
        is_in_use |= since != 0;
        if (since <= WATCH_BEING_WRITTEN || since + LEAST_PATIENCE_US * NS_PER_US > now)
            continue;
        /* If another wait takes the entry during the copy, the claim fails. */
        struct overdue_wait wait = {table->entries[index], index};
        wait.entry.since = since;
        if (!is_still_traced(kernel, &wait.entry))
            watched_waits_claim(table, &wait);
        else if (since + wait.entry.patience_us * NS_PER_US <= now)
            vector_push(list, wait);
    }
    return is_in_use;
}

bool watched_waits_claim(struct watched_waits *table, const struct overdue_wait *wait)
{
    return __sync_bool_compare_and_swap(&table->entries[wait->index].since, wait->entry.since, 0);
}

uint64_t watched_waits_unbudgeted_ns(const struct kernel *kernel)
{
    uint64_t total = 0;
    bpf_map_lookup_elem(bpf_map__fd(kernel->programs->skeleton->maps.unbudgeted_wait_ns), &(uint32_t){0},
                        &total);
    return total;
}
