#include "control/cost.h"

#include "base/saturating.h"
#include "control/hooks/hook_rings.h"
#include "control/hooks/services.h"
#include "target/proc.h"

/*
 * When a process that is not held tells of a change of libraries, it wakes heapstep, which then reads its
 * memory map and so competes for its lock on that. BPF times neither. A loop of dlopen and dlclose loses
 * about this much to each.
 */
#define LIBRARY_CHANGE_NS 20000

struct cost {
    uint64_t hidden_ns[COST_COUNT], all_hidden_ns;
    uint64_t cpu_before_ns;
    uint64_t cpu_ns; /* the most that has been read, since a process that has been reaped reads as 0 */
};

struct cost *cost_create(void)
{
    return NEW(struct cost);
}

void cost_destroy(struct cost *cost)
{
    free(cost);
}

void cost_start_now(const struct process *process)
{
    process->cost->cpu_before_ns = proc_cpu_ns(process->pid);
}

void cost_add_hidden(const struct process *process, unsigned account, uint64_t ns)
{
    if (account < COST_COUNT)
        process->cost->hidden_ns[account] += ns;
    process->cost->all_hidden_ns += ns;
}

void cost_on_libraries(const struct process *process)
{
    cost_add_hidden(process, GROUP_PROCESS, process->settings.is_held ? 0 : LIBRARY_CHANGE_NS);
}

uint64_t cost_of_account_ns(const struct process *process, unsigned account)
{
    return process->state->cost_ns[account] + process->cost->hidden_ns[account];
}

uint64_t cost_of_probes_ns(const struct process *process)
{
    uint64_t total = process->cost->all_hidden_ns;
    for (size_t account = 0; account < COST_COUNT; account++)
        total += process->state->cost_ns[account];
    return total;
}

uint64_t cost_cpu_ns(const struct process *process)
{
    struct cost *cost = process->cost;
    uint64_t now =
        process->stage == STAGE_EXITED ? process->exited_threads_cpu_ns : proc_cpu_ns(process->pid);
    uint64_t not_its_own = cost->cpu_before_ns + process->state->hold.parked_cpu_ns;
    cost->cpu_ns = MAX(cost->cpu_ns, saturating_subtract(now, not_its_own));
    return cost->cpu_ns;
}

/* CPU samples tell this better, if there are any. */
static uint64_t cost_of_rings_ns(const struct process *process)
{
    const struct hook_services *hooks = process->services->hooks;
    struct ring_costs costs = hook_rings_costs(hooks->rings, process->key.slot);
    return hooks->sample_period_ns ? 0 : costs.calls_ns + costs.markers_ns;
}

void cost_add_to(const struct process *process, struct cost_totals *totals)
{
    const struct process_state *state = process->state;
    uint64_t refilling_ns = state->refilling_ns;
    totals->probe_ns +=
        saturating_subtract(cost_of_probes_ns(process), refilling_ns) + cost_of_rings_ns(process);
    totals->hook_ns += state->cost_ns[COST_SCHED] + state->cost_ns[COST_SAMPLER] +
                       process->cost->all_hidden_ns + cost_of_rings_ns(process);
    totals->refilling_ns += refilling_ns;
    totals->busiest_ns = MAX(totals->busiest_ns, state->busiest_ns);
    totals->probe_hits += process->state->probe_hits;
    totals->target_cpu_ns += cost_cpu_ns(process);
    totals->holding_cpu_ns += process->state->hold.parked_cpu_ns;
}
