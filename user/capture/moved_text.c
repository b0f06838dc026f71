#include "capture/moved_text.h"

#include <bpf/bpf.h>

#include "base/text.h"
#include "binary/text_movers.h"
#include "capture/holds.h"
#include "capture/space.h"

/* These have too little code to fill a huge page, so nobody moves them; and they move nothing themselves. */
static bool is_system_runtime(const struct file *file)
{
    static const char *const sonames[] = {"libc.so", "libc.musl",   "ld-",
                                          "ld64.",   "libpthread.", "libstdc++.",
                                          "libc++",  "linux-vdso",  "libheapstep-preload"};
    for (size_t i = 0; i < ARRAY_SIZE(sonames); i++)
        if (text_starts_with(binary_soname(file->binary), sonames[i]))
            return true;
    /* musl's library may have no soname. */
    return text_starts_with(basename(binary_path(file->binary)), "ld-musl") ||
           strcmp(basename(binary_path(file->binary)), "libc.so") == 0;
}

static bool may_move_text(struct file *file)
{
    if (!file->is_searched_for_moves)
        file->may_move_text = !is_system_runtime(file) && binary_may_move_text(file->binary);
    file->is_searched_for_moves = true;
    return file->may_move_text;
}

static const struct file *find_mover(const struct process *process, struct file *next)
{
    for (size_t i = 0; space_latest(process) && i < space_latest(process)->mappings.count; i++) {
        struct file *file = space_latest(process)->mappings.items[i].file;
        if (file && may_move_text(file))
            return file;
    }
    return next && may_move_text(next) ? next : NULL;
}

static void describe_breakpoints(struct capture *capture, struct file *file, struct file_plan *plan)
{
    for (uint32_t i = 0; !plan->has_breakpoints && i < plan->sites.count; i++) {
        const struct probe *probe = &plan->plan.probes.items[i];
        struct breakpoint *breakpoint = &capture->programs->breakpoints[plan->sites.first + i];
        breakpoint->address = probe->address + (probe->site.flags & SITE_LONG_NOP ? 1 : 0);
        breakpoint->size = (uint8_t)binary_read(file->binary, breakpoint->address, breakpoint->code,
                                                sizeof(breakpoint->code));
    }
    plan->has_breakpoints = true;
}

/* `mapping` is NULL for the program that the process is about to exec. */
static struct text_guard guard_for(struct capture *capture, const struct process *process, struct file *file,
                                   const struct mapping *mapping)
{
    struct file_plan *plan = files_plan(capture->files, file, process->options->probes);
    describe_breakpoints(capture, file, plan);
    uint64_t bias_at_zero = 0;
    binary_possible_bias(file->binary, 0, 0, 0, &bias_at_zero);
    struct text_guard guard = {.end = UINT64_MAX,
                               .inode = file->inode,
                               .header = -bias_at_zero,
                               .first_site = plan->sites.first,
                               .site_count = plan->sites.count};
    if (!mapping)
        return guard;
    guard.bias = mapping->bias;
    guard.start = UINT64_MAX;
    guard.end = 0;
    vector_for_each(probe, &plan->plan.probes) {
        guard.start = MIN(guard.start, mapping->bias + probe->address);
        guard.end = MAX(guard.end, mapping->bias + probe->address + LONG_NOP_SIZE);
    }
    return guard;
}

static bool has_probes_in(const struct process *process, const struct file *file)
{
    vector_for_each(attachment, &process->attachments)
        if (attachment->file == file && attachment->links.count)
            return true;
    return false;
}

/* Lists the probed files that are worth guarding, with `next` as if it were probed. Returns how many. */
static size_t list_guards(struct capture *capture, const struct process *process, struct file *next,
                          struct text_guards *guards)
{
    *guards = (struct text_guards){0};
    size_t count = 0;
    const struct mapping *previous = NULL;
    bool is_next_mapped = false;
    for (size_t i = 0; space_latest(process) && i < space_latest(process)->mappings.count; i++) {
        const struct mapping *mapping = &space_latest(process)->mappings.items[i];
        struct file *file = mapping->file;
        if (!file || (file != next && !has_probes_in(process, file)) || is_system_runtime(file))
            continue;
        if (previous && previous->file == file && previous->bias == mapping->bias)
            continue;
        previous = mapping;
        is_next_mapped |= file == next;
        if (count++ < MAX_GUARDED_FILES)
            guards->files[count - 1] = guard_for(capture, process, file, mapping);
    }
    if (next && !is_next_mapped && count++ < MAX_GUARDED_FILES)
        guards->files[count - 1] = guard_for(capture, process, next, NULL);
    return count;
}

static int check_holders(struct capture *capture)
{
    const struct hold_control *control = &capture->programs->control->holds;
    if (!holders_poll(capture->holders))
        return fail(-ECHILD, "a helper process of heapstep was killed; start heapstep again");
    if (control->holder_count == 1 && !control->holders_are_real_time)
        return fail(-EPERM, "on one CPU, heapstep cannot act in time without real-time priority; allow it "
                            "that, or a second CPU");
    return 0;
}

static int update_guards(struct capture *capture, struct process *process, struct file *next)
{
    struct text_guards guards;
    size_t count = list_guards(capture, process, next, &guards);
    const struct file *mover = count ? find_mover(process, next) : NULL;
    if (!mover) {
        /* Until the loader is done, a file that has kept its probes over an exec may yet be mapped. */
        if (process->is_loaded && !process->awaits_exec)
            moved_text_release(capture, process);
        return 0;
    }
    const char *path = binary_path(mover->binary);
    if (count > MAX_GUARDED_FILES)
        return fail(
            -ENOSPC,
            "%s may move the program's code, and probes are then safe in at most %d files; narrow the "
            "--step patterns",
            path, MAX_GUARDED_FILES);
    int result = process->has_text_guards ? 0 : text_check_repairable(process->anchor);
    if (result == 0)
        result = holds_start_holders(capture);
    if (result == 0)
        result = check_holders(capture);
    if (result == 0)
        result = hooks_attach_text_guard(&capture->programs->hooks, capture->holders);
    if (result == 0 && bpf_map_update_elem(programs_holder_maps(capture->programs).text_guards, &process->pid,
                                           &guards, 0) < 0)
        result = fail_errno("cannot store the places of its probes");
    if (result < 0)
        return fail(result, "%s may move the program's code, which a probe would make fatal: %s", path,
                    error_message());
    process->has_text_guards = true;
    output_warn(&capture->output, WARN_ONLY,
                "%s may move probed code, so system calls were watched to keep the program safe. That made "
                "each one on this host up to about 0.2 us slower, which the overhead figure leaves out.",
                path);
    return 0;
}

int moved_text_guard(struct capture *capture, struct process *process, struct file *file)
{
    if (binary_moves_own_text(file->binary))
        return fail(-ENOTSUP, "it moves its code onto huge pages, where no probe reaches; build it without "
                              "BOLT's -hugify to trace it");
    return is_system_runtime(file) ? 0 : update_guards(capture, process, file);
}

static uint64_t moved_groups(struct capture *capture, const struct process *process,
                             const struct mapping *mapping)
{
    uint64_t groups = 0;
    vector_for_each(probe, &files_plan(capture->files, mapping->file, process->options->probes)->plan.probes)
        if (probe->address + mapping->bias - mapping->start < mapping->end - mapping->start)
            groups |= 1ULL << probe->site.group;
    return groups & process->state->enabled_groups;
}

/* Returns whether any probes are in text that has moved. */
static bool report_moves(struct capture *capture, struct process *process, uint64_t since)
{
    bool has_any = false;
    vector_for_each(mapping, &space_latest(process)->mappings) {
        uint64_t groups = mapping->is_moved ? moved_groups(capture, process, mapping) : 0;
        if (!groups)
            continue;
        has_any = true;
        unsigned scope = (groups & ((1ULL << GROUP_MARKERS) - 1) ? WARN_HEAP : 0) |
                         (groups >> GROUP_MARKERS ? WARN_STEPS : 0);
        static const char *const subjects[] = {[WARN_HEAP] = "allocator was",
                                               [WARN_STEPS] = "steps were",
                                               [WARN_HEAP | WARN_STEPS] = "allocator and steps were"};
        output_warn(
            &capture->output, scope,
            "%s has moved the code of %s to other memory, as for huge pages. No probe reaches it there, "
            "so its %s not probed from then on; to avoid that, run it with that feature off.",
            process->name, binary_path(mapping->file->binary), subjects[scope]);
        if (!process->unprobed_since)
            process->unprobed_since = since;
    }
    return has_any;
}

/* An attachment without links is not tried again. */
static void withdraw_probes(struct capture *capture, struct process *process, uint64_t since)
{
    output_warn(&capture->output, WARN_HEAP | WARN_STEPS, "Probes were taken out of %s: %s.", process->name,
                error_message());
    vector_for_each(attachment, &process->attachments)
        if (!is_system_runtime(attachment->file))
            uprobes_detach(capture->uprobes, &attachment->links, true);
    if (!process->unprobed_since)
        process->unprobed_since = since;
}

void moved_text_review(struct capture *capture, struct process *process, uint64_t since)
{
    int result = update_guards(capture, process, NULL);
    if (result < 0 && result != -ESRCH)
        withdraw_probes(capture, process, since);
    report_moves(capture, process, since);
}

void moved_text_sweep(struct capture *capture, struct process *process)
{
    struct text_guards guards;
    if (process->has_exited || !list_guards(capture, process, NULL, &guards))
        return;
    uint64_t last_seen = process->last_snapshot_time - (uint64_t)capture->output.clock_offset;
    if (space_refresh(capture, process, false) == 0 && report_moves(capture, process, last_seen))
        text_repair(process->anchor, &guards, capture->programs->breakpoints, &(struct text_move){0});
}

void moved_text_release(struct capture *capture, struct process *process)
{
    /* As tracing ends the guards stay, for the holders to go on using. */
    if (process->has_text_guards && !process->is_stopped)
        bpf_map_delete_elem(programs_holder_maps(capture->programs).text_guards, &process->pid);
    process->has_text_guards = false;
}
