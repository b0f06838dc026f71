#include "control/probing.h"

#include "base/clock.h"
#include "code/address_space.h"
#include "control/attachments.h"
#include "control/heap_choice.h"
#include "control/moved_text.h"
#include "control/placing.h"
#include "control/runtime_hosts.h"
#include "kernel/bpf_clock.h"
#include "target/proc.h"

enum {
    MAX_MOVES = 4 /* of the probes from thread to thread, while one thread waits */
};
#define LAZY_REFRESH_NS (10 * NS_PER_S)
#define BUDGET_REFRESH_NS (250 * NS_PER_MS)
/*
 * Placing a process's probes takes about half of this, and holds up every fork on the host. So when a live
 * target's last child lived for less, its next is probed only once it has lived for longer.
 */
#define BRIEF_LIFE_NS (2 * NS_PER_MS)

/* Why the probes must be brought up to date. */
struct pending_update {
    uint64_t since; /* 0: they need not */
    enum gap_cause cause;
    bool is_waiting;   /* it is held, or its tracing has not begun, so it misses nothing meanwhile */
    bool lacks_probes; /* if false, that is known only once some have been added */
};

struct probing {
    struct pending_update pending;
    uint64_t not_before, updated_at;
    bool needs_rebinding; /* the thread that the probes are bound to has exited */
    bool has_brief_children;
    pid_list former_tids; /* that they have been bound to */
    uint64_t matched_groups;
};

struct probing *probing_create(void)
{
    return NEW(struct probing);
}

void probing_destroy(struct probing *probing)
{
    if (probing)
        vector_free(&probing->former_tids);
    free(probing);
}

/* A gap runs from the first moment at which the process went on without waiting. */
static void invalidate(const struct process *process, uint64_t since, enum gap_cause cause, bool is_waiting)
{
    struct pending_update *pending = &process->probing->pending;
    if (!pending->since || (pending->is_waiting && !is_waiting))
        *pending = (struct pending_update){since, cause, is_waiting, pending->since && pending->lacks_probes};
}

void probing_on_adopted(struct process *process)
{
    invalidate(process, bpf_clock_now(), GAP_LIBRARY, true);
}

void probing_on_fork(struct process *child, const struct process *parent, bool is_waiting)
{
    const struct pending_update *parents = &parent->probing->pending;
    invalidate(child, child->birth_time, GAP_NEW_PROCESS, is_waiting);
    /* This is decided now, since by the time that we look it may have run a program that needs none. */
    child->probing->pending.lacks_probes = (parents->since && parents->lacks_probes) ||
                                           attachments_tried(parent, NULL) & ~(1ULL << GROUP_PROCESS);
    if (parent->probing->has_brief_children && !child->settings.is_held)
        child->probing->not_before = child->birth_time + BRIEF_LIFE_NS;
}

void probing_on_exec(struct process *process, pid_t former_tid, bool is_waiting)
{
    /* Only the thread that called exec is left, and it has the leader's id. */
    bool are_probes_silent = former_tid != process->bound_tid || process->bound_tid != process->pid ||
                             process->probing->needs_rebinding;
    if (are_probes_silent) {
        process->probing->needs_rebinding = false;
        probing_stop(process);
        placing_rebind(process, process->pid);
    }
    invalidate(process, process->program_since, GAP_EXEC, is_waiting);
}

void probing_on_libraries(struct process *process, uint64_t time, bool is_waiting)
{
    invalidate(process, time, GAP_LIBRARY, is_waiting);
}

void probing_on_bound_thread_exit(struct process *process, uint64_t time)
{
    process->probing->needs_rebinding = true;
    invalidate(process, time, GAP_LEADER_EXIT, false);
}

void probing_on_child_exit(struct process *parent, uint64_t lifetime_ns)
{
    parent->probing->has_brief_children = lifetime_ns < BRIEF_LIFE_NS;
}

/* A thread that has left before may still seem alive, and the one that is chosen may exit meanwhile. */
void probing_on_thread_leaving(struct process *process, const struct hold *hold)
{
    int moves = 0;
    while (moves < MAX_MOVES &&
           (moves ? !proc_is_live(process->bound_tid) : process->bound_tid == hold->tid)) {
        vector_push(&process->probing->former_tids, process->bound_tid);
        pid_t tid = proc_find_other_thread(process->pid, &process->probing->former_tids);
        if (tid <= 0)
            break;
        placing_rebind(process, tid);
        moves++;
    }
    /* The gap is reported here, since the exit of a thread that is no longer bound would not show it. */
    if (moves > 1 || (moves && holds_have_lapsed(process)))
        process_report_gap(process, hold->since, GAP_LEADER_EXIT);
}

/* For when the bound thread has exited without waiting. Returns false if no other can be found yet. */
static bool rebind_late(struct process *process)
{
    struct probing *probing = process->probing;
    pid_t tid = proc_find_live_thread(process->pid, process->bound_tid);
    if (tid <= 0)
        return false;
    probing->needs_rebinding = false;
    placing_rebind(process, tid);
    process_report_gap(process, probing->pending.since, GAP_LEADER_EXIT);
    probing->pending.since = 0;
    invalidate(process, bpf_clock_now(), GAP_LIBRARY, false);
    return true;
}

/* It is mapped alone at first, if it was run as a command and is to load the program itself. */
static bool is_loader(const struct file *file)
{
    return file_is_system_runtime(file) && binary_find_symbol(file_binary(file), "_dl_debug_state");
}

static bool needs_loader(const file_list *files)
{
    vector_for_each(file, files)
        if (binary_has_interpreter(file_binary(*file)) || is_loader(*file))
            return true;
    return false;
}

/* Reads the memory map and attaches what is missing. `added` gains the groups that were. */
static int attach_to_files(struct process *process, const struct pending_update *update, uint64_t *added)
{
    struct address_space *space = process->address_space;
    /* A held child's memory is still the same as its parent's. */
    bool is_known =
        update->cause == GAP_NEW_PROCESS && update->is_waiting && address_space_mappings(space)->count;
    bool stands_still = update->is_waiting && process->settings.is_held;
    uint64_t now_added;
    do {
        TRY(is_known ? 0 : address_space_refresh(space, update->is_waiting));
        file_list files = {0};
        address_space_list_files(space, &files);
        if (process->stage == STAGE_LOADING && !needs_loader(&files))
            process->stage = STAGE_RUNNING;
        now_added = placing_update(process, &files, &process->probing->matched_groups);
        vector_free(&files);
        *added |= now_added;
        /* The loader may have finished just before its probe was in place. */
    } while (now_added >> GROUP_PROCESS & 1 && !stands_still);
    return 0;
}

static void update_probes(struct process *process)
{
    struct pending_update update = process->probing->pending;
    process->probing->pending.since = 0;
    process->probing->updated_at = bpf_clock_now();
    update.is_waiting &= !holds_have_lapsed(process);
    const struct heap_source *named = heap_choice_named(&process->settings.options->heap);
    if (update.cause == GAP_EXEC && update.is_waiting && process->settings.is_held && named &&
        named->after_exec)
        named->after_exec(process);

    uint64_t added = 0;
    int result = attach_to_files(process, &update, &added);
    if (result == 0) {
        moved_text_review(process, update.since);
        runtime_hosts_update(process);
    }
    process_describe(process);
    /* If it has gone on meanwhile, it may have loaded more, unseen. */
    if (update.is_waiting && holds_have_lapsed(process)) {
        update.is_waiting = false;
        invalidate(process, bpf_clock_now(), GAP_LIBRARY, false);
    }
    update.lacks_probes |= (added & ~(1ULL << GROUP_PROCESS)) != 0;
    if (result == -EAGAIN)
        process->probing->pending = update;
    else if (result < 0 && result != -ESRCH)
        sideband_warn(process->services->sideband, WARN_HEAP | WARN_STEPS, "%s was not probed: %s.",
                      process->name, error_message());
    else if (!update.is_waiting && (result < 0 || update.lacks_probes))
        process_report_gap(process, update.since, update.cause);
}

/* Without probes on the loader, new libraries are found by the stacks that run through them, or by looking.
 */
static void look_for_libraries(const struct process *process)
{
    /* An update that is pending will look anyway, and must not be turned into a gap. */
    if (process->probing->pending.since)
        return;
    uint64_t discovered = address_space_take_discovery(process->address_space), now = bpf_clock_now();
    /* If it was the budget that took them, a library may have lacked its probes since the last update. */
    bool is_lazy = process->settings.options->lazy_libraries;
    uint64_t updated = process->probing->updated_at;
    if (discovered)
        invalidate(process, is_lazy ? discovered : updated, GAP_LIBRARY, false);
    else if (is_lazy ? now > address_space_refresh_time(process->address_space) + LAZY_REFRESH_NS
                     : now > updated + BUDGET_REFRESH_NS)
        invalidate(process, is_lazy ? now : updated, GAP_LIBRARY, false);
}

enum probing_result probing_update(struct process *process)
{
    struct probing *probing = process->probing;
    if (process->settings.dropped_groups >> GROUP_PROCESS & 1)
        look_for_libraries(process);
    if (!probing->pending.since)
        return PROBING_NOT_NEEDED;
    if (bpf_clock_now() < probing->not_before || !holds_are_settled(process))
        return PROBING_PUT_OFF;
    if (probing->needs_rebinding && !rebind_late(process))
        return PROBING_NOT_NEEDED; /* every thread is on its way out */
    update_probes(process);
    return PROBING_UPDATED;
}

void probing_resume(struct process *process, struct process_settings settings)
{
    struct process_settings before = process->settings;
    if (process->stage != STAGE_RUNNING || probing_is_out_of_date(process) || !holds_are_settled(process))
        return;
    bool had_loader = !(before.dropped_groups >> GROUP_PROCESS & 1);
    bool is_for_loader = !had_loader && !(settings.dropped_groups >> GROUP_PROCESS & 1);
    process->settings = settings;
    /* The trace says that the rest were off until the announcement, so their absence is no gap. */
    invalidate(process, is_for_loader ? process->probing->updated_at : bpf_clock_now(), GAP_LIBRARY,
               !is_for_loader);
    update_probes(process);
    process_announce_changes(process, &before);
}

bool probing_is_out_of_date(const struct process *process)
{
    return process->probing->pending.since != 0;
}

void probing_wait_for_exec(struct process *process)
{
    process->probing->pending.since = 0;
}

void probing_plan_ahead(const struct process *process)
{
    file_list files = {0};
    address_space_list_files(process->address_space, &files);
    vector_for_each(file, &files)
        process_plan(process, *file);
    vector_free(&files);
}

void probing_prepare(struct process *process, struct file *file)
{
    placing_prepare(process, file, &process->probing->matched_groups);
}

void probing_stop(struct process *process)
{
    struct pending_update *pending = &process->probing->pending;
    if (pending->since && (!pending->is_waiting || holds_have_lapsed(process)))
        process_report_gap(process, pending->since, pending->cause);
    pending->since = 0;
    uint64_t incomplete_since = attachments_take_incomplete(process);
    if (incomplete_since)
        process_report_gap(process, incomplete_since, GAP_NOT_PROBED);
    if (__atomic_exchange_n(&process->state->has_freed_heap, false, __ATOMIC_SEQ_CST))
        sideband_warn(process->services->sideband, WARN_HEAP,
                      "%s destroyed a mimalloc heap, which frees its blocks without naming them, so they may "
                      "still count as live; --heap preload sees them go.",
                      process->name);
    attachments_remove_groups(process, ~0ULL, process->stage != STAGE_EXITED);
}

uint64_t probing_matched_groups(const struct process *process)
{
    return process->probing->matched_groups;
}
