/* Turns the records of Halide's BPF code into events: each run's memory figures, and what is running. */
#include "runtimes/halide/tracer.h"

static string_id name_of(const struct decoded_process *process, const struct halide_name *name)
{
    if (name->text[0] || !name->address)
        return catalog_add_text(decoded_catalog(process), name->text,
                                strnlen(name->text, sizeof(name->text)));
    char text[sizeof(name->text)];
    return catalog_add_string(
        decoded_catalog(process),
        decoded_read_string(process, name->address, text, sizeof(text)) ? text : "(unreadable)");
}

/* Turns Halide's running totals into what has been added since we last saw them. */
static struct totals added_by(struct halide *halide, const struct halide_record *record, bool is_pipeline,
                              uint32_t window)
{
    struct totals now = {record->allocated_bytes, record->allocations, record->runs, window};
    if (!record->runs && record->header.record.flags == HALIDE_RECORD_FIGURES)
        return (struct totals){now.allocated_bytes, now.allocations, 1};

    bool is_new;
    uint64_t key = hash_mix(record->pipeline.address) + (is_pipeline ? 0 : record->func_index + 1);
    struct totals *last = table_insert(&halide->totals, key, &is_new), before = *last;
    if (record->header.record.flags == HALIDE_RECORD_EARLIER) {
        *last = is_new ? now : before;
        return (struct totals){0};
    }
    /* Runs were missed while the probes were away, and this one's share cannot be told from theirs. */
    if (!is_new && before.window != window) {
        *last = now;
        return (struct totals){0};
    }
    /* halide_profiler_reset() starts them again. */
    if (now.runs == 1 || now.runs < before.runs || now.allocations < before.allocations ||
        now.allocated_bytes < before.allocated_bytes)
        before = (struct totals){0};
    *last = now;
    return (struct totals){now.allocated_bytes - before.allocated_bytes, now.allocations - before.allocations,
                           1};
}

static void on_figures(struct halide *halide, const struct decoded_process *process,
                       const struct halide_record *record)
{
    bool is_pipeline = !record->func.address;
    struct totals added =
        added_by(halide, record, is_pipeline, decoded_returns_of_group(process, halide->group));
    if (!added.runs)
        return;
    string_id pipeline = name_of(process, &record->pipeline), func = name_of(process, &record->func);
    table_insert(&halide->profiled, pipeline, NULL);
    struct event *event = decoded_emit(process, &record->header.record,
                                       is_pipeline || record->allocations ? EVENT_STAGE_MEMORY : EVENT_STAGE);
    event->stage.pipeline = pipeline;
    event->stage.name = func;
    event->stage.bytes = (int64_t)added.allocated_bytes;
    event->stage.allocations = added.allocations;
    event->stage.peak_bytes = record->peak_bytes;
}

static void set_current(struct halide *halide, const struct runtime_record *header,
                        struct current_func current)
{
    *(struct current_func *)table_insert(&halide->current, header->record.tid, NULL) = current;
}

static void on_current(struct halide *halide, const struct decoded_process *process,
                       const struct halide_record *record)
{
    struct current_func current = {name_of(process, &record->pipeline), name_of(process, &record->func),
                                   record->active_threads, record->is_own_call};
    bool is_new;
    table_insert(&halide->profiled, current.pipeline, &is_new);
    /* This shows that the pipeline is profiled, even if no run ends within the trace. */
    if (is_new) {
        struct event *event = decoded_emit(process, &record->header.record, EVENT_STAGE);
        event->stage.pipeline = current.pipeline;
        event->stage.name = current.func;
    }
    set_current(halide, &record->header, current);
}

void halide_decode(void *state, const struct decoded_process *process, const struct runtime_record *header)
{
    const struct halide_record *record = (const struct halide_record *)header;
    switch ((enum halide_record_kind)header->record.flags) {
    case HALIDE_RECORD_CURRENT:
        on_current(state, process, record);
        break;
    case HALIDE_RECORD_OWN_THREAD:
        set_current(state, header, (struct current_func){.is_profiler_thread = true});
        break;
    case HALIDE_RECORD_FIGURES:
    case HALIDE_RECORD_EARLIER:
        on_figures(state, process, record);
        break;
    case HALIDE_RECORD_UNKNOWN_LAYOUT:
        sideband_warn(decoded_sideband(process), WARN_ONLY, HALIDE_UNKNOWN_LAYOUT_WARNING,
                      decoded_name(process));
        break;
    case HALIDE_RECORD_JIT_MISSED:
        sideband_warn(decoded_sideband(process), WARN_ONLY,
                      "Halide's JIT ran a pipeline in %s before heapstep had found its profiler; such runs "
                      "have no Funcs and are not counted.",
                      decoded_name(process));
        break;
    }
}
