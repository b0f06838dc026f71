#include "summary/stack_sums.h"

#include "summary/site_index.h"
#include "summary/task_sums.h"

/* One index serves all three lists, and these keep them apart. */
enum {
    TAG_CPU,
    TAG_FAULT,
    TAG_FIRST_WAIT_REASON
};

struct stack_sums {
    struct results *results;
    struct site_index index;
    struct table rival_places; /* by pid and name */
};

struct stack_sums *stack_sums_create(struct results *results)
{
    struct stack_sums *sums = NEW(struct stack_sums);
    sums->results = results;
    sums->rival_places = TABLE_OF(uint32_t);
    return sums;
}

void stack_sums_destroy(struct stack_sums *sums)
{
    if (!sums)
        return;
    vector_free(&sums->results->cpu_sites);
    vector_free(&sums->results->off_cpu_sites);
    vector_free(&sums->results->fault_sites);
    vector_free(&sums->results->rivals);
    site_index_deinit(&sums->index);
    table_free(&sums->rival_places);
    free(sums);
}

static void add_site(struct stack_sums *sums, struct site_list *list, uint8_t tag, struct site site)
{
    uint32_t place = site_index_place(&sums->index, site.origin, tag, list->count);
    if (place == list->count) {
        vector_push(list, site);
    } else {
        list->items[place].count += site.count;
        list->items[place].amount += site.amount;
    }
}

void stack_sums_add_sample(struct stack_sums *sums, const struct work_fact *work)
{
    struct results *results = sums->results;
    const struct event *event = work->event;
    results->samples++;
    results->samples_by_mode[event->sample.mode <= CPU_PROBE ? event->sample.mode : CPU_SYSCALL]++;
    thread_sums_of(results, work->by.thread)->samples++;
    add_site(sums, &results->cpu_sites, TAG_CPU,
             (struct site){origin_of(event->sample.stack, &work->by), 0, 1, results->info->sample_period_ns});
}

void stack_sums_add_fault(struct stack_sums *sums, const struct work_fact *work, uint64_t bytes)
{
    const struct event *event = work->event;
    add_site(sums, &sums->results->fault_sites, TAG_FAULT,
             (struct site){origin_of(event->fault.stack, &work->by), 0, event->fault.count, bytes});
}

static void add_rival(struct stack_sums *sums, const struct span_fact *span, uint64_t weight)
{
    __auto_type rivals = &sums->results->rivals;
    bool added;
    uint32_t *place =
        table_insert(&sums->rival_places, (uint64_t)span->other_pid << 32 | span->other_name, &added);
    if (added) {
        *place = (uint32_t)rivals->count;
        vector_push(rivals, (struct rival){{span->other_name, span->other_pid}});
    }
    struct rival *rival = &rivals->items[*place];
    /* An exiting thread is traced no more for its last moments, but it is still a target's. */
    rival->who.is_traced |= span->other_is_traced;
    rival->waits += weight;
    rival->time += (span->end - span->begin) * weight;
}

void stack_sums_add_wait(struct stack_sums *sums, const struct span_fact *span)
{
    struct results *results = sums->results;
    uint64_t length = span->end - span->begin, weight = MAX(results->info->sched_period, 1);
    if (span->stack)
        thread_sums_of(results, span->by.thread)->last_wait =
            (struct last_wait){span->end, length, span->stack, span->reason};
    if (span->state == THREAD_BLOCKED)
        add_site(sums, &results->off_cpu_sites, (uint8_t)(TAG_FIRST_WAIT_REASON + span->reason),
                 (struct site){origin_of(span->stack, &span->by), span->reason, weight, length * weight});
    else if (span->throttled)
        thread_sums_of(results, span->by.thread)->throttled += length;
    else
        add_rival(sums, span, weight);
}
