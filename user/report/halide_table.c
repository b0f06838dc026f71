#include "report/halide_table.h"

#include "base/text.h"
#include "report/metrics.h"

static struct halide_pipeline *find_pipeline(const halide_table *table, const char *name, size_t length)
{
    vector_for_each(pipeline, table)
        if (strncmp(pipeline->name, name, length) == 0 && !pipeline->name[length])
            return pipeline;
    return NULL;
}

static struct halide_pipeline *pipeline_named(halide_table *table, const char *name, size_t length)
{
    struct halide_pipeline *pipeline = find_pipeline(table, name, length);
    if (pipeline)
        return pipeline;
    vector_push(table, (struct halide_pipeline){xstrndup(name, length)});
    return vector_last(table);
}

static void add_funcs(const struct results *results, halide_table *table)
{
    vector_for_each(totals, &results->halide_pipelines) {
        const char *name = catalog_string(results->catalog, totals->pipeline);
        struct halide_pipeline *pipeline = pipeline_named(table, name, strlen(name));
        pipeline->totals = *totals;
        vector_for_each(func, &results->halide_funcs)
            if (func->pipeline == totals->pipeline)
                vector_push(
                    &pipeline->rows,
                    (struct halide_row){xstrdup(catalog_string(results->catalog, func->name)), *func});
        pipeline->is_profiled = pipeline->rows.count > 0;
        if (!pipeline->is_profiled)
            pipeline->totals.samples = 0;
    }
}

static void bill(struct halide_pipeline *pipeline, const char *name, uint64_t samples)
{
    if (pipeline->is_profiled)
        return;
    pipeline->totals.samples += samples;
    vector_for_each(row, &pipeline->rows) {
        if (strcmp(row->name, name) == 0) {
            row->figures.samples += samples;
            return;
        }
    }
    vector_push(&pipeline->rows, (struct halide_row){xstrdup(name), {.samples = samples}});
}

/* Halide names the body of a parallel loop PIPELINE_par_for_FUNC_sSTAGE_VARIABLE, and a task PIPELINE_fork...
 */
static bool bill_frame(halide_table *table, const char *function, uint64_t samples)
{
    const char *loop = strstr(function, "_par_for_"), *task = strstr(function, "_fork");
    struct halide_pipeline *pipeline = find_pipeline(table, function, strlen(function));
    if (pipeline)
        bill(pipeline, "(outside parallel loops)", samples);
    else if (task && (pipeline = find_pipeline(table, function, (size_t)(task - function))))
        bill(pipeline, task + 1, samples);
    else if (loop && !text_starts_with(function, "halide_") && !strstr(function, "::"))
        bill(pipeline = pipeline_named(table, function, (size_t)(loop - function)), loop + 1, samples);
    return pipeline != NULL;
}

static void add_loops(const struct results *results, halide_table *table)
{
    vector_for_each(site, &results->cpu_sites)
        for (struct frame_cursor frame = {0};
             catalog_next_frame(results->catalog, site->origin.stack, &frame);)
            if (frame.is_named && bill_frame(table, frame.function, site->count))
                break;
}

static int rows_by_samples(const void *left, const void *right)
{
    const struct halide_row *a = left, *b = right;
    int order = COMPARE(b->figures.samples, a->figures.samples);
    return order ? order : strcmp(a->name, b->name);
}

static int pipelines_by_samples(const void *left, const void *right)
{
    const struct halide_pipeline *a = left, *b = right;
    int order = COMPARE(b->totals.samples, a->totals.samples);
    return order ? order : strcmp(a->name, b->name);
}

halide_table halide_table_of(const struct results *results)
{
    halide_table table = {0};
    vector_for_each(kind, &results->kinds)
        if ((*kind)->is_halide_pipeline && (*kind)->selected)
            pipeline_named(&table, (*kind)->name, strlen((*kind)->name));
    add_funcs(results, &table);
    add_loops(results, &table);
    vector_for_each(pipeline, &table) {
        pipeline->runs = kind_find(results, pipeline->name);
        vector_sort(&pipeline->rows, rows_by_samples);
    }
    vector_sort(&table, pipelines_by_samples);
    return table;
}

void halide_table_free(halide_table *table)
{
    vector_for_each(pipeline, table) {
        vector_for_each(row, &pipeline->rows)
            free(row->name);
        vector_free(&pipeline->rows);
        free(pipeline->name);
    }
    vector_free(table);
}
