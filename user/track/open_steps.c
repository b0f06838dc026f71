#include "track/open_steps.h"

const char *const step_ending_names[STEP_UNOPENED + 1] = {
    [STEP_RETURNED] = "returned", [STEP_ABNORMAL] = "abnormal", [STEP_TAIL_JUMP] = "tail jump",
    [STEP_CUT] = "cut",           [STEP_UNOPENED] = "unopened",
};

struct open_steps {
    const struct environment *environment;
    struct step_kinds *kinds;
    const struct thread_states *states;
    struct table by_serial;
    VECTOR(struct step_entry *) unused; /* entries of steps that have ended, which keep their slots */
    uint32_t slot_count;
};

struct open_steps *open_steps_create(const struct environment *environment, struct step_kinds *kinds,
                                     const struct thread_states *states)
{
    struct open_steps *steps = NEW(struct open_steps);
    *steps = (struct open_steps){environment, kinds, states, TABLE_OF(void *)};
    return steps;
}

void open_steps_destroy(struct open_steps *steps)
{
    if (!steps)
        return;
    table_for_each(struct step_entry *, step, &steps->by_serial)
        free(*step);
    vector_for_each(step, &steps->unused)
        free(*step);
    table_free(&steps->by_serial);
    vector_free(&steps->unused);
    free(steps);
}

struct step_entry *open_steps_find(const struct open_steps *steps, const struct thread_entry *thread,
                                   uint64_t serial)
{
    struct step_entry *step = thread ? own_step(thread) : NULL;
    return step && step->view.serial == serial ? step : table_find_pointer(&steps->by_serial, serial);
}

static struct step_entry *take_entry(struct open_steps *steps)
{
    if (steps->unused.count)
        return steps->unused.items[--steps->unused.count];
    struct step_entry *step = NEW(struct step_entry);
    step->view.slot = steps->slot_count++;
    return step;
}

/* Before a step opens or ends, the threads that work for it must be charged for their time until now. */
static void charge_threads(const struct open_steps *steps, const struct step_entry *step)
{
    thread_states_charge_time(steps->states, step->thread);
    if (step->is_shared)
        vector_for_each(thread, &step->thread->process->threads)
            thread_states_charge_time(steps->states, *thread);
}

static void set_outer(struct step_entry *step, struct step_entry *outer)
{
    step->outer = outer;
    step->view.outer = outer ? &outer->view : NULL;
}

static void link_step(struct step_entry *step)
{
    set_outer(step, step->context->innermost);
    step->inner = NULL;
    if (step->outer)
        step->outer->inner = step;
    step->context->innermost = step;
    if (!step->is_shared)
        return;
    struct process_entry *process = step->thread->process;
    step->shared_outer = process->shared_step;
    step->shared_inner = NULL;
    if (step->shared_outer)
        step->shared_outer->shared_inner = step;
    process->shared_step = step;
}

/* Fibers end in any order, so the step may be in the middle of its lists. */
static void unlink_step(const struct step_entry *step)
{
    if (step->inner)
        set_outer(step->inner, step->outer);
    else
        step->context->innermost = step->outer;
    if (step->outer)
        step->outer->inner = step->inner;
    if (!step->is_shared)
        return;
    if (step->shared_inner)
        step->shared_inner->shared_outer = step->shared_outer;
    else
        step->thread->process->shared_step = step->shared_outer;
    if (step->shared_outer)
        step->shared_outer->shared_inner = step->shared_inner;
}

bool open_steps_begin(struct open_steps *steps, struct thread_entry *thread, const struct event *event,
                      struct attribution *by)
{
    bool added;
    struct step_entry **place = table_insert(&steps->by_serial, event->step.serial, &added);
    if (!added)
        return false;
    struct tracked_kind *kind = step_kinds_named(steps->kinds, event->step.kind);
    kind->is_pipeline |= event->step.is_pipeline;
    kind->source = !kind->begun || kind->source == event->step.source ? event->step.source : 0;
    kind->begun++;

    struct step_entry *step = *place = take_entry(steps);
    const struct step_entry *outer = own_step(thread);
    step->view = (struct tracked_step){.slot = step->view.slot,
                                       .serial = event->step.serial,
                                       .number = kind->begun,
                                       .kind = kind,
                                       .thread = &thread->view,
                                       .id = event->step.id,
                                       .depth = outer ? outer->view.depth + 1 : 0,
                                       .selected = is_selected_in(steps->environment, thread, kind),
                                       .begin = steps->environment->stream.now};
    step->thread = thread;
    step->context = &thread->context;
    step->is_shared = event->step.scope == STEP_SCOPE_PROCESS;
    charge_threads(steps, step);
    step->times_at_begin = thread->clock.total;
    step->page_faults_at_begin = event->step.page_faults;
    step->resident_kib_at_begin = (uint32_t)event->step.resident_kib;
    link_step(step);
    *by = (struct attribution){&thread->view, kind, step->view.serial};
    return step->view.selected;
}

static void end_step(struct open_steps *steps, struct step_entry *step, enum step_ending ending)
{
    struct tracked_step *view = &step->view;
    charge_threads(steps, step);
    view->ending = ending;
    view->end = steps->environment->stream.now;
    view->times = times_subtract(&step->thread->clock.total, &step->times_at_begin);
    const struct process_coverage *coverage = &step->thread->process->view.coverage;
    view->has_heap = coverage_has_heap(coverage) && coverage->heap.began_at <= view->begin;
    view->has_any_heap =
        coverage_has_heap(coverage) || (coverage->allocator && coverage->heap.ended_at > view->begin);
    view->has_states = steps->states->coverage->sched.precision == PRECISION_EXACT && !view->times.unknown;
    NOTIFY_IF(steps->environment, view->selected, step, view);
    unlink_step(step);
    table_remove(&steps->by_serial, view->serial);
    vector_push(&steps->unused, step);
}

static void read_counters(struct step_entry *step, const struct event *event)
{
    step->view.has_counters = true;
    step->view.page_faults = saturating_subtract(event->step.page_faults, step->page_faults_at_begin);
    step->view.resident_growth_kib =
        (int64_t)(uint32_t)event->step.resident_kib - step->resident_kib_at_begin;
}

bool open_steps_end(struct open_steps *steps, struct thread_entry *thread, const struct event *event,
                    struct attribution *by)
{
    struct step_entry *step = open_steps_find(steps, thread, event->step.serial);
    if (!step)
        return false;
    /*
     * An end without counters was inferred, and not seen by a probe. And the kernel counts faults by thread,
     * so those of a fiber that has moved to another cannot be told.
     */
    if (thread && thread == step->thread && (event->step.page_faults || event->step.resident_kib)) {
        thread_states_seen_running(steps->states, thread);
        read_counters(step, event);
    }
    bool selected = step->view.selected;
    *by =
        (struct attribution){thread ? &thread->view : step->view.thread, step->view.kind, step->view.serial};
    end_step(steps, step, event->step.ending < STEP_UNOPENED ? event->step.ending : STEP_ABNORMAL);
    return selected;
}

bool open_steps_end_unopened(struct open_steps *steps, const struct thread_entry *thread,
                             const struct event *event, struct attribution *by)
{
    struct tracked_kind *kind = step_kinds_named(steps->kinds, event->step.kind);
    if (!is_selected_in(steps->environment, thread, kind))
        return false;
    kind->unopened++;
    kind->longest_unopened =
        MAX(kind->longest_unopened, steps->environment->stream.now - thread->process->view.start);
    *by = (struct attribution){&thread->view, kind, 0};
    return true;
}

void open_steps_end_all(struct open_steps *steps, struct thread_entry *thread, enum step_ending ending)
{
    while (own_step(thread))
        end_step(steps, own_step(thread), ending);
}
