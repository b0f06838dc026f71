#include "track/open_steps.h"

#include "track/step_contexts.h"
#include "track/task_table.h"
#include "track/teamwork.h"

const char *const step_ending_names[STEP_UNOPENED + 1] = {
    [STEP_RETURNED] = "returned", [STEP_ABNORMAL] = "abnormal", [STEP_TAIL_JUMP] = "tail jump",
    [STEP_CUT] = "cut",           [STEP_UNOPENED] = "unopened",
};

struct open_steps {
    const struct environment *environment;
    struct step_kinds *kinds;
    const struct thread_states *states;
    struct step_contexts *contexts;
    struct table by_serial;
    VECTOR(struct step_entry *) unused; /* entries of steps that have ended, which keep their slots */
    uint32_t slot_count;
};

struct open_steps *open_steps_create(const struct environment *environment, struct step_kinds *kinds,
                                     const struct thread_states *states)
{
    struct open_steps *steps = NEW(struct open_steps);
    *steps = (struct open_steps){environment, kinds, states, step_contexts_create(states), TABLE_OF(void *)};
    return steps;
}

void open_steps_destroy(struct open_steps *steps)
{
    if (!steps)
        return;
    table_for_each(struct step_entry *, step, &steps->by_serial) {
        thread_entry_release((*step)->thread);
        free(*step);
    }
    step_contexts_destroy(steps->contexts);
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
    thread_states_charge_time(steps->states, step->context->thread);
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

static void join_context(const struct open_steps *steps, struct step_entry *step)
{
    teamwork_prepare(step);
    link_step(step);
    teamwork_join(step, steps->environment->stream.now);
}

/* Steps may end in any order, so the step may be in the middle of its lists. */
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

static void set_kind(const struct open_steps *steps, struct step_entry *step, string_id name,
                     string_id source)
{
    struct tracked_kind *kind = step_kinds_named(steps->kinds, name);
    kind->source = !kind->begun || kind->source == source ? source : 0;
    step->view.kind = kind;
    step->view.number = ++kind->begun;
}

/* A coroutine takes turns with others on its thread, so it has a line of its own unless another awaits it. */
static void place_step(struct step_entry *step, bool suspends)
{
    const struct tracked_step *outer = step->context->innermost ? &step->context->innermost->view : NULL;
    struct tracked_step *view = &step->view;
    if (suspends && !(outer && outer->may_suspend)) {
        view->context = view->serial;
    } else {
        view->context = outer ? outer->context : step->context->number;
        view->depth = outer ? outer->depth + 1 : 0;
    }
    view->may_suspend = suspends || (outer && outer->may_suspend);
}

bool open_steps_begin(struct open_steps *steps, struct thread_entry *thread, const struct event *event,
                      struct attribution *by)
{
    bool added;
    struct step_entry **place = table_insert(&steps->by_serial, event->step.serial, &added);
    if (!added)
        return false;
    struct step_entry *step = *place = take_entry(steps);
    step->context = step_contexts_enter(steps->contexts, thread, event->step.context);
    step->view = (struct tracked_step){.slot = step->view.slot,
                                       .serial = event->step.serial,
                                       .kind = steps->environment->no_step,
                                       .thread = &thread->view,
                                       .id = event->step.id,
                                       .began_earlier = event->step.began_earlier,
                                       .begin = steps->environment->stream.now};
    place_step(step, event->step.suspends);
    step->last_resort_name = event->step.is_kind_unknown ? event->step.kind : 0;
    step->source = event->step.source;
    if (!step->last_resort_name)
        set_kind(steps, step, event->step.kind, step->source);
    if (event->step.is_pipeline)
        step_kinds_named(steps->kinds, event->step.kind)->is_pipeline = true;
    step->view.selected = is_selected_in(steps->environment, thread, step->view.kind);
    /* A fiber's step can outlive the thread that opened it. */
    thread_entry_retain(thread);
    step->thread = thread;
    step->is_shared = event->step.scope == STEP_SCOPE_PROCESS;
    step->teaming = (struct step_teaming){.is_run = event->step.is_run && step->is_shared};
    charge_threads(steps, step);
    step->clock_reading = thread->clock.total;
    step->page_faults_at_begin = event->step.page_faults;
    step->lacked_counters = event->step.lacks_counters;
    step->departures_at_begin = step->context->departures;
    step->sampled_faults = step->passed_faults = 0;
    step->resident_kib_at_begin = (uint32_t)event->step.resident_kib;
    join_context(steps, step);
    *by = (struct attribution){&thread->view, step->view.kind, step->view.serial};
    return step->view.selected;
}

/* Suspending */

static void stop_queueing(struct step_entry *step, uint64_t time)
{
    step->view.times.queued += time - step->suspended_at;
    step->thread->process->suspended_count--;
}

/* The step that it lay in went on meanwhile, and has had its faults too. */
static void leave_context(const struct open_steps *steps, struct step_entry *step)
{
    if (step->outer)
        step->outer->sampled_faults += step->sampled_faults - step->passed_faults;
    step->passed_faults = step->sampled_faults;
    teamwork_leave(step, steps->environment->stream.now);
    unlink_step(step);
    step_contexts_drop_if_empty(steps->contexts, step->context);
    step->context = NULL;
    set_outer(step, NULL);
}

bool open_steps_suspend(struct open_steps *steps, struct thread_entry *thread, const struct event *event,
                        struct attribution *by)
{
    struct step_entry *step = open_steps_find(steps, thread, event->step.serial);
    if (!step || !step->context)
        return false;
    step->suspended_at = steps->environment->stream.now;
    charge_threads(steps, step);
    step_contexts_add_time(step, step->suspended_at);
    leave_context(steps, step);
    step->thread->process->suspended_count++;
    *by = (struct attribution){&thread->view, step->view.kind, step->view.serial};
    return step->view.selected;
}

bool open_steps_resume(struct open_steps *steps, struct thread_entry *thread, const struct event *event,
                       struct attribution *by)
{
    struct step_entry *step = table_find_pointer(&steps->by_serial, event->step.serial);
    if (!step || step->context || step->thread->process != thread->process)
        return false;
    stop_queueing(step, steps->environment->stream.now);
    step->context = step_contexts_enter(steps->contexts, thread, event->step.context);
    charge_threads(steps, step);
    step->clock_reading = thread->clock.total;
    /* No count of departures is this high, so the thread's count of faults is not taken for the step's. */
    step->departures_at_begin = UINT64_MAX;
    join_context(steps, step);
    NOTIFY_IF(steps->environment, step->view.selected, step_resumed, &step->view, &thread->view,
              step->suspended_at);
    *by = (struct attribution){&thread->view, step->view.kind, step->view.serial};
    return step->view.selected;
}

/* Ending */

static uint64_t traced_time_of(const struct open_steps *steps, const struct thread_entry *thread)
{
    return steps->environment->stream.now - thread->process->view.start;
}

/* One that has hung must be shown under some name. It could be of any kind that its source has. */
static void name_hung_step(const struct open_steps *steps, struct step_entry *step)
{
    set_kind(steps, step, step->last_resort_name, step->source);
    step->view.selected = is_selected_in(steps->environment, step->thread, step->view.kind);
    if (step->thread->matches)
        coverage_add_unknown_step(steps->states->coverage, step->source, traced_time_of(steps, step->thread));
}

static void end_step(struct open_steps *steps, struct step_entry *step, enum step_ending ending)
{
    struct tracked_step *view = &step->view;
    view->ending = ending;
    view->end = steps->environment->stream.now;
    if (step->context) {
        charge_threads(steps, step);
        step_contexts_add_time(step, view->end);
        teamwork_settle(step, view->end);
    } else {
        /* That a coroutine was dropped may show only much later, so it ends where it last ran. */
        view->end = ending == STEP_ABNORMAL ? step->suspended_at : view->end;
        stop_queueing(step, view->end);
    }
    if (step->last_resort_name && !view->is_unopened)
        name_hung_step(steps, step);
    const struct process_coverage *coverage = &step->thread->process->view.coverage;
    view->has_heap = coverage_has_heap(coverage) && coverage->heap.began_at <= view->begin;
    view->has_any_heap =
        coverage_has_heap(coverage) || (coverage->allocator && coverage->heap.ended_at > view->begin);
    view->has_states = steps->states->coverage->sched.precision == PRECISION_EXACT && !view->times.unknown;
    NOTIFY_IF(steps->environment, view->selected, step, view);
    if (step->context)
        leave_context(steps, step);
    thread_entry_release(step->thread);
    table_remove(&steps->by_serial, view->serial);
    vector_push(&steps->unused, step);
}

/* The kernel counts faults by thread. If other contexts have run there, only samples tell whose they were. */
static void read_counters(const struct open_steps *steps, struct step_entry *step, const struct event *event)
{
    struct tracked_step *view = &step->view;
    view->lacks_resident = step->lacked_counters || event->step.lacks_counters;
    view->has_sampled_faults = view->lacks_resident || step->context->departures != step->departures_at_begin;
    view->has_counters = !view->has_sampled_faults || steps->environment->stream.info->fault_period;
    view->page_faults = view->has_sampled_faults
                            ? step->sampled_faults
                            : saturating_subtract(event->step.page_faults, step->page_faults_at_begin);
    view->resident_growth_kib =
        view->lacks_resident ? 0 : (int64_t)(uint32_t)event->step.resident_kib - step->resident_kib_at_begin;
}

bool open_steps_end(struct open_steps *steps, struct thread_entry *thread, const struct event *event,
                    struct attribution *by)
{
    struct step_entry *step = open_steps_find(steps, thread, event->step.serial);
    if (!step)
        return false;
    /* An end without counters was inferred, and not seen by a probe. */
    if (step->context && thread == step->context->thread &&
        (event->step.page_faults || event->step.resident_kib || event->step.lacks_counters)) {
        thread_states_seen_running(steps->states, thread);
        read_counters(steps, step, event);
    }
    bool selected = step->view.selected;
    *by = (struct attribution){thread ? &thread->view : NULL, step->view.kind, step->view.serial};
    end_step(steps, step, event->step.ending < STEP_UNOPENED ? event->step.ending : STEP_ABNORMAL);
    return selected;
}

bool open_steps_end_unopened(struct open_steps *steps, const struct thread_entry *thread,
                             const struct event *event, struct attribution *by)
{
    struct step_entry *step = event->step.serial ? open_steps_find(steps, thread, event->step.serial) : NULL;
    if (step) {
        step->view.is_unopened = true;
        end_step(steps, step, STEP_CUT);
    }
    struct tracked_kind *kind = event->step.is_kind_unknown
                                    ? step_kinds_at(steps->kinds, 0)
                                    : step_kinds_named(steps->kinds, event->step.kind);
    if (event->step.is_kind_unknown && thread->matches)
        coverage_add_unknown_step(steps->states->coverage, event->step.source, traced_time_of(steps, thread));
    if (!is_selected_in(steps->environment, thread, kind))
        return false;
    kind->unopened++;
    if (kind->index)
        kind->longest_unopened = MAX(kind->longest_unopened, traced_time_of(steps, thread));
    *by = (struct attribution){&thread->view, kind, 0};
    return true;
}

void open_steps_switch(struct open_steps *steps, struct thread_entry *thread, uint64_t number)
{
    step_contexts_switch(steps->contexts, thread, number);
}

void open_steps_end_own(struct open_steps *steps, struct thread_entry *thread, enum step_ending ending)
{
    while (thread->own_context.innermost)
        end_step(steps, thread->own_context.innermost, ending);
    step_contexts_switch(steps->contexts, thread, OWN_CONTEXT);
}

static int latest_first(const void *left, const void *right)
{
    return COMPARE((*(struct step_entry *const *)right)->view.serial,
                   (*(struct step_entry *const *)left)->view.serial);
}

static void cut_suspended(struct open_steps *steps, const struct process_entry *process)
{
    if (process && !process->suspended_count)
        return;
    VECTOR(struct step_entry *) suspended = {0};
    table_for_each(struct step_entry *, step, &steps->by_serial)
        if (!(*step)->context && (!process || (*step)->thread->process == process))
            vector_push(&suspended, *step);
    vector_sort(&suspended, latest_first);
    vector_for_each(step, &suspended)
        end_step(steps, *step, STEP_CUT);
    vector_free(&suspended);
}

void open_steps_end_others(struct open_steps *steps, const struct process_entry *process,
                           enum step_ending ending)
{
    step_context_list contexts = step_contexts_of(steps->contexts, process);
    vector_for_each(context, &contexts) {
        /* The context goes with its last step. */
        for (struct step_entry *step = (*context)->innermost, *outer; step; step = outer) {
            outer = step->outer;
            end_step(steps, step, ending);
        }
    }
    vector_free(&contexts);
    cut_suspended(steps, process);
}
