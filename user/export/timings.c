/* One heapstep.Timings: totals for each kind of step, and for each stage of a pipeline. */
#include "base/text.h"
#include "event/stage_words.h"
#include "export/export.h"
#include "export/messages.h"
#include "figures/metrics.h"
#include "figures/pipelines.h"
#include "timings.pb-c.h"

#define SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))

/* Leaves the field absent if the value is NAN. */
#define SET_KNOWN(message, field, value)                                                                     \
    ((message)->has_##field = !isnan(value), (message)->field = nearest_count(value))

/* The message's fields are named after the report's figures, so the two cannot come to differ. */
static void set_metric(Heapstep__StepTiming *timing, const char *name, double value)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(timing->base.descriptor, name);
    if (!field || isnan(value))
        return;
    *(protobuf_c_boolean *)((char *)timing + field->quantifier_offset) = true;
    *(uint64_t *)((char *)timing + field->offset) = nearest_count(value);
}

static void add_caveats(struct messages *pool, Heapstep__StepTiming *timing, const struct results *results,
                        const struct step_kind *kind)
{
    struct figure_coverage heap = coverage_of_kind(results, SIGNAL_HEAP, kind),
                           steps = coverage_of_kind(results, SIGNAL_STEPS, kind);
    if (heap.is_sampled) {
        SET_KNOWN(timing, allocations_error, figure_allocations(heap, &kind->heap).error);
        SET_KNOWN(timing, allocated_bytes_error, figure_allocated_bytes(heap, &kind->heap).error);
        SET_KNOWN(timing, live_bytes_error, figure_live_bytes(heap, &kind->heap).error);
    }
    timing->partial_heap = messages_keep(pool, coverage_text(&heap));
    timing->partial_steps = messages_keep(pool, coverage_text(&steps));
    if (kind->oldest_open.count)
        SET(timing, oldest_open_ns, kind->oldest_open.items[0].age);
}

static void add_steps(struct messages *pool, Heapstep__Timings *timings, const struct results *results)
{
    kind_list kinds = kinds_by_wall(results);
    timings->steps = messages_array(pool, kinds.count, sizeof(void *));
    vector_for_each(kind, &kinds) {
        Heapstep__StepTiming *timing = messages_new(pool, &heapstep__step_timing__descriptor);
        timing->kind = messages_keep(pool, text_valid_utf8((*kind)->name));
        for (const struct metric *metric = step_metrics; metric->name; metric++)
            set_metric(timing, metric->name, metric_figure(metric, results, *kind).value);
        SET_KNOWN(timing, samples,
                  figure_of(coverage_of_kind(results, SIGNAL_CPU, *kind), (double)(*kind)->samples).value);
        add_caveats(pool, timing, results, *kind);
        timings->steps[timings->n_steps++] = timing;
    }
    vector_free(&kinds);
}

static char *name_of(struct messages *pool, const struct results *results, string_id id)
{
    return messages_keep(pool, text_valid_utf8(catalog_string(results->catalog, id)));
}

static Heapstep__PipelineTiming *
pipeline_timing(struct messages *pool, const struct pipeline_figures *pipeline, const struct results *results)
{
    Heapstep__PipelineTiming *timing = messages_new(pool, &heapstep__pipeline_timing__descriptor);
    timing->pipeline = name_of(pool, results, pipeline->totals.name);
    SET_KNOWN(timing, runs, pipeline->runs);
    timing->funcs = messages_array(pool, pipeline->stages.count, sizeof(void *));
    vector_for_each(stage, &pipeline->stages) {
        Heapstep__FuncTiming *message = messages_new(pool, &heapstep__func_timing__descriptor);
        message->name = name_of(pool, results, stage->name);
        SET_KNOWN(message, peak_bytes, stage->peak_bytes);
        SET_KNOWN(message, samples, stage->samples.value);
        SET_KNOWN(message, cpu_ns, stage->cpu_time.value);
        timing->funcs[timing->n_funcs++] = message;
    }
    return timing;
}

static void add_pipelines(struct messages *pool, Heapstep__Timings *timings, const struct results *results)
{
    AUTO(pipelines_free) pipeline_list pipelines = pipelines_of(results);
    timings->pipelines = messages_array(pool, pipelines.count, sizeof(void *));
    vector_for_each(pipeline, &pipelines)
        timings->pipelines[timings->n_pipelines++] = pipeline_timing(pool, pipeline, results);
}

static void add_quality(struct messages *pool, Heapstep__Timings *timings, const struct quality *quality)
{
    SET(timings, complete, quality->complete);
    SET(timings, exact, quality->exact);
    SET(timings, lost_events, coverage_lost_events(quality->coverage));
    if (quality->cost->has_overhead) {
        SET(timings, overhead_percent, quality->cost->overhead.percent);
        SET(timings, overhead_low_percent, quality->cost->overhead.low);
    }
    if (quality->cost->has_parts)
        SET(timings, overhead_high_percent, quality->cost->overhead.high);
    timings->warnings = messages_array(pool, quality->warnings.count, sizeof(void *));
    vector_for_each(warning, &quality->warnings)
        timings->warnings[timings->n_warnings++] = messages_keep(pool, text_valid_utf8(*warning));
}

static int write_timings(struct export_source *source, FILE *out)
{
    TRY(export_replay(source, NULL));
    const struct results *results = source->results;
    AUTO(messages_deinit) struct messages pool = {0};
    Heapstep__Timings timings = HEAPSTEP__TIMINGS__INIT;
    SET(&timings, start_epoch_ns, results->info->start_epoch_ns + results->begin);
    SET(&timings, duration_ns, results->end - results->begin);
    add_quality(&pool, &timings, &results->quality);
    add_steps(&pool, &timings, results);
    add_pipelines(&pool, &timings, results);

    uint8_t *bytes = messages_array(&pool, heapstep__timings__get_packed_size(&timings), 1);
    fwrite(bytes, 1, heapstep__timings__pack(&timings, bytes), out);
    return 0;
}

static const struct export_format timings_format = {
    .name = "timings",
    .order = 4,
    .summary = timings_export_summary,
    .is_binary = true,
    .write = write_timings,
};
REGISTER(exports, timings_format);
