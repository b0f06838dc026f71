#include "control/control.h"

#include "base/clock.h"
#include "control/budget.h"
#include "control/cost.h"
#include "control/follow.h"
#include "control/hold/holding.h"
#include "control/hooks/hooking.h"
#include "control/hooks/services.h"
#include "control/launched.h"
#include "control/moved_text.h"
#include "control/probing.h"
#include "control/readings.h"
#include "control/runtime_hosts.h"
#include "kernel/hooks.h"
#include "kernel/slots.h"
#include "kernel/uprobes.h"
#include "target/proc.h"

#define UNHOOK_AFTER_NS NS_PER_S

struct control {
    struct services services;
    struct hook_services hooks;
    struct follower *follower;
    struct launched *launched;
    bool has_put_off_update;
    uint64_t scheduler_idle_since; /* 0 while any process has its waits traced */
    /* Of the processes that have been forgotten. */
    struct cost_totals past_costs;
    uint64_t past_matched_groups;
};

static const process_list *all_of(const struct control *control)
{
    return processes_all(control->services.processes);
}

struct control *control_create(const struct kernel *kernel, struct code *code, struct catalog *catalog,
                               struct sideband *sideband, const struct kernel_options *options)
{
    struct holding *holding = holding_create(kernel, sideband);
    if (!holding)
        return NULL;
    struct control *control = NEW(struct control);
    control->services = (struct services){
        .kernel = kernel,
        .code = code,
        .files = code_files(code),
        .catalog = catalog,
        .sideband = sideband,
        .holding = holding,
        .processes = processes_create(&control->services, slots_states(kernel->slots)),
        .hooks = &control->hooks,
        .has_command = options->has_command,
    };
    control->hooks.rings = hook_rings_create();
    control->hooks.sample_period_ns = options->sample_hz ? NS_PER_S / options->sample_hz : 0;
    control->follower = follower_create(&control->services);
    control->launched = launched_create(&control->services);
    return control;
}

void control_destroy(struct control *control)
{
    if (!control)
        return;
    control_stop(control);
    control_forget_all(control);
    guardian_finish(control->hooks.guardian);
    hook_rings_destroy(control->hooks.rings);
    launched_destroy(control->launched);
    follower_destroy(control->follower);
    processes_destroy(control->services.processes);
    holding_destroy(control->services.holding);
    free(control);
}

int control_prepare(struct control *control, pid_t pid, enum arrival arrival,
                    const struct target_options *options)
{
    const struct process *process = follower_prepare(control->follower, pid, arrival, options);
    return process ? (int)process->key.slot : -errno;
}

int control_adopt(struct control *control, uint32_t slot)
{
    struct process *process = processes_at(control->services.processes, slot);
    int result = follower_adopt(process);
    if (result < 0)
        follower_forget(control->follower, process);
    return result;
}

void control_detach(struct control *control, pid_t pid)
{
    struct process *process = processes_find(control->services.processes, pid);
    if (process)
        follower_detach(process);
}

void control_report_late(struct control *control, pid_t pid, uint64_t since)
{
    const struct process *process = processes_find(control->services.processes, pid);
    if (process)
        process_report_gap(process, since, GAP_NEW_PROCESS);
}

bool control_knows(const struct control *control, pid_t pid)
{
    return pid == getpid() || holding_is_holder(control->services.holding, pid) ||
           guardian_is(control->hooks.guardian, pid) || processes_find(control->services.processes, pid);
}

bool control_has_processes(const struct control *control)
{
    return all_of(control)->count > 0;
}

struct launched *control_launched(const struct control *control)
{
    return control->launched;
}

void control_on_record(struct control *control, const struct record *record)
{
    const struct process *process = processes_at(control->services.processes, record->slot);
    if (process && record_ends_process(record))
        launched_on_exit(control->launched, process);
    follower_on_record(control->follower, (const struct task_record *)record);
}

void control_update_probes(struct control *control)
{
    control->has_put_off_update = false;
    holding_check(control->services.holding);
    if (follower_has_stopped(control->follower))
        return;
    vector_for_each(process, all_of(control)) {
        enum probing_result result =
            process_is_traced(*process) ? probing_update(*process) : PROBING_NOT_NEEDED;
        control->has_put_off_update |= result == PROBING_PUT_OFF;
        if (result == PROBING_UPDATED)
            readings_take(*process, false);
        if (process_is_traced(*process))
            hooking_update(*process, result == PROBING_UPDATED);
        control->has_put_off_update |= process_is_traced(*process) && hooking_is_pressed(*process);
    }
}

int control_check_hooks(const struct control *control)
{
    vector_for_each(process, all_of(control))
        TRY(hooking_check(*process));
    return 0;
}

struct hook_rings *control_hook_rings(const struct control *control)
{
    return control->hooks.rings;
}

void control_hand_over_blocks(struct control *control, uint64_t decoded_until, block_lister list,
                              void *context)
{
    vector_for_each(process, all_of(control)) {
        if (!process_is_traced(*process) || !hooking_wants_blocks(*process, decoded_until))
            continue;
        block_keys blocks = {0};
        list(context, (*process)->key.slot, &blocks);
        hooking_hand_over(*process, &blocks);
        vector_free(&blocks);
    }
}

static void forget(struct control *control, struct process *process)
{
    cost_add_to(process, &control->past_costs);
    control->past_matched_groups |= probing_matched_groups(process);
    uint32_t slot = process->key.slot;
    follower_forget(control->follower, process);
    hook_rings_forget(control->hooks.rings, slot);
}

void control_forget(struct control *control, uint32_t slot)
{
    struct process *process = processes_at(control->services.processes, slot);
    if (process)
        forget(control, process);
    else
        follower_on_slot_empty(control->follower, slot);
}

static bool can_answer(const struct process *process, uint64_t decoded_until)
{
    const hold_list *holds = holds_pending(process);
    if (!holds->count || vector_last(holds)->since >= decoded_until)
        return false;
    return (holds_are_all_known(process) && !probing_is_out_of_date(process) && holds_are_settled(process)) ||
           process->stage == STAGE_EXITED;
}

void control_answer_holds(struct control *control, uint64_t decoded_until)
{
    vector_for_each(entry, all_of(control)) {
        struct process *process = *entry;
        if (!can_answer(process, decoded_until) || launched_keeps_waiting(control->launched, process))
            continue;
        vector_for_each(hold, holds_pending(process)) {
            if (hold->reason == RECORD_THREAD_LEAVING && process_is_traced(process))
                probing_on_thread_leaving(process, hold);
            else if (hold->reason == RECORD_PROCESS_LEAVING)
                readings_take(process, true);
        }
        holds_answer(process, launched_is_released(control->launched));
    }
}

/* A held process with several threads cannot be stopped, so its threads are parked instead. */
static bool may_park(const struct control *control)
{
    if (holding_is_on(control->services.holding))
        vector_for_each(process, all_of(control))
            if ((*process)->state->thread_count > 1)
                return true;
    return false;
}

static bool traces_any_waits(const struct control *control)
{
    vector_for_each(process, all_of(control))
        if ((*process)->settings.sched != SCHED_NOT_TRACED)
            return true;
    return false;
}

/* Every thread on the host pays for these hooks. The delay lets a child that still needs them be heard of. */
static void unhook_idle_scheduler(struct control *control, bool is_behind)
{
    if (is_behind || traces_any_waits(control))
        control->scheduler_idle_since = 0;
    else if (!control->scheduler_idle_since)
        control->scheduler_idle_since = clock_now_ns();
    else if (clock_now_ns() - control->scheduler_idle_since > UNHOOK_AFTER_NS)
        hooks_detach_scheduler(control->services.kernel->hooks);
}

void control_tidy(struct control *control, bool is_behind)
{
    uprobes_tidy(control->services.kernel->uprobes, may_park(control));
    unhook_idle_scheduler(control, is_behind);
}

bool control_is_pressed(const struct control *control)
{
    if (holding_is_on(control->services.holding))
        vector_for_each(process, all_of(control))
            if (holds_pending(*process)->count)
                return true;
    return control->has_put_off_update;
}

void control_enforce_budgets(struct control *control)
{
    vector_for_each(process, all_of(control))
        budget_enforce(*process);
}

void control_tick_runtimes(struct control *control)
{
    vector_for_each(process, all_of(control))
        if (process_is_traced(*process))
            runtime_hosts_tick(*process);
}

void control_take_readings(struct control *control)
{
    vector_for_each(process, all_of(control))
        readings_take(*process, false);
}

struct cost_totals control_costs(const struct control *control)
{
    struct cost_totals totals = control->past_costs;
    vector_for_each(process, all_of(control))
        cost_add_to(*process, &totals);
    totals.holding_cpu_ns += holding_cpu_ns(control->services.holding);
    return totals;
}

task_records control_find_missed_exits(struct control *control, uint64_t time, bool asks_proc)
{
    task_records exits = {0};
    vector_for_each(entry, all_of(control)) {
        struct process *process = *entry;
        bool seems_ended = process->state->thread_count <= 0 || (asks_proc && proc_has_ended(process->pid));
        if (seems_ended && process->seemed_ended)
            vector_push(&exits,
                        (struct task_record){{time, (uint32_t)process->pid, (uint16_t)process->key.slot,
                                              RECORD_THREAD_EXIT, TASK_LAST}});
        process->seemed_ended = seems_ended;
    }
    return exits;
}

void control_take_last_look(struct control *control)
{
    vector_for_each(process, all_of(control)) {
        readings_take(*process, false);
        moved_text_sweep(*process);
    }
}

void control_stop(struct control *control)
{
    kernel_stop(control->services.kernel);
    follower_stop(control->follower);
    holding_stop(control->services.holding);
}

void control_forget_all(struct control *control)
{
    const process_list *all = all_of(control);
    while (all->count)
        forget(control, *vector_last(all));
}

uint64_t control_matched_groups(const struct control *control)
{
    uint64_t groups = control->past_matched_groups;
    vector_for_each(process, all_of(control))
        groups |= probing_matched_groups(*process);
    return groups;
}
