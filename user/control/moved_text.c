#include "control/moved_text.h"

#include "binary/text_movers.h"
#include "code/address_space.h"
#include "control/attachments.h"
#include "control/hold/holding.h"
#include "kernel/hold_maps.h"

struct moved_text {
    bool has_guards;
};

/* A probed file, and where it is mapped: nowhere yet, for the program that the process is about to exec. */
struct guarded_file {
    struct file *file;
    const struct mapping *mapping;
};

struct guarded_files {
    struct guarded_file files[MAX_GUARDED_FILES];
    size_t count; /* may be more than there is room for */
};

struct moved_text *moved_text_create(void)
{
    return NEW(struct moved_text);
}

void moved_text_destroy(struct moved_text *moved_text)
{
    free(moved_text);
}

static const struct file *find_mover(const struct process *process, struct file *next)
{
    vector_for_each(mapping, address_space_mappings(process->address_space))
        if (mapping->file && file_may_move_text(mapping->file))
            return mapping->file;
    return next && file_may_move_text(next) ? next : NULL;
}

static void add_guarded(struct guarded_files *guarded, struct file *file, const struct mapping *mapping)
{
    if (guarded->count++ < MAX_GUARDED_FILES)
        guarded->files[guarded->count - 1] = (struct guarded_file){file, mapping};
}

/*
 * The probed files that are worth guarding, with `next` as if it were probed. The system's runtimes have too
 * little code to fill a huge page, so nobody moves them.
 */
static struct guarded_files list_guarded(const struct process *process, struct file *next)
{
    struct guarded_files guarded = {0};
    const struct mapping *previous = NULL;
    bool is_next_mapped = false;
    vector_for_each(mapping, address_space_mappings(process->address_space)) {
        struct file *file = mapping->file;
        if (!file || (file != next && !attachments_placed(process, file)) || file_is_system_runtime(file))
            continue;
        if (previous && previous->file == file && previous->bias == mapping->bias)
            continue;
        previous = mapping;
        is_next_mapped |= file == next;
        add_guarded(&guarded, file, mapping);
    }
    if (next && !is_next_mapped)
        add_guarded(&guarded, next, NULL);
    return guarded;
}

/* A holder may be reading these, but then they are only being given the values that they have. */
static void describe_breakpoints(const struct process *process, struct file *file)
{
    const struct file_plan *plan = process_plan(process, file);
    struct breakpoint *breakpoints = holding_breakpoints(process->services->holding) + plan->sites.first;
    for (uint32_t i = 0; i < plan->sites.count; i++) {
        const struct probe *probe = &plan->plan.probes.items[i];
        struct breakpoint breakpoint = {probe->address + (probe->site.flags & SITE_LONG_NOP ? 1 : 0)};
        breakpoint.size = (uint8_t)binary_read(file_binary(file), breakpoint.address, breakpoint.code,
                                               sizeof(breakpoint.code));
        breakpoints[i] = breakpoint;
    }
}

static struct text_guard guard_for(const struct process *process, struct guarded_file guarded)
{
    const struct file_plan *plan = process_plan(process, guarded.file);
    uint64_t bias_at_zero = 0;
    binary_possible_bias(file_binary(guarded.file), 0, 0, 0, &bias_at_zero);
    struct text_guard guard = {.end = UINT64_MAX,
                               .inode = file_inode(guarded.file),
                               .header = -bias_at_zero,
                               .first_site = plan->sites.first,
                               .site_count = plan->sites.count};
    if (!guarded.mapping)
        return guard;
    guard.bias = guarded.mapping->bias;
    guard.start = UINT64_MAX;
    guard.end = 0;
    vector_for_each(probe, &plan->plan.probes) {
        guard.start = MIN(guard.start, guard.bias + probe->address);
        guard.end = MAX(guard.end, guard.bias + probe->address + LONG_NOP_SIZE);
    }
    return guard;
}

/* Also gives the holders the bytes that they will need. */
static struct text_guards prepare_guards(const struct process *process, const struct guarded_files *guarded)
{
    struct text_guards guards = {0};
    for (size_t i = 0; i < MIN(guarded->count, (size_t)MAX_GUARDED_FILES); i++) {
        describe_breakpoints(process, guarded->files[i].file);
        guards.files[i] = guard_for(process, guarded->files[i]);
    }
    return guards;
}

static int set_guards(const struct process *process, const struct guarded_files *guarded)
{
    if (!process->moved_text->has_guards)
        TRY(text_check_repairable(process->bound_tid));
    TRY(holding_guard_text(process->services->holding));
    struct text_guards guards = prepare_guards(process, guarded);
    TRY(hold_maps_set_guards(process->services->kernel, process->pid, &guards));
    process->moved_text->has_guards = true;
    return 0;
}

/* Those that borrow a thread of an interpreter are gone again in a moment, and their guard with them. */
static bool has_lasting_probes(const struct process *process, const struct guarded_files *guarded)
{
    for (size_t i = 0; i < guarded->count; i++)
        if (process_plan(process, guarded->files[i].file)->groups != 1ULL << GROUP_INTERPRETER)
            return true;
    return false;
}

static int update_guards(const struct process *process, struct file *next)
{
    struct guarded_files guarded = list_guarded(process, next);
    const struct file *mover = guarded.count ? find_mover(process, next) : NULL;
    if (!mover) {
        /* Until the loader is done, a file that has kept its probes over an exec may yet be mapped. */
        if (process->stage == STAGE_RUNNING)
            moved_text_release(process);
        return 0;
    }
    if (guarded.count > MAX_GUARDED_FILES)
        return fail(
            -ENOSPC,
            "%s may move the program's code, and probes are then safe in at most %d files; narrow the "
            "--step patterns",
            file_path(mover), MAX_GUARDED_FILES);
    int result = set_guards(process, &guarded);
    if (result < 0)
        return fail(result, "%s may move the program's code, which a probe would make fatal: %s",
                    file_path(mover), error_message());
    if (!has_lasting_probes(process, &guarded))
        return 0;
    sideband_warn(process->services->sideband, WARN_ONLY,
                  "%s may move probed code, so system calls were watched to keep the program safe. That made "
                  "each one on this host up to about 0.2 us slower, which the overhead figure leaves out.",
                  file_path(mover));
    return 0;
}

int moved_text_guard(const struct process *process, struct file *file)
{
    if (binary_moves_own_text(file_binary(file)))
        return fail(-ENOTSUP, "it moves its code onto huge pages, where no probe reaches; build it without "
                              "BOLT's -hugify to trace it");
    return file_is_system_runtime(file) ? 0 : update_guards(process, file);
}

static uint64_t moved_groups(const struct process *process, const struct mapping *mapping)
{
    uint64_t groups = 0;
    vector_for_each(probe, &process_plan(process, mapping->file)->plan.probes)
        if (probe->address + mapping->bias - mapping->start < mapping->end - mapping->start)
            groups |= 1ULL << probe->site.group;
    return groups & process->state->enabled_groups;
}

/* Returns whether any probes are in text that has moved. */
static bool report_moves(const struct process *process, uint64_t since)
{
    static const char *const what_was[] = {[WARN_HEAP] = "allocator was",
                                           [WARN_STEPS] = "steps were",
                                           [WARN_HEAP | WARN_STEPS] = "allocator and steps were"};
    bool has_any = false;
    vector_for_each(mapping, address_space_mappings(process->address_space)) {
        uint64_t groups = mapping->is_moved ? moved_groups(process, mapping) : 0;
        if (!groups)
            continue;
        has_any = true;
        unsigned scope = (groups & ((1ULL << GROUP_MARKERS) - 1) ? WARN_HEAP : 0) |
                         (groups >> GROUP_MARKERS ? WARN_STEPS : 0);
        sideband_warn(
            process->services->sideband, scope,
            "%s has moved the code of %s to other memory, as for huge pages. No probe reaches it there, "
            "so its %s not probed from then on; to avoid that, run it with that feature off.",
            process->name, file_path(mapping->file), what_was[scope]);
        attachments_mark_incomplete(process, since);
    }
    return has_any;
}

void moved_text_review(const struct process *process, uint64_t since)
{
    int result = update_guards(process, NULL);
    if (result < 0 && result != -ESRCH) {
        sideband_warn(process->services->sideband, WARN_HEAP | WARN_STEPS, "Probes were taken out of %s: %s.",
                      process->name, error_message());
        attachments_withdraw(process);
        attachments_mark_incomplete(process, since);
    }
    report_moves(process, since);
}

void moved_text_sweep(const struct process *process)
{
    struct guarded_files guarded = list_guarded(process, NULL);
    if (!guarded.count)
        return;
    struct text_guards guards = prepare_guards(process, &guarded);
    uint64_t last_seen = address_space_refresh_time(process->address_space);
    if (address_space_refresh(process->address_space, false) == 0 && report_moves(process, last_seen))
        text_repair(process->bound_tid, &guards, holding_breakpoints(process->services->holding),
                    &(struct text_move){0});
}

void moved_text_release(const struct process *process)
{
    if (process->moved_text->has_guards)
        hold_maps_clear_guards(process->services->kernel, process->pid);
    process->moved_text->has_guards = false;
}
