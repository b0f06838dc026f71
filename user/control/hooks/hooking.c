#include "control/hooks/hooking.h"

#include "base/clock.h"
#include "base/log.h"
#include "code/code.h"
#include "control/attachments.h"
#include "control/heap_sources/source.h"
#include "control/hooks/installing.h"
#include "control/hooks/services.h"
#include "control/placing.h"
#include "control/probing.h"
#include "kernel/bpf_clock.h"

enum {
    MAX_TRIES = 8,
    /* A command that cannot have hooks is told so only once its uprobes have cost it this many hits. */
    HITS_WORTH_A_WARNING = 200000
};
#define OTHER_THREADS_FIRST_NS (10 * NS_PER_MS)
/* A call that was left by a longjmp never returns. */
#define LONGEST_OPEN_CALL_NS NS_PER_S
#define CHECK_EVERY_NS NS_PER_S

enum hooking_stage {
    HOOKING_IDLE,
    HOOKING_AWAITS_THREAD,
    HOOKING_TAKES_OVER, /* the uprobes have calls in progress */
    HOOKING_REFUSED,    /* for the files that still have uprobes, until the next exec */
    HOOKING_NOT_OURS    /* to change: its memory is its parent's, as after a vfork, or is gone */
};

struct hooking {
    enum hooking_stage stage;
    struct installation installed;
    uint64_t installed_at, checked_at;
    uint64_t blocks_known_at; /* from then on, every block that is reported is in the stub's table; or 0 */
    uint64_t inherited_base;  /* of a stub that it was born with, and that we have yet to claim */
    uint64_t offer_time;
    pid_t offering_tid;
    unsigned tries;
    bool may_have_new_files;
    char *refusal; /* a clause */
    bool has_told_of_refusal;
};

struct hooking *hooking_create(void)
{
    struct hooking *hooking = NEW(struct hooking);
    *hooking = (struct hooking){.installed.stub = NO_STUB, .may_have_new_files = true};
    return hooking;
}

void hooking_destroy(struct hooking *hooking)
{
    if (!hooking)
        return;
    installation_deinit(&hooking->installed);
    free(hooking->refusal);
    free(hooking);
}

static bool is_hooked(const struct hooking *hooking)
{
    return hooking->installed.patches.count > 0;
}

static bool is_allowed(const struct process *process)
{
    return process->settings.options->heap.via != VIA_UPROBES;
}

static bool are_wanted(const struct process *process)
{
    const struct heap_source *source = process->settings.heap_source;
    return is_allowed(process) && process->settings.wants_hooks && source &&
           source->mechanism == MECHANISM_ALLOCATOR;
}

static void announce(struct process *process, bool is_hooked_now)
{
    struct process_settings settings = process->settings;
    settings.is_hooked = is_hooked_now;
    if (process->settings.is_hooked != is_hooked_now)
        placing_change_settings(process, settings);
}

static void forget_hooks(struct process *process)
{
    struct hooking *hooking = process->hooking;
    installation_deinit(&hooking->installed);
    free(hooking->refusal);
    *hooking = (struct hooking){.installed.stub = NO_STUB, .may_have_new_files = true};
    process->state->hooks.are_ours = process->state->hooks.has_taken_over = false;
    process->state->hooks.loan.progress = LOAN_NONE;
    code_hooks(process->services->code, process->key.slot)->rules = NULL;
    attachments_take_back_from_hooks(process);
}

static void take_out(struct process *process)
{
    if (process->hooking->installed.stub.base)
        patches_remove(&process->hooking->installed.stub);
    forget_hooks(process);
}

/* The uprobes come back, and what was missed meanwhile is a gap. */
static void start_again(struct process *process, uint64_t since)
{
    unsigned tries = process->hooking->tries;
    take_out(process);
    process->hooking->tries = tries + 1;
    announce(process, false);
    probing_on_libraries(process, since, false);
}

static void refuse(struct process *process, int error)
{
    struct hooking *hooking = process->hooking;
    bool may_pass = error == -EAGAIN || error == -ESRCH;
    hooking->stage = may_pass && ++hooking->tries < MAX_TRIES ? HOOKING_IDLE : HOOKING_REFUSED;
    hooking->may_have_new_files = true;
    log_debug("pid %d cannot take hooks: %s", process->pid, error_message());
    if (hooking->stage == HOOKING_REFUSED && error != -ESRCH)
        hooking->refusal = xstrdup(error_message());
}

static void tell_of_refusal(const struct process *process)
{
    bool is_unasked = process->services->has_command && process->settings.options->heap.via == VIA_AUTO;
    if (!process->hooking->refusal || process->hooking->has_told_of_refusal ||
        (is_unasked && process->state->probe_hits < HITS_WORTH_A_WARNING))
        return;
    process->hooking->has_told_of_refusal = true;
    sideband_warn(process->services->sideband, WARN_ONLY,
                  "%s cannot take hooks, as %s. Its allocator keeps uprobes, which cost far more.",
                  process->name, process->hooking->refusal);
}

static void finish_taking_over(struct process *process)
{
    struct hooking *hooking = process->hooking;
    struct hooked_state *state = &process->state->hooks;
    if (__atomic_load_n(&state->open_calls, __ATOMIC_SEQ_CST) > 0 &&
        bpf_clock_now() < hooking->installed_at + LONGEST_OPEN_CALL_NS && !probing_is_out_of_date(process))
        return;
    vector_for_each(file, &hooking->installed.files)
        attachments_leave_to_hooks(process, *file);
    file_list_release(&hooking->installed.files);
    state->has_taken_over = false;
    state->open_calls = 0;
    hooking->stage = HOOKING_IDLE;
}

/* Without a `tid`, this works only if all is mapped already; otherwise it asks for a thread. */
static void try_to_install(struct process *process, pid_t tid)
{
    struct hooking *hooking = process->hooking;
    int result = installing_try(&hooking->installed, process, tid);
    if (result == INSTALLING_NEEDS_THREAD) {
        hooking->stage = HOOKING_AWAITS_THREAD;
        process->state->hooks.loan.leader_from = bpf_clock_now() + OTHER_THREADS_FIRST_NS;
        __atomic_store_n(&process->state->hooks.loan.progress, LOAN_WANTED, __ATOMIC_SEQ_CST);
    } else if (result == INSTALLING_DONE) {
        hooking->stage = HOOKING_TAKES_OVER;
        hooking->installed_at = hooking->checked_at = bpf_clock_now();
        hooking->blocks_known_at = 0;
        announce(process, true);
        finish_taking_over(process);
    } else if (result == INSTALLING_NOTHING_TO_DO) {
        hooking->stage = HOOKING_IDLE;
    } else {
        refuse(process, result);
    }
}

static void take_offer(struct process *process)
{
    struct hooking *hooking = process->hooking;
    pid_t tid = hooking->offering_tid;
    hooking->offering_tid = 0;
    if (hooking->stage == HOOKING_AWAITS_THREAD)
        try_to_install(process, tid);
    if (hooking->stage != HOOKING_AWAITS_THREAD)
        __atomic_store_n(&process->state->hooks.loan.progress, LOAN_NONE, __ATOMIC_SEQ_CST);
    holds_report_pause(process, tid, bpf_clock_now() - hooking->offer_time);
}

/* Another tracer's probe can displace a patch, and a library can be unloaded and loaded again unseen. */
static void check_patches(struct process *process)
{
    struct hooking *hooking = process->hooking;
    uint64_t now = bpf_clock_now(), since = hooking->checked_at;
    if (now < since + CHECK_EVERY_NS)
        return;
    hooking->checked_at = now;
    if (!installing_is_intact(&hooking->installed, process))
        start_again(process, since);
}

static void claim_inheritance(struct process *process)
{
    struct hooking *hooking = process->hooking;
    uint64_t base = hooking->inherited_base;
    hooking->inherited_base = 0;
    int result = installing_claim_inherited(&hooking->installed, process, base);
    /* If it has ended or called exec, a record of that is on its way. */
    if (result < 0 && result != -ESRCH)
        start_again(process, process->birth_time);
    else if (result < 0)
        hooking->stage = HOOKING_NOT_OURS;
}

void hooking_update(struct process *process, bool were_probes_updated)
{
    struct hooking *hooking = process->hooking;
    hooking->may_have_new_files |= were_probes_updated;
    if (were_probes_updated && !is_hooked(hooking))
        installing_warn_of_hidden_probes(process);
    if (hooking->stage == HOOKING_NOT_OURS)
        return;
    if (!are_wanted(process) && (is_hooked(hooking) || hooking->stage == HOOKING_AWAITS_THREAD)) {
        take_out(process);
        announce(process, false);
    }
    if (hooking->offering_tid)
        take_offer(process);
    if (hooking->stage == HOOKING_TAKES_OVER)
        finish_taking_over(process);
    if (!are_wanted(process) || process->stage != STAGE_RUNNING || probing_is_out_of_date(process))
        return;
    if (hooking->inherited_base)
        claim_inheritance(process);
    if (hooking->stage == HOOKING_IDLE && hooking->may_have_new_files) {
        hooking->may_have_new_files = false;
        if (hooking->tries < MAX_TRIES)
            try_to_install(process, 0);
        else
            refuse(process, fail(-EBUSY, "something keeps taking them out"));
    }
    tell_of_refusal(process);
    if (!is_hooked(hooking) || !hooking->installed.stub.base)
        return;
    steering_update(&hooking->installed.steering, process->services->hooks->rings);
    if (!hooking->installed.steering.needs_hand_over || hooking->stage == HOOKING_TAKES_OVER)
        hooking->blocks_known_at = 0;
    else if (!hooking->blocks_known_at)
        hooking->blocks_known_at = bpf_clock_now();
    check_patches(process);
}

void hooking_on_fork(struct process *child, const struct process *parent, const struct task_record *record)
{
    const struct hooking *parents = parent->hooking;
    struct hooking *hooking = child->hooking;
    /* One that was born while they were being put in may have some. It is then treated as one with none. */
    bool has_hooks = is_hooked(parents) && parents->installed_at < record->record.time;
    if (has_hooks) {
        file_list files = {0};
        attachments_list_allocators(parent, true, &files);
        vector_for_each(file, &parents->installed.files)
            vector_push(&files, *file);
        vector_for_each(file, &files)
            attachments_leave_to_hooks(child, *file);
        vector_free(&files);
        installing_inherit(&hooking->installed, child, &parents->installed, parent);
        hooking->inherited_base = parents->inherited_base ?: parents->installed.stub.base;
        hooking->checked_at = record->record.time;
    }
    if (record->record.flags & TASK_SHARES_VM) {
        hooking->stage = HOOKING_NOT_OURS;
        child->state->hooks.are_ours = has_hooks;
    } else if (parents->stage == HOOKING_REFUSED) {
        hooking->stage = HOOKING_REFUSED;
    }
    child->settings.is_hooked = has_hooks;
}

void hooking_on_exec(struct process *process)
{
    forget_hooks(process);
    process->settings.is_hooked = false;
}

void hooking_on_libraries(struct process *process)
{
    steering_on_libraries(&process->hooking->installed.steering);
}

void hooking_on_offer(struct process *process, const struct task_record *record)
{
    process->hooking->offering_tid = (pid_t)record->record.tid;
    process->hooking->offer_time = record->record.time;
}

bool hooking_is_pressed(const struct process *process)
{
    return process->hooking->stage == HOOKING_TAKES_OVER || process->hooking->blocks_known_at;
}

bool hooking_wants_blocks(const struct process *process, uint64_t decoded_until)
{
    return process->hooking->blocks_known_at && process->hooking->blocks_known_at < decoded_until;
}

void hooking_hand_over(struct process *process, const block_keys *blocks)
{
    process->hooking->blocks_known_at = 0;
    steering_hand_over(&process->hooking->installed.steering, blocks);
}

void hooking_stop(struct process *process)
{
    struct hooking *hooking = process->hooking;
    if (process->stage != STAGE_EXITED && hooking->installed.stub.base && is_hooked(hooking) &&
        !installing_is_intact(&hooking->installed, process))
        process_report_gap(process, hooking->checked_at, GAP_NOT_PROBED);
    tell_of_refusal(process);
    take_out(process);
    hooking->stage = HOOKING_NOT_OURS;
}

int hooking_check(const struct process *process)
{
    if (process->settings.options->heap.via != VIA_PROCESS || !process->hooking->refusal)
        return 0;
    return fail(
        -ENOTSUP,
        "%s cannot take hooks, as %s; leave out --heap-via process to trace it with uprobes, which cost "
        "far more",
        process->name, process->hooking->refusal);
}

bool hooking_is_possible(const struct process *process)
{
    return is_allowed(process) && process->hooking->stage != HOOKING_REFUSED;
}

uint64_t hooking_cost_ns(const struct process *process)
{
    return code_samples_in_hooks(process->services->code, process->key.slot) *
           process->services->hooks->sample_period_ns;
}
