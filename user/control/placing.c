#include "control/placing.h"

#include "code/address_space.h"
#include "code/unwind_rows.h"
#include "control/attachments.h"
#include "control/heap_choice.h"
#include "control/moved_text.h"
#include "kernel/bpf_clock.h"
#include "target/proc.h"

/* Each process that is probed at an address makes every hit there slower, for all of them. */
enum {
    MAX_HEAP_PROBED_PROCESSES = 256
};

static uint64_t wanted_groups(const struct process *process)
{
    const struct process_settings *settings = &process->settings;
    return ~settings->dropped_groups & ~heap_choice_unwanted_groups(settings) &
           ~((uint64_t)!settings->awaits_interpreter << GROUP_INTERPRETER);
}

void placing_change_settings(struct process *process, struct process_settings settings)
{
    struct process_settings before = process->settings;
    process->settings = settings;
    process_apply_settings(process);
    process->state->enabled_groups &= wanted_groups(process);
    attachments_remove_groups(process, ~wanted_groups(process), true);
    /* Last, so that no record of the old kind comes after the event that says that there will be none. */
    process_announce_changes(process, &before);
}

static int check_heap_probes_allowed(const struct process *process)
{
    size_t probed = 0;
    vector_for_each(other, processes_all(process->services->processes))
        probed += *other != process && attachments_tried(*other, NULL) >> GROUP_HEAP & 1;
    if (probed >= MAX_HEAP_PROBED_PROCESSES)
        return fail(-ENOSPC,
                    "heapstep probes the allocators of at most %d processes at once; choose fewer targets",
                    MAX_HEAP_PROBED_PROCESSES);
    return 0;
}

static int attach_group(const struct process *process, struct file *file, unsigned group)
{
    int result = group == GROUP_HEAP || group == GROUP_REGIONS ? check_heap_probes_allowed(process) : 0;
    if (result == 0)
        result = moved_text_guard(process, file);
    if (result == 0)
        return attachments_add(process, file, process_plan(process, file), group);
    attachments_add_refused(process, file, group);
    return result;
}

static unsigned figures_of(unsigned group)
{
    return group < GROUP_MARKERS ? WARN_HEAP : WARN_STEPS;
}

static void report_failure(const struct process *process, const struct file *file, unsigned group)
{
    AUTO_FREE char *failure = xstrdup(error_message());
    if (proc_has_ended(process->pid))
        return;
    sideband_warn(process->services->sideband, figures_of(group), "%s was not probed in %s: %s.",
                  file_path(file), process->name, failure);
    attachments_mark_incomplete(process, bpf_clock_now());
}

static void pass_on_warning(const struct process *process, const struct plan_warning *warning)
{
    unsigned scope = warning->is_wrong ? WARN_WRONG_STEPS : figures_of(warning->group);
    sideband_warn_of_steps(process->services->sideband, warning->is_note ? WARN_ONLY : scope,
                           process_step_sources(process)->names[warning->group], warning->kind,
                           warning->text);
}

/* Returns the groups that it has tried to add. */
static uint64_t attach_file(const struct process *process, struct file *file)
{
    const struct file_plan *plan = process_plan(process, file);
    /* The preload library's own malloc only passes calls on. */
    uint64_t wanted =
        wanted_groups(process) & (file_is_preload_library(file) ? 1ULL << GROUP_HEAP_USDT : ~0ULL);
    if (file_is_stub(file) && !process->settings.wants_marker_hooks)
        wanted &= ~(1ULL << GROUP_MARKERS);
    if (file_is_stub(file) && !process->settings.has_interpreted_steps)
        wanted &= ~probe_request_interpreted_groups(process->settings.options->probes);
    vector_for_each(warning, &plan->plan.warnings)
        if (wanted >> warning->group & 1)
            pass_on_warning(process, warning);
    uint64_t missing = plan->groups & wanted & ~attachments_tried(process, file);
    for (unsigned group = 0; group < GROUP_LIMIT; group++) {
        int result = missing >> group & 1 ? attach_group(process, file, group) : 0;
        if (result < 0 && result != -ESRCH)
            report_failure(process, file, group);
        if (missing >> group & 1 && group >= GROUP_MARKERS)
            sideband_add_step_source(process->services->sideband,
                                     process_step_sources(process)->names[group]);
    }
    return missing;
}

uint64_t placing_update(struct process *process, const file_list *files, uint64_t *matched)
{
    placing_change_settings(process, heap_choice_review(process, files));
    uint64_t added = 0;
    vector_for_each(file, files) {
        *matched |= process_plan(process, *file)->groups;
        added |= attach_file(process, *file);
    }
    process->state->enabled_groups = wanted_groups(process);
    /* Probes survive an exec, so until the loader is done, one whose file is not mapped may yet be needed. */
    if (process->stage == STAGE_RUNNING)
        attachments_remove_unmapped(process, files);
    return added;
}

void placing_prepare(struct process *process, struct file *file, uint64_t *matched)
{
    unwind_rows_convert(process->services->files, file, true);
    *matched |= process_plan(process, file)->groups;
    attach_file(process, file);
}

static void attach_again(struct process *process, struct file *file)
{
    attach_file(process, file);
}

void placing_rebind(struct process *process, pid_t tid)
{
    address_space_read_through(process->address_space, tid);
    attachments_rebind(process, tid, attach_again);
}
