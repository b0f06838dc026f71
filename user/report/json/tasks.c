#include "report/json/tasks.h"

#include "figures/memory.h"
#include "report/json/regions.h"
#include "report/json/values.h"
#include "summary/quality.h"

static json_object *memory_object(const struct memory_reading *reading)
{
    json_object *object = json_object_new_object();
    for (const struct memory_field *field = memory_fields; field->name; field++)
        JSON_ADD(object, field->name, JSON_IF(reading, JSON_COUNT(memory_field_value(field, reading))));
    return object;
}

static json_object *growth_object(const struct results *results, const struct process *process,
                                  const struct growth *growth)
{
    struct growth_figures figures = growth_figures_of(results, process, growth);
    json_object *object = json_object_new_object();
    JSON_ADD(object, "at_ns", JSON_COUNT(growth->time));
    JSON_ADD(object, "resident_bytes", JSON_COUNT(growth->resident));
    JSON_ADD(object, "total", json_object_new_int64(growth->total));
    json_add_figure(object, "live_heap", figures.live_heap);
    json_add_figure(object, "free_heap", figures.free_heap);
    json_add_figure(object, "mappings", figures.mappings);
    JSON_ADD(object, "files", json_object_new_int64(growth->files));
    json_add_figure(object, "unexplained", figures.unexplained);
    json_object *partial = json_regions_partial(figures.mappings.coverage);
    if (partial)
        JSON_ADD(object, "partial", partial);
    json_add_partial(object, figures.live_heap.coverage);
    return object;
}

static json_object *fragmentation_object(const struct results *results, const struct process *process)
{
    json_object *object = growth_object(results, process, &process->fragmented),
                *sites = json_object_new_array();
    vector_for_each(pin, &process->pins) {
        json_object *site = json_site(results, pin->stack);
        JSON_ADD(site, "pinned_bytes", JSON_COUNT(pin->pinned_bytes));
        JSON_ADD(site, "live_blocks", JSON_COUNT(pin->blocks));
        JSON_ADD(site, "live_bytes", JSON_COUNT(pin->live_bytes));
        json_object_array_add(sites, site);
    }
    JSON_ADD(object, "sites", sites);
    return object;
}

static json_object *process_object(const struct results *results, const struct process *process)
{
    json_object *object = json_object_new_object(), *readings = json_object_new_array();
    vector_for_each(reading, &process->readings) {
        json_object *memory = memory_object(&reading->memory);
        JSON_ADD(memory, "at_ns", JSON_COUNT(reading->time));
        json_object_array_add(readings, memory);
    }
    JSON_ADD(object, "pid", JSON_COUNT(process->pid));
    JSON_ADD(object, "parent_pid", JSON_COUNT(process->parent_pid));
    JSON_ADD(object, "name", json_string_id(results, process->name));
    JSON_ADD(object, "allocator", JSON_IF(process->allocator, json_string_id(results, process->allocator)));
    JSON_ADD(object, "wait_status", JSON_IF(process->has_exited, JSON_COUNT(process->status)));
    struct formatted killer = quality_killer_of(process);
    JSON_ADD(object, "killed_by", JSON_IF(*killer.text, json_text(killer.text)));
    struct figure_coverage heap = coverage_of_process(results, SIGNAL_HEAP, process);
    json_add_heap(object, heap, &process->heap);
    json_add_figure(object, "left_at_exit_bytes", figure_left_bytes(heap, &process->heap));
    json_add_partial(object, heap);
    JSON_ADD(object, "memory", memory_object(process->has_memory ? &process->last.memory : NULL));
    JSON_ADD(object, "readings", readings);
    JSON_ADD(object, "growth",
             JSON_IF(process->has_memory, growth_object(results, process, &process->at_end)));
    JSON_ADD(object, "growth_at_peak",
             JSON_IF(process->has_memory, growth_object(results, process, &process->at_peak)));
    JSON_ADD(object, "fragmentation", JSON_IF(process->pins.count, fragmentation_object(results, process)));
    return object;
}

static json_object *thread_object(const struct results *results, const struct thread *thread)
{
    struct figure_coverage sched = coverage_of_thread(results, SIGNAL_SCHED, thread),
                           heap = coverage_of_thread(results, SIGNAL_HEAP, thread);
    json_object *object = json_object_new_object();
    JSON_ADD(object, "pid", JSON_COUNT(thread->pid));
    JSON_ADD(object, "tid", JSON_COUNT(thread->tid));
    JSON_ADD(object, "name", json_string_id(results, thread->name));
    json_add_times(object, sched, &thread->times);
    json_add_figure(object, "throttled_ns", figure_of(sched, (double)thread->throttled));
    json_add_figure(object, "preemptions", figure_of(sched, (double)thread->preemptions));
    json_add_figure(object, "runnable_p99_ns", figure_percentile(sched, &thread->run_queue_delays, 99));
    json_add_figure(object, "samples",
                    figure_of(coverage_of_thread(results, SIGNAL_CPU, thread), (double)thread->samples));
    json_add_heap(object, heap, &thread->heap);
    json_add_partial(object, heap);
    return object;
}

void json_tasks_put(struct json_stream *stream, const struct results *results)
{
    json_stream_open(stream, "processes", '[');
    vector_for_each(process, &results->processes)
        if ((*process)->selected)
            json_stream_put(stream, NULL, process_object(results, *process));
    json_stream_close(stream, ']');
    json_stream_open(stream, "threads", '[');
    vector_for_each(thread, &results->threads)
        if ((*thread)->selected)
            json_stream_put(stream, NULL, thread_object(results, *thread));
    json_stream_close(stream, ']');
}
