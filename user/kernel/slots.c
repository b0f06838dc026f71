#include "kernel/slots.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/guard.h"
#include "base/memory.h"
#include "heapstep.skel.h"
#include "kernel/programs.h"
#include "kernel/sampled_blocks.h"
#include "kernel/task_iterator.h"

enum {
    MAX_RELEASING_PASSES = 4
};

struct slots {
    const struct programs *programs;
    int free_slots; /* a queue, which BPF shares */
    struct bpf_link *releasing_iterator;
    struct sampled_blocks *sampled_blocks;
    uint32_t last_ticket;
};

DEFINE_GUARD(struct slots *, slots_destroy)

struct slots *slots_create(const struct programs *programs)
{
    GUARD(slots_destroy) struct slots *slots = NEW(struct slots);
    slots->programs = programs;
    slots->free_slots = bpf_map__fd(programs->skeleton->maps.free_slots);
    slots->sampled_blocks = sampled_blocks_create(programs);
    for (uint32_t slot = 0; slot < MAX_PROCESSES; slot++)
        bpf_map_update_elem(slots->free_slots, NULL, &slot, BPF_ANY);
    slots->releasing_iterator = bpf_program__attach(programs->skeleton->progs.release_threads);
    if (slots->releasing_iterator)
        return TAKE(slots);
    fail_errno("cannot attach a BPF task iterator");
    return NULL;
}

void slots_destroy(struct slots *slots)
{
    if (!slots)
        return;
    bpf_link__destroy(slots->releasing_iterator);
    sampled_blocks_destroy(slots->sampled_blocks);
    free(slots);
}

struct process_state *slots_states(const struct slots *slots)
{
    return slots->programs->processes;
}

int slots_take(struct slots *slots)
{
    uint32_t slot;
    if (bpf_map_lookup_and_delete_elem(slots->free_slots, NULL, &slot) < 0)
        return fail(-ENOSPC, "cannot follow more than %d processes; choose fewer targets", MAX_PROCESSES);
    slots->programs->processes[slot].serial = programs_next_id(slots->programs);
    slots->programs->processes[slot].inherited.image = programs_next_id(slots->programs);
    return (int)slot;
}

void slots_give_back(struct slots *slots, uint32_t slot)
{
    struct process_state *state = &slots->programs->processes[slot];
    if (state->sampled_block_count > 0)
        sampled_blocks_abandon(slots->sampled_blocks, state->serial, (size_t)state->sampled_block_count);
    *state = (struct process_state){0};
    bpf_map_update_elem(slots->free_slots, NULL, &slot, BPF_ANY);
}

uint32_t slots_next_ticket(struct slots *slots)
{
    return slots->last_ticket += TICKET_STEP;
}

static int visit_tasks(const struct slots *slots, const struct bpf_link *iterator, uint32_t key,
                       uint32_t slot)
{
    int map = bpf_map__fd(slots->programs->skeleton->maps.wanted_slots);
    AUTO_CLOSE int run = bpf_iter_create(bpf_link__fd(iterator));
    if (run < 0 || bpf_map_update_elem(map, &key, &slot, BPF_ANY) < 0)
        return fail_errno("cannot list the target's threads");
    char nothing[8];
    while (read(run, nothing, sizeof(nothing)) < 0 && (errno == EAGAIN || errno == EINTR))
        continue;
    bpf_map_delete_elem(map, &key);
    return 0;
}

int slots_adopt_threads(struct slots *slots, pid_t pid, uint32_t slot, bool is_thorough)
{
    GUARD(bpf_link__destroy)
    struct bpf_link *iterator =
        task_iterator_attach(slots->programs->skeleton->progs.adopt_threads, is_thorough ? 0 : pid);
    return iterator ? visit_tasks(slots, iterator, (uint32_t)pid, slot)
                    : fail_errno("cannot attach a BPF task iterator");
}

int slots_release_threads(struct slots *slots, uint32_t slot)
{
    const volatile int32_t *count = &slots->programs->processes[slot].thread_count;
    for (int pass = 0; pass<MAX_RELEASING_PASSES && * count> 0; pass++)
        TRY(visit_tasks(slots, slots->releasing_iterator, slot, slot));
    return 0;
}

static int read_sleepers(const struct slots *slots, pid_t pid, uint32_t slot, sleeper_list *list)
{
    GUARD(bpf_link__destroy)
    struct bpf_link *iterator = task_iterator_attach(slots->programs->skeleton->progs.list_sleepers, pid);
    AUTO_CLOSE int run = iterator ? bpf_iter_create(bpf_link__fd(iterator)) : -1;
    list->count = 0;
    /* The kernel's buffer holds whole entries, so a read of whole entries returns whole entries. */
    struct sleeper batch[64];
    for (ssize_t size; run >= 0 && (size = read(run, batch, sizeof(batch))) != 0;) {
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return fail_errno("cannot list the target's threads");
        for (ssize_t i = 0; i < size / (ssize_t)sizeof(*batch); i++)
            if (batch[i].wait.record.slot == slot)
                vector_push(list, batch[i]);
    }
    return run < 0 ? fail_errno("cannot list the target's threads") : 0;
}

int slots_list_sleepers(struct slots *slots, pid_t pid, uint32_t slot, sleeper_list *list)
{
    TRY(read_sleepers(slots, pid, slot, list));
    bool has_ended_early = (ssize_t)list->count < slots->programs->processes[slot].thread_count;
    return has_ended_early ? read_sleepers(slots, 0, slot, list) : 0;
}
