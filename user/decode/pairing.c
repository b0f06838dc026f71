#include "decode/pairing.h"

#include "base/table.h"
#include "decode/earlier_steps.h"
#include "decode/step_names.h"

enum {
    MAX_OPEN_STEPS = 1 << 16
};

/*
 * Nothing tells where a stack ends. So two frames are taken to be on the same one if both are this near the
 * top of the thread's own stack, or if they are this near each other, as in one fiber.
 */
enum {
    OWN_STACK_REACH = 1 << 20,
    MAIN_STACK_REACH = 8 << 20,
    FIBER_REACH = 8 << 10
};

#define ALL_GROUPS UINT64_MAX

struct open_step {
    uint64_t serial, sp, return_address;
    string_id kind;
    const struct probe *probe; /* only compared, as its file may be closed */
    unsigned group, pair;
    bool is_function;
};

struct thread {
    uint32_t tid;
    uint64_t stack_top;
    bool has_seen_step, has_shown_stack;
    VECTOR(struct open_step) steps; /* innermost last */
    earlier_steps earlier;
};

struct pairing {
    struct table threads;  /* tid to struct thread * */
    size_t open_functions; /* while there are none, an allocation need not look for its thread */
    uint64_t dropped_groups;
};

struct hit {
    const struct decoded_process *process;
    struct thread *thread;
    const struct report_record *record;
    const struct probe *probe;
};

struct pairing *pairing_create(void)
{
    struct pairing *pairing = NEW(struct pairing);
    pairing->threads = TABLE_OF(struct thread *);
    return pairing;
}

static void free_thread(struct thread *thread)
{
    vector_free(&thread->steps);
    vector_free(&thread->earlier);
    free(thread);
}

void pairing_destroy(struct pairing *pairing)
{
    if (!pairing)
        return;
    table_for_each(struct thread *, thread, &pairing->threads)
        free_thread(*thread);
    table_free(&pairing->threads);
    free(pairing);
}

bool pairing_add_thread(struct pairing *pairing, uint32_t tid)
{
    if (pairing_has_thread(pairing, tid))
        return false;
    struct thread *thread = NEW(struct thread);
    thread->tid = tid;
    table_set_pointer(&pairing->threads, tid, thread);
    return true;
}

bool pairing_has_thread(const struct pairing *pairing, uint32_t tid)
{
    return table_find(&pairing->threads, tid) != NULL;
}

void pairing_remove_thread(struct pairing *pairing, uint32_t tid)
{
    free_thread(table_find_pointer(&pairing->threads, tid));
    table_remove(&pairing->threads, tid);
}

static struct step_names *names_of(const struct hit *hit)
{
    return hit->process->decoding->step_names;
}

/* BPF sends each text after the record, unless its page was not in memory. */
static void label(const struct hit *hit, struct probe_labels *labels)
{
    struct probe_hit values = {0};
    memcpy(values.values, hit->record->values, sizeof(values.values));
    char fetched[2][PROBE_TEXT_SIZE];
    const char *sent = (const char *)(hit->record + 1);
    for (size_t i = 0; i < ARRAY_SIZE(values.texts); i++) {
        if (!hit->probe->site.operands[i].is_string)
            continue;
        if (hit->record->text_lengths[i] || !values.values[i])
            values.texts[i] = hit->record->text_lengths[i] ? sent : "";
        else
            values.texts[i] = process_read_string(hit->process, values.values[i], fetched[i], PROBE_TEXT_SIZE)
                                  ? fetched[i]
                                  : "(unreadable)";
        sent += hit->record->text_lengths[i];
    }
    probe_label(hit->probe, &values, labels);
}

static void add_counters(const struct hit *hit, struct event *event)
{
    event->step.page_faults = hit->record->page_faults;
    event->step.resident_kib = hit->record->resident_pages * (hit->process->decoding->info->page_size / 1024);
}

static struct event *end_step(const struct decoded_process *process, struct thread *owner, size_t index,
                              const struct record *record, enum step_ending ending)
{
    const struct open_step *step = &owner->steps.items[index];
    struct event *event = process_emit(process, record, EVENT_STEP_END);
    event->step.serial = step->serial;
    event->step.kind = step->kind;
    event->step.ending = (uint8_t)ending;
    process->pairing->open_functions -= step->is_function;
    vector_remove(&owner->steps, index);
    return event;
}

static void end_groups(const struct decoded_process *process, struct thread *thread, uint64_t time,
                       uint64_t groups, enum step_ending ending)
{
    const struct record moment = {.time = time, .tid = thread->tid};
    for (size_t i = thread->steps.count; i-- > 0;)
        if (groups >> thread->steps.items[i].group & 1)
            end_step(process, thread, i, &moment, ending);
    earlier_steps_cut(process, &thread->earlier, &moment, groups);
}

void pairing_end_all(const struct decoded_process *process, uint32_t tid, uint64_t time,
                     enum step_ending ending)
{
    struct thread *thread = table_find_pointer(&process->pairing->threads, tid);
    if (thread)
        end_groups(process, thread, time, ALL_GROUPS, ending);
}

void pairing_drop_group(const struct decoded_process *process, uint64_t time, unsigned group)
{
    if (process->pairing->dropped_groups >> group & 1)
        return;
    process->pairing->dropped_groups |= 1ULL << group;
    table_for_each(struct thread *, thread, &process->pairing->threads)
        end_groups(process, *thread, time, 1ULL << group, STEP_CUT);
    string_id source = process->description.sources->names[group];
    if (source)
        output_emit(process->decoding->output, time, EVENT_STEPS_END, process->description.pid, 0)
            ->source.name = source;
}

static bool is_on_own_stack(const struct decoded_process *process, const struct thread *thread, uint64_t sp)
{
    return thread->stack_top - sp <
           (thread->tid == process->description.pid ? MAIN_STACK_REACH : OWN_STACK_REACH);
}

static bool share_a_stack(const struct decoded_process *process, const struct thread *thread, uint64_t lower,
                          uint64_t upper)
{
    return upper - lower < FIBER_REACH ||
           (is_on_own_stack(process, thread, lower) && is_on_own_stack(process, thread, upper));
}

static void end_frames_below(const struct decoded_process *process, struct thread *thread,
                             const struct record *record, uint64_t sp)
{
    for (size_t i = thread->steps.count; i-- > 0;) {
        const struct open_step *step = &thread->steps.items[i];
        if (!step->is_function)
            continue;
        if (step->sp < sp && share_a_stack(process, thread, step->sp, sp))
            end_step(process, thread, i, record, STEP_ABNORMAL);
        else if (step->sp >= sp && share_a_stack(process, thread, sp, step->sp))
            return; /* a caller, as are the older steps on this stack */
    }
}

void pairing_check_frames(const struct decoded_process *process, const struct record *record, uint64_t sp)
{
    struct thread *thread =
        process->pairing->open_functions ? table_find_pointer(&process->pairing->threads, record->tid) : NULL;
    if (thread)
        end_frames_below(process, thread, record, sp);
}

bool pairing_on_stack(const struct decoded_process *process, const struct record *record, stack_id stack)
{
    /* Before the trace begins, a step's end would go unseen. */
    if (process->description.arrival != ARRIVAL_ADOPTED || record->time < process->decoding->output->start)
        return false;
    struct thread *thread = table_find_pointer(&process->pairing->threads, record->tid);
    if (!thread)
        return false;
    bool is_first = !thread->has_shown_stack && !thread->has_seen_step;
    thread->has_shown_stack = true;
    if (is_first)
        earlier_steps_begin(process, &thread->earlier, record, stack, ~process->pairing->dropped_groups);
    else
        earlier_steps_review(process, &thread->earlier, record, stack);
    return is_first && thread->earlier.count;
}

/*
 * A new call may have the same stack pointer as a step that is still open. Either that step has tail-called
 * this function, and is still running, or it was left by a jump and its frame has been used again.
 */
static void end_replaced_frames(const struct hit *hit)
{
    struct thread *thread = hit->thread;
    for (size_t i = thread->steps.count; i-- > 0 && thread->steps.items[i].sp <= hit->record->sp;) {
        const struct open_step *step = &thread->steps.items[i];
        if (!step->is_function || step->sp != hit->record->sp)
            continue;
        if (step->return_address == hit->record->return_address && step->probe != hit->probe)
            return;
        end_step(hit->process, thread, i, &hit->record->record, STEP_ABNORMAL);
    }
}

static bool has_open_step_of_group(const struct thread *thread, unsigned group)
{
    vector_for_each(step, &thread->steps)
        if (step->group == group)
            return true;
    return false;
}

bool pairing_is_in_group(const struct pairing *pairing, uint32_t tid, unsigned group)
{
    const struct thread *thread = table_find_pointer(&pairing->threads, tid);
    return thread && has_open_step_of_group(thread, group);
}

size_t pairing_count_threads_in_group(const struct pairing *pairing, unsigned group)
{
    size_t count = 0;
    table_for_each(struct thread *, thread, &pairing->threads)
        count += has_open_step_of_group(*thread, group);
    return count;
}

static void begin(const struct hit *hit)
{
    const struct probe *probe = hit->probe;
    struct thread *thread = hit->thread;
    bool is_function = probe->role == ROLE_FUNCTION_BEGIN;
    if (is_function) {
        end_replaced_frames(hit);
        earlier_steps_on_entry(hit->process, &thread->earlier, &hit->record->record, probe);
    }
    thread->has_seen_step = true;
    if (probe->is_outermost_only && has_open_step_of_group(thread, probe->site.group))
        return;
    if (thread->steps.count == MAX_OPEN_STEPS) {
        sideband_warn(
            hit->process->decoding->sideband, WARN_STEPS,
            "A thread had %d steps open at once, so they were cut; check that each begin has its end.",
            MAX_OPEN_STEPS);
        end_groups(hit->process, thread, hit->record->record.time, ALL_GROUPS, STEP_CUT);
    }
    struct probe_labels labels;
    label(hit, &labels);
    struct open_step step = {
        .serial = step_names_next_serial(names_of(hit)),
        .sp = hit->record->sp,
        .return_address = hit->record->return_address,
        .kind = step_names_kind(names_of(hit), labels.name),
        .probe = probe,
        .group = probe->site.group,
        .pair = probe->pair,
        .is_function = is_function,
    };
    vector_push(&thread->steps, step);
    hit->process->pairing->open_functions += is_function;

    struct event *event = process_emit(hit->process, &hit->record->record, EVENT_STEP_BEGIN);
    event->step.serial = step.serial;
    event->step.kind = step.kind;
    event->step.id = step_names_id(names_of(hit), labels.detail);
    event->step.source = hit->process->description.sources->names[step.group];
    event->step.scope = (uint8_t)probe->scope;
    event->step.is_pipeline = probe->is_pipeline;
    add_counters(hit, event);
}

static bool is_ended_by(const struct open_step *step, const struct hit *hit)
{
    if (step->group != hit->probe->site.group || step->is_function != (hit->probe->role != ROLE_MARKER_END))
        return false;
    return step->pair == hit->probe->pair && (!step->is_function || step->sp == hit->record->sp);
}

static bool end_on(const struct hit *hit, struct thread *owner)
{
    for (size_t i = owner->steps.count; i-- > 0;) {
        if (is_ended_by(&owner->steps.items[i], hit)) {
            enum step_ending ending =
                hit->probe->role == ROLE_FUNCTION_TAIL_JUMP ? STEP_TAIL_JUMP : STEP_RETURNED;
            add_counters(hit, end_step(hit->process, owner, i, &hit->record->record, ending));
            return true;
        }
    }
    return false;
}

static void end(const struct hit *hit)
{
    struct thread *thread = hit->thread;
    if (end_on(hit, thread))
        return;
    /* A fiber may have moved here from another thread. */
    if (hit->probe->role != ROLE_MARKER_END && !is_on_own_stack(hit->process, thread, hit->record->sp))
        table_for_each(struct thread *, other, &hit->process->pairing->threads)
            if (*other != thread && end_on(hit, *other))
                return;
    if (earlier_steps_on_exit(hit->process, &thread->earlier, &hit->record->record, hit->probe))
        return;
    /*
     * If this is the thread's first hit, the step began before the trace did. A later exit that has no entry
     * is one that the function shares with another, which has jumped into it.
     */
    if (hit->process->description.arrival == ARRIVAL_ADOPTED && !thread->has_seen_step) {
        thread->has_seen_step = true;
        struct event *event = process_emit(hit->process, &hit->record->record, EVENT_STEP_END);
        event->step.kind = step_names_kind(names_of(hit), hit->probe->name);
        event->step.ending = STEP_UNOPENED;
    }
}

static void run_plan(const struct hit *hit)
{
    struct probe_labels labels;
    label(hit, &labels);
    struct event *event = process_emit(hit->process, &hit->record->record, EVENT_PLAN);
    event->plan.name = step_names_kind(names_of(hit), labels.name);
    event->plan.bucket = step_names_kind(names_of(hit), labels.detail);
    event->plan.arena_bytes = labels.arena_bytes;
}

static void on_report(struct hit *hit)
{
    hit->thread->stack_top = hit->record->stack_top;
    end_frames_below(hit->process, hit->thread, &hit->record->record, hit->record->sp);
    switch (hit->probe->role) {
    case ROLE_FUNCTION_BEGIN:
    case ROLE_MARKER_BEGIN:
        begin(hit);
        break;
    case ROLE_FUNCTION_END:
    case ROLE_FUNCTION_TAIL_JUMP:
    case ROLE_MARKER_END:
        end(hit);
        break;
    case ROLE_MARKER_ABORT:
        end_groups(hit->process, hit->thread, hit->record->record.time, 1ULL << hit->probe->site.group,
                   STEP_ABNORMAL);
        break;
    case ROLE_PLAN:
        run_plan(hit);
        break;
    case ROLE_NONE:
        break;
    }
}

void pairing_on_report(const struct decoded_process *process, const struct report_record *record)
{
    struct code_lookup *lookup = process->decoding->lookup;
    struct hit hit = {process, table_find_pointer(&process->pairing->threads, record->record.tid), record,
                      lookup->probe(lookup, record->site)};
    if (hit.thread && hit.probe && !(process->pairing->dropped_groups >> hit.probe->site.group & 1))
        on_report(&hit);
}

void pairing_on_catch(const struct decoded_process *process, const struct address_record *record)
{
    /*
     * The catching function has just called the one that is probed, from the same place on the stack from
     * which it called the function that threw. So a frame at that very address is gone too.
     */
    pairing_check_frames(process, &record->record, record->address + 1);
}
