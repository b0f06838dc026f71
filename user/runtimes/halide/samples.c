/* Says which pipeline and Func a CPU sample belongs to, from the profiler and from the stack together. */
#include "base/text.h"
#include "runtimes/halide/tracer.h"

static const char unknown_func[] = "(Func unknown)";

struct place {
    const struct halide_code *code; /* the innermost pipeline or parallel loop on the stack */
    bool is_in_halide;              /* in a pipeline or in the runtime, and not merely in libHalide */
};

static int compare_with_code(const void *address, const void *element)
{
    const struct symbol *symbol = ((const struct halide_code *)element)->symbol;
    uint64_t wanted = *(const uint64_t *)address;
    return wanted < symbol->address ? -1 : wanted - symbol->address >= symbol->size;
}

static const struct halide_code *code_at(const struct halide *halide, const struct location *location)
{
    vector_for_each(known, &halide->files) {
        if (known->module == location->module && known->halide->code.count)
            return bsearch(&location->address, known->halide->code.items, known->halide->code.count,
                           sizeof(struct halide_code), compare_with_code);
    }
    return NULL;
}

/* Halide writes no map for perf, so generated code that has a name is another JIT's. */
static bool may_be_jit_code(const struct catalog *catalog, location_id id)
{
    const struct module *module = catalog_module(catalog, catalog_location(catalog, id)->module);
    const char *path = catalog_string(catalog, module->path);
    /* Code has no module at all if it is newer than our last look at the memory map. */
    return (!*path || text_starts_with(path, JIT_MODULE_PREFIX)) &&
           !catalog_naming_of(catalog, id).frame_count;
}

/* The profiler has one current Func for many threads, so the stack must show that this one works for Halide.
 */
static struct place place_of(struct halide *halide, const struct decoded_process *process,
                             const struct event *sample)
{
    const struct catalog *catalog = decoded_catalog(process);
    struct place place = {0};
    struct stack stack = catalog_stack(catalog, sample->sample.stack);
    for (uint32_t i = 0; i < stack.depth && !place.code; i++) {
        const struct halide_code *code = code_at(halide, catalog_location(catalog, stack.locations[i]));
        place.is_in_halide |= code || (halide->has_jit && may_be_jit_code(catalog, stack.locations[i]));
        place.code = code && code->pipeline ? code : NULL;
    }
    /* A stack that is lost, or ends early in an extern stage, tells nothing: the thread's last one counts. */
    if (place.is_in_halide)
        table_insert(&halide->workers, sample->tid, NULL);
    else if (stack.truncated)
        place.is_in_halide = table_find(&halide->workers, sample->tid) != NULL;
    else if (sample->sample.mode != CPU_PROBE)
        table_remove(&halide->workers, sample->tid);
    return place;
}

static bool do_runs_overlap(const struct halide *halide, const struct decoded_process *process)
{
    return decoded_threads_in_step(process, halide->group) > 1;
}

/* Only a call's own thread, and only in the per-instance layout, can be told from those of other calls. */
static bool can_be_told_apart(const struct halide *halide, const struct decoded_process *process,
                              uint32_t tid)
{
    return halide->view->layout == HALIDE_INSTANCE && decoded_is_in_step(process, tid, halide->group);
}

static void warn_if_runs_overlap(struct halide *halide, const struct decoded_process *process)
{
    if (halide->has_warned_of_overlap)
        return;
    halide->has_warned_of_overlap = do_runs_overlap(halide, process);
    if (halide->has_warned_of_overlap)
        sideband_warn(decoded_sideband(process), WARN_ONLY,
                      "Halide pipelines ran at the same time in %s, and its profiler does not tell their "
                      "threads apart, so Funcs' figures may be mixed up. For exact ones, run one at a time.",
                      decoded_name(process));
}

void halide_label_sample(void *state, const struct decoded_process *process, struct event *sample)
{
    struct halide *halide = state;
    struct catalog *catalog = decoded_catalog(process);
    const struct current_func *sent = table_find(&halide->current, sample->tid);
    struct current_func current = sent ? *sent : (struct current_func){0};
    table_remove(&halide->current, sample->tid);
    struct place place = place_of(halide, process, sample);
    if (sample->sample.mode == CPU_PROBE || current.is_profiler_thread ||
        !(place.is_in_halide || decoded_is_in_step(process, sample->tid, halide->group)))
        return;
    if (current.pipeline && !can_be_told_apart(halide, process, sample->tid))
        warn_if_runs_overlap(halide, process);
    else if (current.pipeline && !current.is_own_call && do_runs_overlap(halide, process))
        current = (struct current_func){0}; /* Its own instance is not yet, or no longer, on the list. */

    /* The symbol wins if the profiler speaks of another pipeline. A multi-target build adds a suffix to the
     * name. */
    const struct halide_code *code = place.code;
    const char *profiled_name = catalog_string(catalog, current.pipeline);
    if (code && !(current.pipeline && (text_starts_with(profiled_name, code->pipeline) ||
                                       text_starts_with(code->pipeline, profiled_name)))) {
        AUTO_FREE char *loop = code->loop ? xasprintf("parallel loop %s", code->loop) : NULL;
        string_id pipeline = catalog_add_string(catalog, code->pipeline);
        const char *serial = table_find(&halide->profiled, pipeline) ? unknown_func : "(serial code)";
        current = (struct current_func){pipeline, catalog_add_string(catalog, loop ? loop : serial)};
    }
    /* Not even the pipeline is known, as for JIT code without the profiler. The time must still be shown. */
    if (!current.pipeline && place.is_in_halide && decoded_threads_in_step(process, halide->group))
        current.func = catalog_add_string(catalog, unknown_func);
    sample->sample.pipeline = current.pipeline;
    sample->sample.stage = current.func;
    sample->sample.active_threads = current.active_threads;
}
