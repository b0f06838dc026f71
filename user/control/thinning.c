#include "control/thinning.h"

#include "control/heap_choice.h"
#include "control/hooks/hooking.h"
#include "control/placing.h"
#include "control/probing.h"
#include "kernel/hooks.h"
#include "kernel/uprobes.h"

/* The interval goes up faster than it comes down, so that it settles. */
enum {
    RAISING_FACTOR = 4,
    LOWERING_FACTOR = 2
};

static bool samples_itself(const struct process_settings *settings)
{
    return settings->heap_source && !settings->heap_source->is_governed;
}

struct ladder_position thinning_position(const struct process *process)
{
    const struct process_settings *settings = &process->settings;
    const struct target_options *options = settings->options;
    return (struct ladder_position){
        .heap = samples_itself(settings) ? PRECISION_SAMPLED : settings->heap_precision,
        .is_heap_dropped =
            settings->heap_precision == PRECISION_NONE && options->heap.precision != PRECISION_NONE,
        .is_heap_on_trial = settings->is_heap_on_trial,
        .hooks = samples_itself(settings) ? HOOKS_IMPOSSIBLE : hooking_state(process, GROUP_HEAP),
        .marker_hooks = hooking_state(process, GROUP_MARKERS),
        .interval_factor = settings->heap_interval / MAX(options->heap.interval, 1),
        .sched = settings->sched,
        .dropped_groups = settings->dropped_groups,
        .is_held = settings->is_held,
    };
}

static enum budget_cut cut_of_group(unsigned group)
{
    return group == GROUP_PROCESS ? CUT_LOADER : group == GROUP_REGIONS ? CUT_REGIONS : CUT_STEPS;
}

static void report_cut(const struct process *process, struct thinning_history *history, enum budget_cut cut,
                       unsigned group, uint32_t cost_percent)
{
    struct event event = {.type = EVENT_OVER_BUDGET, .over_budget = {cost_percent, .cut = (uint8_t)cut}};
    if (cut == CUT_STEPS) {
        event.over_budget.source = process_step_sources(process)->names[group];
        event.over_budget.is_repeat = history->groups >> group & 1;
        history->groups |= 1ULL << group;
    } else {
        event.over_budget.is_repeat = history->cuts >> cut & 1;
        history->cuts |= 1U << cut;
    }
    sideband_add_process_event(process->services->sideband, process->key, event);
}

/* Until the old probes are gone, new ones in the same places would count each hit twice. */
static void add_probes(struct process *process, struct process_settings settings)
{
    if (!uprobes_have_backlog(process->services->kernel->uprobes))
        probing_resume(process, settings);
}

static void try_heap(struct process *process)
{
    struct process_settings settings = process->settings;
    bool needs_hooks = settings.wants_hooks && hooking_state(process, GROUP_HEAP) != HOOKS_IMPOSSIBLE;
    settings.heap_precision = needs_hooks ? PRECISION_SAMPLED : settings.options->heap.precision;
    settings.is_heap_on_trial = true;
    add_probes(process, settings);
}

/* Returns whether the process has the group's probes now. */
static bool add_group(struct process *process, unsigned group)
{
    struct process_settings settings = process->settings;
    if (!(settings.dropped_groups >> group & 1))
        return true;
    settings.dropped_groups &= ~(1ULL << group);
    add_probes(process, settings);
    if (process->settings.dropped_groups >> group & 1)
        return false;
    /* Of steps it is the decoder that says so, as it must first be ready for them. */
    if (group == GROUP_PROCESS)
        sideband_add_process_event(process->services->sideband, process->key,
                                   (struct event){.type = EVENT_RESUMED, .over_budget.cut = CUT_LOADER});
    return true;
}

static void resume_group(struct process *process, unsigned group)
{
    /* The steps of a function need the probe on catch, unless the options do without it. */
    if (group < GROUP_FIRST_STEP || process->settings.options->lazy_libraries ||
        add_group(process, GROUP_PROCESS))
        add_group(process, group);
}

void thinning_take_step(struct process *process, struct thinning_history *history, enum ladder_step step,
                        unsigned account, uint32_t cost_percent)
{
    struct process_settings settings = process->settings;
    const struct target_options *options = settings.options;
    /* The trace knows nothing of a trial, so what is cut during one is no news. */
    bool is_silent = account == GROUP_HEAP && settings.is_heap_on_trial;
    enum budget_cut cut = CUT_HEAP;
    switch (step) {
    case LADDER_STAY:
        return;
    case LADDER_MOVE_TO_HOOKS:
        settings.wants_hooks = true;
        if (options->heap.mechanism == MECHANISM_CHEAPEST)
            heap_choice_lower_precision(&settings, PRECISION_SAMPLED);
        cut = CUT_UPROBES;
        break;
    case LADDER_MOVE_MARKERS:
        settings.wants_marker_hooks = is_silent = true;
        break;
    case LADDER_SAMPLE_HEAP:
        heap_choice_lower_precision(&settings, PRECISION_SAMPLED);
        cut = CUT_EXACT_HEAP;
        break;
    case LADDER_RAISE_INTERVAL:
        settings.heap_interval =
            MIN(settings.heap_interval * RAISING_FACTOR, options->heap.interval * MAX_INTERVAL_FACTOR);
        cut = CUT_INTERVAL;
        break;
    case LADDER_DROP_HEAP:
        heap_choice_lower_precision(&settings, PRECISION_NONE);
        break;
    case LADDER_DROP_WAIT_STACKS:
        settings.sched = SCHED_WITHOUT_STACKS;
        cut = CUT_WAIT_STACKS;
        break;
    case LADDER_DROP_SCHED:
        settings.sched = SCHED_NOT_TRACED;
        cut = CUT_SCHED;
        break;
    case LADDER_DROP_GROUP:
        settings.dropped_groups |= 1ULL << account;
        cut = cut_of_group(account);
        break;
    case LADDER_LOWER_INTERVAL:
        settings.heap_interval /= LOWERING_FACTOR;
        is_silent = true;
        break;
    case LADDER_RESUME_SCHED:
        if (hooks_attach_scheduler(process->services->kernel->hooks) < 0)
            return;
        settings.sched = SCHED_WITH_STACKS;
        is_silent = true;
        break;
    case LADDER_TRY_HEAP:
        try_heap(process);
        return;
    case LADDER_RESUME_GROUP:
        resume_group(process, account);
        return;
    }
    placing_change_settings(process, settings);
    if (!is_silent)
        report_cut(process, history, cut, account, cost_percent);
}

void thinning_end_trial(struct process *process)
{
    struct process_settings settings = process->settings;
    settings.is_heap_on_trial = false;
    if (process->settings.is_heap_on_trial)
        placing_change_settings(process, settings);
}
