#include "control/hooks/hooking.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/saturating.h"
#include "code/code.h"
#include "control/attachments.h"
#include "control/heap_sources/source.h"
#include "control/hooks/installing.h"
#include "control/hooks/interpreter_hooks.h"
#include "control/hooks/lifting.h"
#include "control/hooks/restore.h"
#include "control/hooks/services.h"
#include "control/placing.h"
#include "control/probing.h"
#include "kernel/bpf_clock.h"
#include "kernel/uprobes.h"

enum {
    MAX_TRIES = 8,
    /* A command that cannot have hooks is told so only once its uprobes have cost it this many hits. */
    HITS_WORTH_A_WARNING = 200000
};
/* A call that was left by a longjmp never returns. */
#define LONGEST_OPEN_CALL_NS NS_PER_S
#define CHECK_EVERY_NS NS_PER_S
/* A busy machine can make every try late. Each costs a thread some time, so the rests grow. */
#define FIRST_REST_NS (250 * NS_PER_MS)
#define LONGEST_REST_NS (60 * NS_PER_S)

enum hooking_stage {
    HOOKING_IDLE,
    HOOKING_AWAITS_THREAD,
    HOOKING_TAKES_OVER, /* the uprobes have calls in progress */
    HOOKING_NOT_OURS    /* to change: its memory is its parent's, as after a vfork, or is gone */
};

/* The allocator, or the markers. One moves at a time. */
struct part {
    unsigned group, tries;
    bool may_have_new_files;
    bool is_refused; /* for the files that still have uprobes, until the next exec */
    char *refusal;   /* a clause */
    bool has_told_of_refusal;
    uint64_t rest_ns, retry_at; /* the second is 0 unless the refusal may pass */
};

enum {
    PART_COUNT = 2
};

struct hooking {
    enum hooking_stage stage;
    struct part parts[PART_COUNT], *waiting; /* the second is for HOOKING_AWAITS_THREAD */
    struct installation installed;
    uint64_t checked_at, taken_out_at;
    uint64_t blocks_known_at; /* from then on, every block that is reported is in the stub's table; or 0 */
    uint64_t inherited_base;  /* of a stub that it was born with, and that we have yet to claim */
    uint64_t offer_time;
    pid_t offering_tid;
    bool is_offer_in_interpreter;
    struct interpreter_hooks interpreter;
};

#define FOR_EACH_PART(part, hooking)                                                                         \
    for (struct part *part = (hooking)->parts; part < (hooking)->parts + PART_COUNT; part++)

static void init(struct hooking *hooking)
{
    *hooking = (struct hooking){
        .parts = {{GROUP_HEAP, .may_have_new_files = true}, {GROUP_MARKERS, .may_have_new_files = true}},
        .installed.stub = NO_STUB};
}

static void deinit(struct hooking *hooking)
{
    installation_deinit(&hooking->installed);
    FOR_EACH_PART(part, hooking)
    free(part->refusal);
}

struct hooking *hooking_create(void)
{
    struct hooking *hooking = NEW(struct hooking);
    init(hooking);
    return hooking;
}

void hooking_destroy(struct hooking *hooking)
{
    if (hooking)
        deinit(hooking);
    free(hooking);
}

static bool has_hooks(const struct hooking *hooking, unsigned group)
{
    return patches_have_group(&hooking->installed.patches, group);
}

static bool is_allowed(const struct process *process)
{
    return process->settings.options->heap.via != VIA_UPROBES;
}

static bool are_wanted(const struct process *process, unsigned group)
{
    const struct process_settings *settings = &process->settings;
    if (group == GROUP_MARKERS)
        return is_allowed(process) && settings->wants_marker_hooks &&
               !(settings->dropped_groups >> group & 1);
    return is_allowed(process) && settings->wants_hooks && settings->heap_source &&
           settings->heap_source->mechanism == MECHANISM_ALLOCATOR;
}

static void announce(struct process *process)
{
    struct process_settings settings = process->settings;
    settings.is_hooked = has_hooks(process->hooking, GROUP_HEAP);
    if (process->settings.is_hooked != settings.is_hooked)
        placing_change_settings(process, settings);
}

/* Ends the offer of `tid`, if that is not 0. Another thread's stands, as the interpreter may be waiting for
 * it. */
static void set_progress(const struct process *process, enum loan_progress progress, pid_t tid)
{
    struct loan_state *loan = &process->state->hooks.loan;
    __u64 now = __atomic_load_n(&loan->progress, __ATOMIC_SEQ_CST);
    while (!loan->is_wanted_by_interpreter || now <= LOAN_WANTED || now >> 32 == (uint32_t)tid)
        if (__atomic_compare_exchange_n(&loan->progress, &now, progress, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST))
            return;
}

/* Taking them out */

static void become_idle(struct process *process)
{
    struct hooked_state *state = &process->state->hooks;
    file_list_release(&process->hooking->installed.files);
    state->has_taken_over = false;
    state->open_calls = 0;
    set_progress(process, LOAN_NONE, 0);
    process->hooking->stage = HOOKING_IDLE;
}

static void forget_hooks(struct process *process)
{
    interpreter_hooks_forget(&process->hooking->interpreter, process);
    become_idle(process);
    deinit(process->hooking);
    init(process->hooking);
    process->state->hooks.are_ours = process->state->hooks.has_rings = false;
    code_hooks(process->services->code, process->key.slot)->rules = NULL;
    FOR_EACH_PART(part, process->hooking)
    attachments_take_back_from_hooks(process, part->group);
}

static void take_out(struct process *process)
{
    bool has_stub = process->hooking->installed.stub.base;
    if (has_stub)
        patches_remove(&process->hooking->installed.stub);
    forget_hooks(process);
    process->hooking->taken_out_at = has_stub ? bpf_clock_now() : 0;
}

static void take_out_part(struct process *process, struct part *part)
{
    struct hooking *hooking = process->hooking;
    if ((hooking->stage == HOOKING_AWAITS_THREAD && hooking->waiting == part) ||
        (hooking->stage == HOOKING_TAKES_OVER && hooking->installed.group == part->group))
        become_idle(process);
    part->may_have_new_files = true;
    if (!has_hooks(hooking, part->group))
        return;
    patches_remove_group(&hooking->installed.stub, &hooking->installed.patches, part->group);
    hooking->taken_out_at = bpf_clock_now();
    attachments_take_back_from_hooks(process, part->group);
    if (!hooking->installed.patches.count)
        take_out(process);
    announce(process);
}

/* The uprobes come back, and what was missed meanwhile is a gap. */
static void start_again(struct process *process, uint64_t since)
{
    unsigned tries = MAX(process->hooking->parts[0].tries, process->hooking->parts[1].tries);
    take_out(process);
    FOR_EACH_PART(part, process->hooking)
    part->tries = tries + 1;
    announce(process);
    probing_on_libraries(process, since, false);
}

/* Putting them in */

static void refuse(struct process *process, struct part *part, int error)
{
    bool may_pass = error == -EAGAIN || error == -ESRCH;
    process->hooking->stage = HOOKING_IDLE;
    part->is_refused = !may_pass || ++part->tries >= MAX_TRIES;
    part->may_have_new_files = true;
    log_debug("pid %d cannot take hooks: %s", process->pid, error_message());
    if (!part->is_refused || error == -ESRCH)
        return;
    free(part->refusal);
    part->refusal = xstrdup(error_message());
    part->rest_ns = MIN(MAX(2 * part->rest_ns, FIRST_REST_NS), LONGEST_REST_NS);
    part->retry_at = may_pass ? bpf_clock_now() + part->rest_ns : 0;
}

static void end_rest_if_due(struct part *part)
{
    if (!part->retry_at || bpf_clock_now() < part->retry_at)
        return;
    part->retry_at = part->tries = 0;
    part->is_refused = false;
    free(TAKE(part->refusal));
}

static void tell_of_refusal(const struct process *process, struct part *part)
{
    bool is_unasked = part->group == GROUP_HEAP && process->services->has_command &&
                      process->settings.options->heap.via == VIA_AUTO;
    if (!part->refusal || part->has_told_of_refusal ||
        (is_unasked && process->state->probe_hits < HITS_WORTH_A_WARNING))
        return;
    part->has_told_of_refusal = true;
    sideband_warn(process->services->sideband, WARN_ONLY,
                  "%s cannot take hooks, as %s. Its %s uprobes, which cost far more.", process->name,
                  part->refusal, part->group == GROUP_HEAP ? "allocator keeps" : "markers keep");
}

static void finish_taking_over(struct process *process)
{
    struct hooking *hooking = process->hooking;
    if (hooking->installed.group == GROUP_HEAP &&
        __atomic_load_n(&process->state->hooks.open_calls, __ATOMIC_SEQ_CST) > 0 &&
        bpf_clock_now() < hooking->installed.patched_at + LONGEST_OPEN_CALL_NS &&
        !probing_is_out_of_date(process))
        return;
    unsigned group = hooking->installed.group;
    bool should_lift = process->settings.is_held && uprobes_are_classic(process->services->kernel->uprobes);
    vector_for_each(file, &hooking->installed.files)
        attachments_leave_to_hooks(process, *file, group,
                                   should_lift &&
                                       lifting_lift(process, &hooking->installed.stub, *file, group) == 0);
    if (group == GROUP_HEAP) {
        become_idle(process);
        return;
    }
    file_list_release(&hooking->installed.files);
    hooking->stage = HOOKING_IDLE;
    sideband_warn(
        process->services->sideband, WARN_ONLY,
        "The markers of %s were hit so often that they moved to hooks inside it. From then on, their "
        "steps' page faults are estimates and their resident growth is not measured.",
        process->name);
}

/* Without a `tid`, this works only if all is mapped already; otherwise it asks for a thread. */
static void try_to_install(struct process *process, struct part *part, pid_t tid)
{
    struct hooking *hooking = process->hooking;
    int result = part->tries < MAX_TRIES ? installing_try(&hooking->installed, process, part->group, tid)
                                         : fail(-EBUSY, "something keeps taking them out");
    if (result == INSTALLING_NEEDS_THREAD) {
        hooking->stage = HOOKING_AWAITS_THREAD;
        hooking->waiting = part;
        installing_prepare_offer(process, hooking->installed.drafting_ns);
        set_progress(process, LOAN_WANTED, tid);
    } else if (result == INSTALLING_DONE) {
        hooking->stage = HOOKING_TAKES_OVER;
        hooking->checked_at = bpf_clock_now();
        hooking->blocks_known_at = 0;
        announce(process);
        finish_taking_over(process);
    } else if (result == INSTALLING_NOTHING_TO_DO) {
        hooking->stage = HOOKING_IDLE;
    } else {
        refuse(process, part, result);
    }
}

static void take_offer(struct process *process)
{
    struct hooking *hooking = process->hooking;
    pid_t tid = hooking->offering_tid;
    hooking->offering_tid = 0;
    if (hooking->is_offer_in_interpreter)
        interpreter_hooks_update(&hooking->interpreter, &hooking->installed, process, tid);
    else if (hooking->stage == HOOKING_AWAITS_THREAD)
        try_to_install(process, hooking->waiting, tid);
    set_progress(process, hooking->stage == HOOKING_AWAITS_THREAD ? LOAN_WANTED : LOAN_NONE, tid);
    holds_report_pause(process, tid, bpf_clock_now() - hooking->offer_time);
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

/* Each turn */

static void look_after_hooks(struct process *process)
{
    struct hooking *hooking = process->hooking;
    uint64_t now = bpf_clock_now(), since = hooking->checked_at;
    interpreter_hooks_describe(&hooking->interpreter, &hooking->installed.stub, process);
    steering_update(&hooking->installed.steering, process->services->hooks->rings);
    if (!hooking->installed.steering.needs_hand_over || !process->settings.is_hooked ||
        hooking->stage == HOOKING_TAKES_OVER)
        hooking->blocks_known_at = 0;
    else if (!hooking->blocks_known_at)
        hooking->blocks_known_at = bpf_clock_now();
    if (process->settings.is_hooked && hooking->installed.steering.interval != HOOK_EXACT &&
        !process->services->hooks->sample_period_ns)
        sideband_warn(
            process->services->sideband, WARN_ONLY,
            "Only CPU samples can tell what hooks add to the calls that are not sampled, so with -F 0 the "
            "overhead figure and the budget leave that out.");
    /* Another tracer's probe can displace a patch, and a library can be unloaded and loaded again unseen. */
    if (now < since + CHECK_EVERY_NS)
        return;
    hooking->checked_at = now;
    if (!installing_is_intact(&hooking->installed, process))
        start_again(process, since);
}

void hooking_update(struct process *process, bool were_probes_updated)
{
    struct hooking *hooking = process->hooking;
    if (were_probes_updated && !hooking->installed.patches.count)
        installing_warn_of_hidden_probes(process);
    if (hooking->stage == HOOKING_NOT_OURS)
        return;
    bool is_settled = process->stage == STAGE_RUNNING && !probing_is_out_of_date(process);
    if (hooking->inherited_base && is_settled)
        claim_inheritance(process);
    if (hooking->inherited_base || hooking->stage == HOOKING_NOT_OURS)
        return;
    FOR_EACH_PART(part, hooking)
    {
        part->may_have_new_files |= were_probes_updated;
        end_rest_if_due(part);
        if (!are_wanted(process, part->group))
            take_out_part(process, part);
    }
    if (hooking->offering_tid)
        take_offer(process);
    if (hooking->stage == HOOKING_TAKES_OVER)
        finish_taking_over(process);
    if (!is_settled || probing_is_out_of_date(process))
        return;
    FOR_EACH_PART(part, hooking)
    {
        if (hooking->stage == HOOKING_IDLE && are_wanted(process, part->group) && part->may_have_new_files &&
            !part->is_refused) {
            part->may_have_new_files = false;
            try_to_install(process, part, 0);
        }
        tell_of_refusal(process, part);
    }
    interpreter_hooks_update(&hooking->interpreter, &hooking->installed, process, 0);
    if (hooking->installed.patches.count)
        look_after_hooks(process);
}

static void inherit_part(struct process *child, const struct process *parent, unsigned group)
{
    const struct installation *parents = &parent->hooking->installed;
    file_list files = {0};
    attachments_list_files(parent, group, true, &files);
    if (parents->group == group)
        vector_for_each(file, &parents->files)
            vector_push(&files, *file);
    vector_for_each(file, &files)
        attachments_leave_to_hooks(child, *file, group, false);
    vector_free(&files);
}

void hooking_on_fork(struct process *child, const struct process *parent, const struct task_record *record)
{
    const struct hooking *parents = parent->hooking;
    struct hooking *hooking = child->hooking;
    /* One that was born while they were being put in or taken out may have any of them. It starts afresh. */
    bool is_in_doubt = record->record.time < MAX(parents->installed.patched_at, parents->taken_out_at);
    bool is_born_hooked = parents->installed.patches.count && !is_in_doubt;
    FOR_EACH_PART(part, hooking)
    {
        const struct part *parents_part = &parents->parts[part - hooking->parts];
        part->is_refused = parents_part->is_refused && !parents_part->retry_at;
        if (is_born_hooked)
            inherit_part(child, parent, part->group);
    }
    interpreter_hooks_inherit(&hooking->interpreter, child, &parents->interpreter, is_born_hooked);
    if (is_born_hooked) {
        installing_inherit(&hooking->installed, child, &parents->installed, parent);
        hooking->inherited_base = parents->inherited_base ?: parents->installed.stub.base;
        hooking->checked_at = record->record.time;
    }
    if (record->record.flags & TASK_SHARES_VM) {
        hooking->stage = HOOKING_NOT_OURS;
        child->state->hooks.are_ours = parents->installed.patches.count > 0;
    } else if (is_in_doubt) {
        restore_process(child->pid);
    }
    child->settings.is_hooked = has_hooks(hooking, GROUP_HEAP);
}

void hooking_on_exec(struct process *process)
{
    forget_hooks(process);
    process->settings.is_hooked = process->settings.wants_marker_hooks = false;
    process->settings.awaits_interpreter = process->settings.has_interpreted_steps = false;
}

void hooking_on_libraries(struct process *process)
{
    steering_on_libraries(&process->hooking->installed.steering);
}

void hooking_on_offer(struct process *process, const struct task_record *record)
{
    process->hooking->offering_tid = (pid_t)record->record.tid;
    process->hooking->is_offer_in_interpreter = record->record.flags & LOAN_IN_INTERPRETER;
    process->hooking->offer_time = record->record.time;
}

void hooking_stop_rings(struct process *process)
{
    if (process->state->hooks.has_rings)
        steering_stop_rings(&process->hooking->installed.steering);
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
    if (process->stage != STAGE_EXITED && hooking->installed.stub.base && hooking->installed.patches.count &&
        !installing_is_intact(&hooking->installed, process))
        process_report_gap(process, hooking->checked_at, GAP_NOT_PROBED);
    FOR_EACH_PART(part, hooking)
    tell_of_refusal(process, part);
    interpreter_hooks_finish(&hooking->interpreter, process);
    take_out(process);
    hooking->stage = HOOKING_NOT_OURS;
}

int hooking_check(const struct process *process)
{
    const char *refusal = process->hooking->parts[0].refusal;
    if (process->settings.options->heap.via != VIA_PROCESS || !refusal)
        return 0;
    return fail(
        -ENOTSUP,
        "%s cannot take hooks, as %s; leave out --heap-via process to trace it with uprobes, which cost "
        "far more",
        process->name, refusal);
}

enum hook_state hooking_state(const struct process *process, unsigned group)
{
    const struct process_settings *settings = &process->settings;
    if (has_hooks(process->hooking, group))
        return group == GROUP_HEAP && hooking_is_pressed(process) ? HOOKS_PENDING : HOOKS_IN_PLACE;
    if (!is_allowed(process) || process->hooking->parts[group == GROUP_MARKERS].is_refused)
        return HOOKS_IMPOSSIBLE;
    return (group == GROUP_HEAP ? settings->wants_hooks : settings->wants_marker_hooks) ? HOOKS_PENDING
                                                                                        : HOOKS_POSSIBLE;
}

uint64_t hooking_cost_ns(const struct process *process, unsigned group)
{
    const struct services *services = process->services;
    /* CPU samples cannot tell the markers' time from the allocator's. */
    struct ring_costs counted = hook_rings_costs(services->hooks->rings, process->key.slot);
    uint64_t period = services->hooks->sample_period_ns;
    if (group == GROUP_MARKERS)
        return counted.markers_ns;
    if (!period || !(process->settings.wants_hooks || process->hooking->interpreter.given))
        return counted.calls_ns;
    return saturating_subtract(code_samples_in_hooks(services->code, process->key.slot) * period,
                               counted.markers_ns);
}
