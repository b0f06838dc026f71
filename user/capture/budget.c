#include "capture/budget.h"

#include "base/clock.h"
#include "capture/probing.h"
#include "capture/task_events.h"
#include "target/proc.h"

/*
 * A process earns its budget as it uses CPU, and the probes spend it. It may save a little for a burst,
 * and run a little into debt; past that, whatever has cost most since it was last solvent is stepped down.
 */
#define MOST_SAVED_NS (80.0 * NS_PER_MS)
#define MOST_OWED_NS (10.0 * NS_PER_MS)
/* Sampling still pays for two traps in three, and so about this share of what exact tracing costs. */
#define SAMPLED_SHARE 0.5
/* The probes' time leaves out what they do to the program's caches, so the budget is charged this much more.
 */
#define CHARGE_FOR_UNSEEN (4.0 / 3)

struct budget {
    double balance_ns;
    uint64_t cost_ns, cpu_ns;
    uint64_t solvent_costs[COST_COUNT], solvent_cpu_ns;
};

static uint64_t total_cost(const struct process *process)
{
    uint64_t total = 0;
    for (size_t account = 0; account < COST_COUNT; account++)
        total += process->state->cost_ns[account];
    return total;
}

static uint64_t cpu_used(struct process *process)
{
    uint64_t now = process->has_exited ? process->exited_threads_cpu_ns : proc_cpu_ns(process->pid);
    uint64_t not_its_own = process->cpu_before_ns + process->state->hold.parked_cpu_ns;
    process->cpu_ns = MAX(process->cpu_ns, now - MIN(now, not_its_own));
    return process->cpu_ns;
}

static bool can_step_down(const struct process *process, unsigned account)
{
    const struct target_options *options = process->options;
    if (account == GROUP_HEAP)
        return options->heap_mode != HEAP_EXACT && process->granted_mode != HEAP_OFF;
    if (account == COST_SCHED)
        return options->govern_steps && !(process->state->flags & PROCESS_NO_SCHED);
    if (account == GROUP_PROCESS || account == GROUP_HEAP_USDT || account == COST_SAMPLER)
        return false;
    return (account == GROUP_REGIONS || options->govern_steps) && !(process->dropped_groups >> account & 1);
}

static void step_down_sched(struct capture *capture, struct process *process, double percent)
{
    const struct target_options *options = process->options;
    double allowed = options->max_overhead_percent;
    AUTO_FREE char *remedy =
        options->no_budget_setting
            ? xasprintf("raise %s, or use %s,", options->budget_setting, options->no_budget_setting)
            : xasprintf("raise %s", options->budget_setting);
    if (!(process->state->flags & PROCESS_NO_WAIT_STACKS) && percent < 2 * allowed) {
        process->state->flags |= PROCESS_NO_WAIT_STACKS;
        output_warn(&capture->output, WARN_ONLY,
                    "%s waits so often that its waits' stacks were dropped to stay within %g%%; "
                    "%s to keep them.",
                    process->name, allowed, remedy);
        return;
    }
    process->state->flags |= PROCESS_NO_SCHED;
    note_about(capture, process, EVENT_SCHED_END);
    output_warn(&capture->output, WARN_ONLY,
                "%s waits so often that scheduler tracing was dropped to stay within %g%%; "
                "%s to keep it.",
                process->name, allowed, remedy);
}

/* `percent` is what the account has been adding to the process's CPU time; the others add `other_percent`. */
static void step_down(struct capture *capture, struct process *process, unsigned account, double percent,
                      double other_percent)
{
    double allowed = process->options->max_overhead_percent;
    if (account == GROUP_HEAP) {
        bool can_sample =
            process->heap_mode == HEAP_EXACT && percent * SAMPLED_SHARE + other_percent <= allowed;
        probing_reduce_heap(capture, process, can_sample ? HEAP_SAMPLED : HEAP_OFF);
    } else if (account == COST_SCHED) {
        step_down_sched(capture, process, percent);
    } else {
        probing_drop_group(capture, process, account);
        task_events_cut_steps(capture, process, capture->output.latest, 1ULL << account);
        output_warn(&capture->output, account == GROUP_REGIONS ? WARN_ONLY : WARN_STEPS,
                    "The probes of %s fired too often in %s, and were dropped to stay within %g%%; their "
                    "figures stop there. "
                    "Choose a coarser step, or raise %s.",
                    probe_request_group_name(process->options->probes, account), process->name, allowed,
                    process->options->budget_setting);
    }
}

static void recover(struct capture *capture, struct process *process, const struct budget *budget)
{
    uint64_t largest = 0, all = 0;
    unsigned dearest = 0;
    for (unsigned account = 0; account < COST_COUNT; account++) {
        uint64_t cost = process->state->cost_ns[account] - budget->solvent_costs[account];
        all += cost;
        if (cost > largest && can_step_down(process, account)) {
            largest = cost;
            dearest = account;
        }
    }
    /* Dropping something cheap would lose figures and mend nothing. */
    if (largest * 8 < all || !largest)
        return;
    double own_ns = MAX((double)(budget->cpu_ns - budget->solvent_cpu_ns) - (double)all, 1.0);
    double percent_per_ns = 100 * CHARGE_FOR_UNSEEN / own_ns;
    step_down(capture, process, dearest, (double)largest * percent_per_ns,
              (double)(all - largest) * percent_per_ns);
}

static void enforce(struct capture *capture, struct process *process)
{
    if (!process->budget)
        process->budget = NEW(struct budget);
    struct budget *budget = process->budget;
    uint64_t cost_ns = total_cost(process);
    if (cost_ns - budget->cost_ns < NS_PER_MS)
        return;
    uint64_t cpu_ns = cpu_used(process);
    double spent = (double)(cost_ns - budget->cost_ns),
           own = MAX((double)(cpu_ns - budget->cpu_ns) - spent, 0.0);
    double earned = own * process->options->max_overhead_percent / 100;
    budget->balance_ns = MIN(budget->balance_ns + earned - spent * CHARGE_FOR_UNSEEN, MOST_SAVED_NS);
    budget->cost_ns = cost_ns;
    budget->cpu_ns = cpu_ns;
    if (budget->balance_ns < -MOST_OWED_NS) {
        recover(capture, process, budget);
        budget->balance_ns = 0;
    }
    if (budget->balance_ns >= 0) {
        memcpy(budget->solvent_costs, process->state->cost_ns, sizeof(budget->solvent_costs));
        budget->solvent_cpu_ns = cpu_ns;
    }
}

void budget_enforce(struct capture *capture)
{
    vector_for_each(process, &capture->processes)
        if ((*process)->options->max_overhead_percent > 0 && !(*process)->has_exited &&
            !(*process)->is_removed)
            enforce(capture, *process);
}

void budget_report(struct capture *capture)
{
    uint64_t probe_ns = capture->finished_probe_ns, cpu_ns = capture->finished_cpu_ns,
             hits = capture->finished_hits, parked_ns = capture->finished_parked_ns;
    vector_for_each(process, &capture->processes) {
        probe_ns += total_cost(*process);
        cpu_ns += cpu_used(*process);
        hits += (*process)->state->probe_hits;
        parked_ns += (*process)->state->hold.parked_cpu_ns;
    }
    __auto_type cost = &output_note(&capture->output, EVENT_COST, 0)->event.cost;
    /* The probes' time is an estimate, and cannot have been all of the CPU time. */
    cost->probe_ns = MIN(probe_ns, cpu_ns - cpu_ns / 200);
    cost->target_cpu_ns = cpu_ns;
    cost->tracer_cpu_ns =
        clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) + holders_cpu_ns(capture->holders) + parked_ns;
    cost->probe_hits = hits;
    struct machine_times now = proc_machine_times(), start = capture->machine_at_start;
    cost->machine_busy_ns = now.busy_ns - MIN(now.busy_ns, start.busy_ns);
    cost->machine_stolen_ns = now.stolen_ns - MIN(now.stolen_ns, start.stolen_ns);
}

void budget_settle(struct capture *capture, struct process *process)
{
    capture->finished_probe_ns += total_cost(process);
    capture->finished_cpu_ns += cpu_used(process);
    capture->finished_hits += process->state->probe_hits;
    capture->finished_parked_ns += process->state->hold.parked_cpu_ns;
    free(TAKE(process->budget));
}
