/* One heapstep.Timings: totals for each kind of step, and for each Halide Func. */
#include <math.h>

#include "base/text.h"
#include "export/analyse.h"
#include "timings.pb-c.h"

#define SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))

/* Owns the parts of the message. */
typedef VECTOR(void *) part_list;

static void *own(part_list *parts, void *part)
{
    vector_push(parts, part);
    return part;
}

static void *new_message(part_list *parts, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = own(parts, xcalloc(1, descriptor->sizeof_message));
    protobuf_c_message_init(descriptor, message);
    return message;
}

static void *new_list(part_list *parts, size_t room)
{
    return own(parts, xcalloc(room + 1, sizeof(void *)));
}

static uint64_t whole_count(double estimate)
{
    return estimate < 0x1p63 ? (uint64_t)llround(estimate) : INT64_MAX;
}

static void set_times(Heapstep__StepTiming *timing, const struct step_kind *kind,
                      const struct quality *quality)
{
    if (kind->index) {
        SET(timing, count, kind->count);
        SET(timing, abnormal, kind->abnormal);
    }
    SET(timing, wall_ns, times_wall(&kind->times));
    if (quality->has_sched) {
        SET(timing, on_cpu_ns, kind->times.on_cpu);
        SET(timing, runnable_ns, kind->times.runnable);
        SET(timing, blocked_ns, kind->times.blocked);
    }
    if (kind->durations.count) {
        SET(timing, p50_ns, distribution_percentile(&kind->durations, 50));
        SET(timing, p99_ns, distribution_percentile(&kind->durations, 99));
        SET(timing, max_ns, kind->durations.max);
    }
}

static Heapstep__StepTiming *step_timing(part_list *parts, const struct step_kind *kind,
                                         const struct quality *quality)
{
    Heapstep__StepTiming *timing = new_message(parts, &heapstep__step_timing__descriptor);
    timing->kind = own(parts, text_valid_utf8(kind->name));
    set_times(timing, kind, quality);
    if (kind->has_counters)
        SET(timing, page_faults, kind->page_faults);
    if (quality->has_heap) {
        SET(timing, allocations, whole_count(kind->heap.allocations));
        SET(timing, allocated_bytes, kind->heap.allocated_bytes);
        SET(timing, live_bytes, kind->heap.live_bytes);
    }
    if (quality->has_cpu)
        SET(timing, samples, kind->samples);
    return timing;
}

static int compare_steps(const void *left_entry, const void *right_entry)
{
    const Heapstep__StepTiming *left = *(void *const *)left_entry, *right = *(void *const *)right_entry;
    return left->wall_ns != right->wall_ns ? COMPARE(right->wall_ns, left->wall_ns)
                                           : strcmp(left->kind, right->kind);
}

static void add_steps(part_list *parts, Heapstep__Timings *timings, const struct results *results)
{
    timings->steps = new_list(parts, results->kinds.count);
    vector_for_each(kind, &results->kinds)
        if ((*kind)->selected)
            timings->steps[timings->n_steps++] = step_timing(parts, *kind, &results->quality);
    qsort(timings->steps, timings->n_steps, sizeof(void *), compare_steps);
}

static int compare_funcs(const void *left_entry, const void *right_entry)
{
    const Heapstep__FuncTiming *left = *(void *const *)left_entry, *right = *(void *const *)right_entry;
    return left->samples != right->samples ? COMPARE(right->samples, left->samples)
                                           : strcmp(left->name, right->name);
}

static Heapstep__FuncTiming *func_timing(part_list *parts, const struct halide_func *func,
                                         const struct results *results)
{
    Heapstep__FuncTiming *timing = new_message(parts, &heapstep__func_timing__descriptor);
    timing->name = own(parts, text_valid_utf8(catalog_string(results->catalog, func->name)));
    SET(timing, peak_bytes, func->peak_bytes);
    if (results->quality.has_cpu) {
        SET(timing, samples, func->samples);
        SET(timing, cpu_ns, func->samples * results->info->sample_period_ns);
    }
    return timing;
}

static Heapstep__PipelineTiming *pipeline_timing(part_list *parts, string_id name,
                                                 const struct results *results)
{
    Heapstep__PipelineTiming *timing = new_message(parts, &heapstep__pipeline_timing__descriptor);
    timing->pipeline = own(parts, text_valid_utf8(catalog_string(results->catalog, name)));
    vector_for_each(kind, &results->kinds)
        if ((*kind)->name_id == name)
            SET(timing, runs, (*kind)->count);
    VECTOR(Heapstep__FuncTiming *) funcs = {0};
    vector_for_each(func, &results->halide_funcs)
        if (func->pipeline == name)
            vector_push(&funcs, func_timing(parts, func, results));
    vector_sort(&funcs, compare_funcs);
    timing->funcs = own(parts, funcs.items);
    timing->n_funcs = funcs.count;
    return timing;
}

static void add_quality(part_list *parts, Heapstep__Timings *timings, const struct quality *quality)
{
    SET(timings, complete, quality->complete);
    SET(timings, exact, quality->exact);
    SET(timings, lost_events, quality->lost_events);
    if (quality->has_cost)
        SET(timings, overhead_percent, quality->overhead_percent);
    timings->warnings = new_list(parts, quality->warnings.count);
    vector_for_each(warning, &quality->warnings)
        timings->warnings[timings->n_warnings++] = own(parts, text_valid_utf8(*warning));
}

static int write_timings(struct export_source *source, FILE *out)
{
    GUARD(analysis_destroy) struct analysis *analysis = export_analyse(source, NULL);
    if (!analysis)
        return -EIO;
    const struct results *results = analysis_results(analysis);
    part_list parts = {0};
    Heapstep__Timings timings = HEAPSTEP__TIMINGS__INIT;
    SET(&timings, start_epoch_ns, results->info->start_epoch_ns + results->begin);
    SET(&timings, duration_ns, results->end - results->begin);
    add_quality(&parts, &timings, &results->quality);
    add_steps(&parts, &timings, results);
    timings.pipelines = new_list(&parts, results->halide_pipelines.count);
    vector_for_each(pipeline, &results->halide_pipelines)
        timings.pipelines[timings.n_pipelines++] = pipeline_timing(&parts, pipeline->pipeline, results);

    uint8_t *bytes = own(&parts, xcalloc(heapstep__timings__get_packed_size(&timings), 1));
    fwrite(bytes, 1, heapstep__timings__pack(&timings, bytes), out);
    vector_for_each(part, &parts)
        free(*part);
    vector_free(&parts);
    return 0;
}

static const struct export_format timings_format = {
    .name = "timings",
    .order = 4,
    .summary = "One heapstep.Timings: totals for each kind of step and each Halide Func",
    .is_binary = true,
    .write = write_timings,
};
REGISTER(exports, timings_format);
