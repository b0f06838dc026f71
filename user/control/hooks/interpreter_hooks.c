#include "control/hooks/interpreter_hooks.h"

#include "base/clock.h"
#include "base/log.h"
#include "code/address_space.h"
#include "control/cost.h"
#include "control/heap_sources/source.h"
#include "control/moved_text.h"
#include "control/placing.h"
#include "control/probing.h"
#include "control/runtime_hosts.h"
#include "kernel/bpf_clock.h"
#include "kernel/uprobes.h"
#include "runtimes/interpreter.h"

#define OBJECTS (1ULL << GROUP_HEAP)
#define SET(stub, name, value) stub_write_word(stub, STUB_GLOBAL(stub, interpreter.name), value)

/* A busy machine can make every try late. Each costs a thread some time, so there are rests between them. */
enum {
    TRIES_BEFORE_REST = 8
};
#define REST_NS (250 * NS_PER_MS)
#define LONGEST_REST_NS (60 * NS_PER_S)
/* Probes are closed on another thread, which may take this long. */
#define CLOSING_NS NS_PER_S

static const struct probe_request *request_of(const struct process *process)
{
    return process->settings.options->probes;
}

static const struct interpreter *interpreter_of(const struct mapping *mapping)
{
    return file_interpreter(mapping->file);
}

static const struct mapping *find_interpreter(const struct process *process)
{
    /* Few processes have one, and this is asked at every turn. */
    if (!runtime_hosts_have_interpreter(process))
        return NULL;
    vector_for_each(mapping, address_space_mappings(process->address_space))
        if (mapping->file && interpreter_of(mapping) && !interpreter_of(mapping)->problem)
            return mapping;
    return NULL;
}

static unsigned domain_of(const struct process *process, const struct mapping *mapping)
{
    return probe_request_interpreter_domain(request_of(process), interpreter_of(mapping)->type);
}

static uint64_t wanted_features(const struct process *process, const struct mapping *mapping)
{
    const struct process_settings *settings = &process->settings;
    if (!mapping)
        return 0;
    bool wants_objects = settings->options->heap.objects != PRECISION_NONE && settings->heap_source &&
                         settings->heap_source->mechanism == MECHANISM_ALLOCATOR &&
                         domain_of(process, mapping) < MAX_DOMAINS;
    return (wants_objects ? OBJECTS : 0) |
           (probe_request_interpreted_groups(request_of(process)) & ~settings->dropped_groups);
}

static uint64_t object_interval(const struct process *process)
{
    return process->settings.options->heap.objects == PRECISION_EXACT
               ? HOOK_AS_HEAP
               : MAX(process->settings.heap_interval, HOOK_AS_HEAP + 1);
}

static void tell_of_lack(const struct process *process, uint64_t features, const char *reason)
{
    struct sideband *sideband = process->services->sideband;
    if (features & OBJECTS)
        sideband_warn(
            sideband, WARN_ONLY,
            "The small objects of %s are not traced, as %s. `--view rss` shows where their memory was "
            "first touched.",
            process->name, reason);
    for (unsigned group = GROUP_FIRST_STEP; group < GROUP_LIMIT; group++) {
        if (!(features >> group & 1))
            continue;
        AUTO_FREE char *text =
            xasprintf("%s sees nothing in %s, as %s.", probe_request_group_name(request_of(process), group),
                      process->name, reason);
        sideband_warn_of_steps(sideband, WARN_STEPS, process_step_sources(process)->names[group], NULL, text);
    }
}

static void stop_waiting(struct process *process)
{
    process->state->hooks.loan.is_wanted_by_interpreter = false;
    struct process_settings settings = process->settings;
    settings.awaits_interpreter = false;
    if (process->settings.awaits_interpreter)
        placing_change_settings(process, settings);
}

static void start_waiting(struct process *process, uint64_t drafting_ns)
{
    installing_prepare_offer(process, drafting_ns);
    __atomic_store_n(&process->state->hooks.loan.is_wanted_by_interpreter, true, __ATOMIC_SEQ_CST);
    process->settings.awaits_interpreter = true;
    probing_on_libraries(process, bpf_clock_now(), true);
    probing_update(process);
}

static void give_up(struct interpreter_hooks *hooks, struct process *process, uint64_t features, int error)
{
    AUTO_FREE char *reason = xasprintf("it cannot take hooks: %s", error_message());
    log_debug("pid %d cannot take hooks in its interpreter: %s", process->pid, error_message());
    bool may_pass = error == -EAGAIN || error == -ESRCH;
    if (may_pass && ++hooks->tries % TRIES_BEFORE_REST)
        return;
    stop_waiting(process);
    if (may_pass)
        hooks->retry_at =
            bpf_clock_now() + MIN(REST_NS << MIN(hooks->tries / TRIES_BEFORE_REST, 16), LONGEST_REST_NS);
    else
        hooks->refused |= features;
    if (error != -ESRCH)
        tell_of_lack(process, features,
                     may_pass ? "none of its threads could be borrowed for a time" : reason);
}

void interpreter_hooks_describe(struct interpreter_hooks *hooks, const struct stub *stub,
                                const struct process *process)
{
    const struct mapping *mapping = find_interpreter(process);
    uint64_t code = mapping ? mapping->start : UINT64_MAX;
    if (code == hooks->described_code)
        return;
    hooks->described_code = code;
    SET(stub, code_size, 0);
    __u64 description[HOOK_DESCRIPTION_WORDS] = {0};
    if (!mapping)
        return;
    const struct interpreter *interpreter = interpreter_of(mapping);
    interpreter->type->describe_hooks(interpreter, mapping->bias, request_of(process), description);
    stub_write(stub, STUB_GLOBAL(stub, interpreter.description), description, sizeof(description));
    SET(stub, domain, domain_of(process, mapping) % MAX_DOMAINS);
    SET(stub, code_start, mapping->start);
    SET(stub, code_size, mapping->end - mapping->start);
}

static void steer(struct interpreter_hooks *hooks, const struct stub *stub, const struct process *process,
                  uint64_t features)
{
    uint64_t interval = features & OBJECTS ? object_interval(process) : 0, groups = features & ~OBJECTS;
    if (interval != hooks->object_interval)
        SET(stub, object_interval, hooks->object_interval = interval);
    if (groups != hooks->step_groups)
        SET(stub, step_groups, hooks->step_groups = groups);
}

static uint64_t read_word(const struct stub *stub, uint64_t address, uint64_t if_gone)
{
    uint64_t word;
    return stub_read(stub, address, &word, sizeof(word)) ? word : if_gone;
}

static void read_slowed(struct interpreter_hooks *hooks, const struct stub *stub)
{
    struct hook_slowed now;
    if (stub_read(stub, STUB_GLOBAL(stub, interpreter.slowed), &now, sizeof(now)))
        hooks->slowed = now;
}

/* The process may write anything there, and a child's first reading has nothing to be compared with. */
static uint64_t cost_of(uint64_t before, uint64_t now, double each_ns)
{
    return before != UINT64_MAX && now - before < UINT32_MAX ? (uint64_t)((double)(now - before) * each_ns)
                                                             : 0;
}

/* The steps share the cost of calls, so each in turn is billed for it. No cut would lessen that of objects.
 */
static void count_slowed(struct interpreter_hooks *hooks, const struct stub *stub,
                         const struct process *process, const struct interpreter *interpreter)
{
    struct hook_slowed before = hooks->slowed;
    read_slowed(hooks, stub);
    if (hooks->step_groups)
        cost_add_hidden(process, (unsigned)__builtin_ctzll(hooks->step_groups),
                        cost_of(before.calls, hooks->slowed.calls, interpreter->slowed_call_ns));
    cost_add_hidden(process, COST_COUNT,
                    cost_of(before.objects, hooks->slowed.objects, interpreter->slowed_object_ns));
}

struct errand {
    struct interpreter_hooks *hooks;
    uint64_t features;
};

static void prepare_errand(void *context, const struct stub *stub, struct process *process)
{
    struct errand *errand = context;
    interpreter_hooks_describe(errand->hooks, stub, process);
    /* What an earlier trace has left there is not known. */
    errand->hooks->object_interval = errand->hooks->step_groups = UINT64_MAX;
    steer(errand->hooks, stub, process, errand->features);
    read_slowed(errand->hooks, stub);
    SET(stub, object_status, OBJECTS_UNTRIED);
    process->settings.has_interpreted_steps |= (errand->features & ~OBJECTS) != 0;
}

static void try_to_install(struct interpreter_hooks *hooks, struct installation *installation,
                           struct process *process, uint64_t wanted, pid_t tid)
{
    struct errand errand = {hooks, wanted};
    int result = installing_try_errand(installation, process, tid, prepare_errand, &errand);
    if (result == INSTALLING_NEEDS_THREAD) {
        start_waiting(process, installation->drafting_ns);
        return;
    }
    if (result < 0) {
        give_up(hooks, process, wanted & ~hooks->given, result);
        return;
    }
    stop_waiting(process);
    hooks->given = wanted;
    const struct stub *stub = &installation->stub;
    if (read_word(stub, STUB_GLOBAL(stub, interpreter.object_status), 0) != OBJECTS_TAKEN)
        return;
    hooks->refused |= OBJECTS;
    tell_of_lack(process, OBJECTS, "tracemalloc or another tool has replaced its allocator");
}

static void lift_guard_if_due(struct interpreter_hooks *hooks, const struct process *process)
{
    if (process->settings.awaits_interpreter) {
        hooks->guarded_until = bpf_clock_now() + CLOSING_NS;
    } else if (hooks->guarded_until && bpf_clock_now() > hooks->guarded_until &&
               !uprobes_have_backlog(process->services->kernel->uprobes)) {
        hooks->guarded_until = 0;
        moved_text_review(process, bpf_clock_now());
    }
}

void interpreter_hooks_update(struct interpreter_hooks *hooks, struct installation *installation,
                              struct process *process, pid_t offering_tid)
{
    lift_guard_if_due(hooks, process);
    const struct mapping *mapping = find_interpreter(process);
    uint64_t wanted = wanted_features(process, mapping) & ~hooks->refused;
    if (wanted && process->settings.options->heap.via == VIA_UPROBES) {
        tell_of_lack(process, wanted, "that takes hooks inside it, which the options forbid");
        hooks->refused |= wanted;
        return;
    }
    if (hooks->given && mapping)
        count_slowed(hooks, &installation->stub, process, interpreter_of(mapping));
    if (hooks->given)
        steer(hooks, &installation->stub, process, hooks->given &= wanted);
    if (hooks->given == wanted)
        stop_waiting(process);
    else if (offering_tid ||
             (!process->state->hooks.loan.is_wanted_by_interpreter && bpf_clock_now() >= hooks->retry_at))
        try_to_install(hooks, installation, process, wanted, offering_tid);
}

void interpreter_hooks_forget(struct interpreter_hooks *hooks, struct process *process)
{
    *hooks = (struct interpreter_hooks){0};
    process->state->hooks.loan.is_wanted_by_interpreter = false;
}

void interpreter_hooks_inherit(struct interpreter_hooks *hooks, struct process *child,
                               const struct interpreter_hooks *parents, bool is_born_hooked)
{
    *hooks = is_born_hooked ? *parents : (struct interpreter_hooks){.refused = parents->refused};
    hooks->slowed = (struct hook_slowed){UINT64_MAX, UINT64_MAX};
    child->settings.awaits_interpreter = false;
}

void interpreter_hooks_finish(const struct interpreter_hooks *hooks, const struct process *process)
{
    if (process->settings.awaits_interpreter && process->stage != STAGE_EXITED)
        tell_of_lack(process,
                     wanted_features(process, find_interpreter(process)) & ~hooks->given & ~hooks->refused,
                     "it ran no Python code at which to put hooks in");
}
