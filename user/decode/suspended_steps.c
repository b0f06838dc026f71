#include "decode/suspended_steps.h"

struct suspension {
    uint32_t tid;                   /* that ran them last */
    VECTOR(struct open_step) steps; /* the one with the key first */
};

void suspended_steps_init(struct suspended_steps *suspended)
{
    suspended->by_key = TABLE_OF(struct suspension);
}

void suspended_steps_deinit(struct suspended_steps *suspended)
{
    table_for_each(struct suspension, suspension, &suspended->by_key)
        vector_free(&suspension->steps);
    table_free(&suspended->by_key);
}

static void forget(struct suspended_steps *suspended, uint64_t key, struct suspension *suspension)
{
    vector_free(&suspension->steps);
    table_remove(&suspended->by_key, key);
}

size_t suspended_steps_add(const struct decoded_process *process, struct suspended_steps *suspended,
                           uint64_t key, struct context *context, size_t index, const struct record *record)
{
    struct suspension *suspension = table_insert(&suspended->by_key, key, NULL);
    suspension->tid = record->tid;
    for (size_t i = index; i < context->steps.count; i++)
        vector_push(&suspension->steps, context->steps.items[i]);
    for (; context->steps.count > index; context->steps.count--)
        process_emit(process, record, EVENT_STEP_SUSPEND)->step.serial = vector_last(&context->steps)->serial;
    return suspension->steps.count;
}

size_t suspended_steps_resume(const struct decoded_process *process, struct suspended_steps *suspended,
                              uint64_t key, struct context *context, const struct place *place,
                              const struct record *record)
{
    struct suspension *suspension = table_find(&suspended->by_key, key);
    vector_for_each(step, &suspension->steps) {
        /* A native function keeps its frame, on a stack that has been put aside meanwhile. */
        if (!step->is_function) {
            step->sp = place->sp;
            step->stack_end = place->end;
        }
        vector_push(&context->steps, *step);
        struct event *event = process_emit(process, record, EVENT_STEP_RESUME);
        event->step.serial = step->serial;
        event->step.context = context->number;
    }
    size_t count = suspension->steps.count;
    forget(suspended, key, suspension);
    return count;
}

static void end_groups(const struct decoded_process *process, struct suspension *suspension, uint64_t time,
                       uint64_t groups, enum step_ending ending)
{
    for (size_t i = suspension->steps.count; i-- > 0;) {
        const struct open_step *step = &suspension->steps.items[i];
        if (!(groups >> step->group & 1))
            continue;
        struct event *event = process_emit(process, &(struct record){time, suspension->tid}, EVENT_STEP_END);
        event->step.serial = step->serial;
        event->step.kind = step->kind;
        event->step.ending = (uint8_t)(step->began_earlier ? STEP_CUT : ending);
        vector_remove(&suspension->steps, i);
    }
}

void suspended_steps_end(const struct decoded_process *process, struct suspended_steps *suspended,
                         uint64_t key, uint64_t time, enum step_ending ending)
{
    struct suspension *suspension = table_find(&suspended->by_key, key);
    if (!suspension)
        return;
    end_groups(process, suspension, time, UINT64_MAX, ending);
    forget(suspended, key, suspension);
}

void suspended_steps_cut(const struct decoded_process *process, struct suspended_steps *suspended,
                         uint64_t time, uint64_t groups)
{
    VECTOR(uint64_t) keys = {0};
    table_for_each(struct suspension, suspension, &suspended->by_key) {
        if (groups >> suspension->steps.items[0].group & 1)
            vector_push(&keys, table_key_of(suspension));
        else
            end_groups(process, suspension, time, groups, STEP_CUT);
    }
    vector_for_each(key, &keys)
        suspended_steps_end(process, suspended, *key, time, STEP_CUT);
    vector_free(&keys);
}
