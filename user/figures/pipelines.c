#include "figures/pipelines.h"

#include "figures/metrics.h"

typedef VECTOR(struct stage) stage_list;

static int by_samples(const void *left, const void *right)
{
    const struct stage *a = left, *b = right;
    int order = COMPARE(b->samples, a->samples);
    order = order ? order : COMPARE(a->pipeline, b->pipeline);
    return order ? order : COMPARE(a->name, b->name);
}

static struct stage_figures figures_of(const struct results *results, const struct stage *stage,
                                       const struct stage *totals)
{
    bool has_memory = totals->runs > 0, has_threads = totals->is_profiled && stage->samples;
    return (struct stage_figures){
        .name = stage == totals ? totals->pipeline : stage->name,
        .samples = figure_of(coverage_of(results, SIGNAL_CPU), (double)stage->samples),
        .cpu_time = figure_cpu_time(results, stage->samples),
        .share = totals->samples ? 100 * (double)stage->samples / (double)totals->samples : NAN,
        .active_threads = has_threads ? (double)stage->active_threads / (double)stage->samples : NAN,
        .allocations = has_memory ? (double)stage->allocations : NAN,
        .allocated_bytes = has_memory ? (double)stage->allocated_bytes : NAN,
        .peak_bytes = has_memory ? (double)stage->peak_bytes : NAN,
    };
}

static struct pipeline_figures pipeline_of(const struct results *results, const struct stage *totals)
{
    const struct step_kind *steps = kind_find(results, catalog_string(results->catalog, totals->pipeline));
    double probed_runs = steps ? (double)steps->count : NAN;
    struct pipeline_figures pipeline = {figures_of(results, totals, totals), steps, totals->is_profiled,
                                        totals->runs ? (double)totals->runs : probed_runs};
    stage_list stages = {0};
    vector_for_each(stage, &results->stages)
        if (stage->pipeline == totals->pipeline)
            vector_push(&stages, *stage);
    vector_sort(&stages, by_samples);
    vector_for_each(stage, &stages)
        vector_push(&pipeline.stages, figures_of(results, stage, totals));
    vector_free(&stages);
    return pipeline;
}

static bool has_totals(const struct results *results, const struct step_kind *kind)
{
    vector_for_each(totals, &results->pipelines)
        if (strcmp(catalog_string(results->catalog, totals->pipeline), kind->name) == 0)
            return true;
    return false;
}

pipeline_list pipelines_of(const struct results *results)
{
    stage_list all = {0};
    vector_for_each(totals, &results->pipelines)
        if (totals->pipeline)
            vector_push(&all, *totals);
    /* A pipeline that ran as a step, but got no sample and reported no stage, is listed too. */
    vector_for_each(kind, &results->kinds)
        if ((*kind)->is_pipeline && (*kind)->selected && (*kind)->name_id && !has_totals(results, *kind))
            vector_push(&all, (struct stage){.pipeline = (*kind)->name_id});
    vector_sort(&all, by_samples);
    pipeline_list pipelines = {0};
    vector_for_each(totals, &all)
        vector_push(&pipelines, pipeline_of(results, totals));
    vector_free(&all);
    return pipelines;
}

uint64_t pipelines_unassigned_samples(const struct results *results)
{
    vector_for_each(totals, &results->pipelines)
        if (!totals->pipeline)
            return totals->samples;
    return 0;
}

void pipelines_free(pipeline_list *pipelines)
{
    vector_for_each(pipeline, pipelines)
        vector_free(&pipeline->stages);
    vector_free(pipelines);
}
