#include "summary/stage_sums.h"

#include "base/table.h"

struct stage_sums {
    struct results *results;
    struct table stage_by_name, plan_by_name; /* places in the results' lists */
};

struct stage_sums *stage_sums_create(struct results *results)
{
    struct stage_sums *sums = NEW(struct stage_sums);
    *sums = (struct stage_sums){results, TABLE_OF(uint32_t), TABLE_OF(uint32_t)};
    return sums;
}

void stage_sums_destroy(struct stage_sums *sums)
{
    if (!sums)
        return;
    vector_free(&sums->results->stages);
    vector_free(&sums->results->pipelines);
    vector_free(&sums->results->plans);
    table_free(&sums->stage_by_name);
    table_free(&sums->plan_by_name);
    free(sums);
}

/* With no `name`, this gives the row of the pipeline's totals. */
static struct stage *row_of(struct stage_sums *sums, string_id pipeline, string_id name)
{
    bool added;
    uint32_t *place = table_insert(&sums->stage_by_name, (uint64_t)pipeline << 32 | name, &added);
    struct results *results = sums->results;
    if (added) {
        *place = (uint32_t)(name ? results->stages.count : results->pipelines.count);
        *(name ? vector_add(&results->stages) : vector_add(&results->pipelines)) =
            (struct stage){pipeline, name};
    }
    return (name ? results->stages.items : results->pipelines.items) + *place;
}

void stage_sums_declare(struct stage_sums *sums, const struct event *event)
{
    row_of(sums, event->stage.pipeline, 0)->is_profiled = true;
    row_of(sums, event->stage.pipeline, event->stage.name);
}

void stage_sums_add_run(struct stage_sums *sums, const struct event *event)
{
    stage_sums_declare(sums, event);
    struct stage *row = row_of(sums, event->stage.pipeline, event->stage.name);
    row->runs++;
    row->allocations += event->stage.allocations;
    row->allocated_bytes += (uint64_t)MAX(event->stage.bytes, 0);
    row->peak_bytes = MAX(row->peak_bytes, event->stage.peak_bytes);
}

static void count_sample(struct stage *row, const struct event *event)
{
    row->samples++;
    row->active_threads += event->sample.active_threads;
}

void stage_sums_add_sample(struct stage_sums *sums, const struct event *event)
{
    if (!event->sample.pipeline && !event->sample.stage)
        return;
    /* A stage without a pipeline is work for one that is not known. It is summed as pipeline 0. */
    count_sample(row_of(sums, event->sample.pipeline, 0), event);
    if (event->sample.pipeline && event->sample.stage)
        count_sample(row_of(sums, event->sample.pipeline, event->sample.stage), event);
}

void stage_sums_add_plan(struct stage_sums *sums, const struct event *event)
{
    __auto_type plans = &sums->results->plans;
    bool added;
    uint32_t *place =
        table_insert(&sums->plan_by_name, (uint64_t)event->plan.name << 32 | event->plan.bucket, &added);
    if (added) {
        *place = (uint32_t)plans->count;
        vector_push(plans, (struct plan){event->plan.name, event->plan.bucket});
    }
    struct plan *plan = &plans->items[*place];
    plan->arena_bytes = MAX(plan->arena_bytes, event->plan.arena_bytes);
    plan->runs++;
}
