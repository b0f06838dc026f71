/* Finds Halide's profiler in a process, points BPF at it, and stops its sampling thread if asked to. */
#include "runtimes/halide/tracer.h"

#include "base/clock.h"

#define STOP_PATIENCE_NS (5 * NS_PER_S)

static void free_findings(void *findings)
{
    halide_file_destroy(findings);
}

static void *create(struct runtime_state *shared)
{
    struct halide *halide = NEW(struct halide);
    *halide = (struct halide){.view = (struct halide_view *)shared,
                              .current = TABLE_OF(struct current_func),
                              .totals = TABLE_OF(struct totals),
                              .profiled = TABLE_OF(bool),
                              .workers = TABLE_OF(bool)};
    return halide;
}

static void destroy(void *state)
{
    struct halide *halide = state;
    vector_free(&halide->files);
    vector_free(&halide->stop_requests);
    table_free(&halide->current);
    table_free(&halide->totals);
    table_free(&halide->profiled);
    table_free(&halide->workers);
    free(halide);
}

static void remember_file(struct halide *halide, const struct runtime_file *file)
{
    const struct halide_file *found = file->findings;
    vector_for_each(known, &halide->files)
        if (known->halide == found)
            return;
    vector_push(&halide->files, (struct known_file){file->module, found});
    halide->group = file->group;
    halide->has_jit |= found->has_jit;
}

static void warn_thread_stays(const struct runtime_process *process, const char *reason)
{
    sideband_warn(process->sideband, WARN_ONLY, "Halide's sampling thread may still be running in %s: %s.",
                  process->name, reason);
}

static void stop_compiled_thread(struct halide *halide, const struct runtime_process *process,
                                 const struct runtime_file *file)
{
    const struct halide_file *found = file->findings;
    if (!found->thread_function) {
        warn_thread_stays(process, "its function has no symbol");
        return;
    }
    struct halide_profiler profiler = {found->state + file->bias, found->layout};
    int result = halide_disable_thread_function(process->tid, file->binary, found->thread_function->address,
                                                file->bias);
    if (result < 0)
        warn_thread_stays(process, error_message());
    else if (result && halide_thread_has_started(process->tid, profiler))
        vector_push(&halide->stop_requests, (struct stop_request){profiler});
}

static void find_jit(struct halide *halide, const struct runtime_process *process)
{
    struct halide_view *view = halide->view;
    struct halide_profiler profiler;
    if (view->jit_state || !halide_find_jit_profiler(process->tid, &profiler))
        return;
    view->layout = view->jit_layout = profiler.layout;
    __atomic_store_n(&view->state, profiler.state, __ATOMIC_RELEASE);
    __atomic_store_n(&view->jit_state, profiler.state, __ATOMIC_RELEASE);
    if (process->choice == HALIDE_STOP_THREAD)
        vector_push(&halide->stop_requests, (struct stop_request){profiler, .is_for_jit = true});
}

static void on_file(void *state, const struct runtime_process *process, const struct runtime_file *file)
{
    struct halide *halide = state;
    const struct halide_file *found = file->findings;
    remember_file(halide, file);
    if (found->has_jit)
        find_jit(halide, process);
    /* The start hook does this too, but a live target may be in the middle of a long run. */
    if (found->layout && !halide->view->state) {
        halide->view->layout = found->layout;
        __atomic_store_n(&halide->view->state, found->state + file->bias, __ATOMIC_RELEASE);
    }
    if (found->layout && process->choice == HALIDE_STOP_THREAD)
        stop_compiled_thread(halide, process, file);
}

/* A running pipeline can overwrite the request before the thread sees it, so it is repeated. */
static bool keep_asking(const struct halide *halide, const struct runtime_process *process,
                        struct stop_request *request)
{
    /* Only a run shows whether we can read a JIT's statistics. If we cannot, Halide's own are all there is.
     */
    if (request->is_for_jit && !halide->profiled.count)
        return true;
    if (request->first_asked && process->exited_threads != request->exits_when_asked)
        return false;
    if (request->first_asked && clock_now_ns() - request->first_asked > STOP_PATIENCE_NS) {
        warn_thread_stays(process, "it ends only between runs");
        return false;
    }
    int result = halide_ask_thread_to_end(process->tid, request->profiler, halide->view);
    if (result > 0 && !request->first_asked) {
        request->first_asked = clock_now_ns();
        request->exits_when_asked = process->exited_threads;
    }
    return result >= 0;
}

static void tick(void *state, const struct runtime_process *process)
{
    struct halide *halide = state;
    for (size_t i = halide->stop_requests.count; i-- > 0;)
        if (!keep_asking(halide, process, &halide->stop_requests.items[i]))
            vector_remove(&halide->stop_requests, i);
}

const struct runtime_tracer halide_tracer = {
    .number = BPF_RUNTIME_halide,
    .free_findings = free_findings,
    .create = create,
    .destroy = destroy,
    .on_file = on_file,
    .tick = tick,
    .decode = halide_decode,
    .label_sample = halide_label_sample,
};
