/* Halide's pipelines with their Funcs or, in builds without the profile feature, their parallel loops. */
#include "figures/pipelines.h"
#include "report/json/values.h"
#include "report/text/grid.h"
#include "report/view.h"

static const char *share_text(struct page *page, const struct stage_figures *stage)
{
    return isnan(stage->share) ? "-" : page_format(page, "%.1f%%", stage->share);
}

static void print_funcs(struct page *page, const struct pipeline_figures *pipeline)
{
    struct grid *grid = grid_open(page, "llrrrrr", "\tFUNC\tCPU TIME\tSHARE\tTHREADS\tALLOCATIONS\tPEAK");
    vector_for_each(func, &pipeline->stages)
        grid_row(grid, "\t%s\t%s\t%s\t%s\t%s\t%s", page_string(page, func->name, 48),
                 format_estimate(UNIT_NS, func->cpu_time).text, share_text(page, func),
                 isnan(func->active_threads) ? "-" : page_format(page, "%.2f", func->active_threads),
                 format_value(UNIT_COUNT, func->allocations).text,
                 format_value(UNIT_BYTES, func->peak_bytes).text);
    grid_close(grid);
    if (!isnan(pipeline->totals.allocations))
        page_line(page, "  In all: %s allocations, peak %s.", COUNT(pipeline->totals.allocations),
                  SIZE(pipeline->totals.peak_bytes));
}

static void print_loops(struct page *page, const struct pipeline_figures *pipeline)
{
    struct grid *grid = grid_open(page, "llrr", "\tLOOP\tCPU TIME\tSHARE");
    vector_for_each(loop, &pipeline->stages)
        grid_row(grid, "\t%s\t%s\t%s", page_string(page, loop->name, 70),
                 format_estimate(UNIT_NS, loop->cpu_time).text, share_text(page, loop));
    grid_close(grid);
    page_paragraph(
        page,
        "Samples are billed by symbol. Each Func's time, threads and memory need Halide's `profile` target "
        "feature (host-profile), in a layout that heapstep knows.");
}

static void print_view(struct page *page)
{
    AUTO(pipelines_free) pipeline_list pipelines = pipelines_of(page->results);
    vector_for_each(pipeline, &pipelines) {
        const char *runs = isnan(pipeline->runs)
                               ? "runs not counted"
                               : page_format(page, "%s run%s", COUNT(pipeline->runs), PLURAL(pipeline->runs));
        const char *wall = pipeline->steps ? page_format(page, ", %s of wall time",
                                                         DURATION(times_wall(&pipeline->steps->times)))
                                           : "";
        page_heading(page, "PIPELINE %s: %s%s, %s of CPU time", page_string(page, pipeline->totals.name, 48),
                     runs, wall, FIGURE(UNIT_NS, pipeline->totals.cpu_time));
        (pipeline->is_profiled ? print_funcs : print_loops)(page, pipeline);
    }
    page_blank(page);
    uint64_t unassigned = pipelines_unassigned_samples(page->results);
    if (unassigned)
        page_paragraph(
            page,
            "NOT IN ANY TABLE: %s of CPU time in Halide's code while its profiler named no Func, as "
            "between runs, or in a pipeline without the `profile` target feature.",
            FIGURE(UNIT_NS, figure_cpu_time(page->results, unassigned)));
    page_paragraph(
        page,
        pipelines.count || unassigned
            ? "These times are CPU time, over all threads. Halide's own profiler reports wall time, so the "
              "shares differ where a Func runs in parallel or waits. Within a parallel loop Halide names the "
              "Func "
              "of one worker only, and the others are taken to be in the same one."
            : "No Halide pipeline ran in this trace.");
}

static json_object *func_object(const struct results *results, const struct stage_figures *func)
{
    json_object *object = json_object_new_object();
    JSON_ADD(object, "name", json_string_id(results, func->name));
    JSON_ADD(object, "samples", json_figure(func->samples));
    json_add_figure(object, "cpu_ns", func->cpu_time);
    JSON_ADD(object, "active_threads", json_decimal(func->active_threads));
    JSON_ADD(object, "allocations", json_number(func->allocations));
    JSON_ADD(object, "allocated_bytes", json_number(func->allocated_bytes));
    JSON_ADD(object, "peak_bytes", json_number(func->peak_bytes));
    return object;
}

static json_object *pipeline_object(const struct results *results, const struct pipeline_figures *pipeline)
{
    json_object *object = json_object_new_object(), *funcs = json_object_new_array();
    vector_for_each(func, &pipeline->stages)
        json_object_array_add(funcs, func_object(results, func));
    JSON_ADD(object, "pipeline", json_string_id(results, pipeline->totals.name));
    JSON_ADD(object, "runs", json_number(pipeline->runs));
    JSON_ADD(object, "profiled", JSON_FLAG(pipeline->is_profiled));
    JSON_ADD(object, "peak_bytes", json_number(pipeline->totals.peak_bytes));
    JSON_ADD(object, "funcs", funcs);
    return object;
}

static void put_json(struct json_stream *stream, const struct results *results)
{
    AUTO(pipelines_free) pipeline_list pipelines = pipelines_of(results);
    json_stream_open(stream, "halide", '[');
    vector_for_each(pipeline, &pipelines)
        json_stream_put(stream, NULL, pipeline_object(results, pipeline));
    json_stream_close(stream, ']');
    json_stream_put(stream, "halide_unassigned_cpu_ns",
                    json_figure(figure_cpu_time(results, pipelines_unassigned_samples(results))));
}

static enum view_hint hint(const struct results *results)
{
    return results->pipelines.count ? HINT_RUNTIME : HINT_NONE;
}

static const struct report_view view = {
    .name = "halide", .order = 80, .print = print_view, .hint = hint, .put_json = put_json};
REGISTER(views, view);
