#include "control/runtime_hosts.h"

#include "code/address_space.h"
#include "runtimes/interpreter.h"
#include "runtimes/runtime.h"

struct host {
    const struct runtime *runtime;
    void *state;
};

struct runtime_hosts {
    bool has_interpreter;
    VECTOR(struct host) list;
    file_list files; /* that they have been shown, and which must stay open since they may point into them */
};

struct runtime_hosts *runtime_hosts_create(void)
{
    return NEW(struct runtime_hosts);
}

void runtime_hosts_destroy(struct runtime_hosts *hosts)
{
    if (!hosts)
        return;
    vector_for_each(host, &hosts->list)
        host->runtime->tracer->destroy(host->state);
    vector_free(&hosts->list);
    file_list_release(&hosts->files);
    free(hosts);
}

static void *state_of(const struct process *process, const struct runtime *runtime)
{
    vector_for_each(host, &process->runtime_hosts->list)
        if (host->runtime == runtime)
            return host->state;
    const struct runtime_tracer *tracer = runtime->tracer;
    void *state = tracer->create(&process->state->inherited.runtimes[tracer->number]);
    vector_push(&process->runtime_hosts->list, (struct host){runtime, state});
    sideband_add_runtime(process->services->sideband, process->key, process->program_since,
                         (struct runtime_instance){tracer, state});
    return state;
}

static struct runtime_process view_of(const struct process *process, const struct runtime *runtime)
{
    return (struct runtime_process){.tid = process->bound_tid,
                                    .name = process->name,
                                    .exited_threads = process->exited_threads,
                                    .choice =
                                        probe_request_runtime_choice(process->settings.options->probes,
                                                                     runtime, process->services->has_command),
                                    .sideband = process->services->sideband};
}

static void show_interpreter(const struct process *process, const struct mapping *mapping)
{
    const struct interpreter *interpreter = file_interpreter(mapping->file);
    process->runtime_hosts->has_interpreter |= interpreter && !interpreter->problem;
    if (interpreter && interpreter->problem)
        sideband_warn(process->services->sideband, WARN_ONLY, "%s", interpreter->problem);
    else if (interpreter)
        interpreter->type->describe(interpreter, mapping->bias,
                                    &process->state->inherited.runtimes[interpreter->type->number]);
}

static void show_mapping(const struct process *process, const struct mapping *mapping)
{
    show_interpreter(process, mapping);
    struct file *file = mapping->file;
    const struct file_plan *plan = process_plan(process, file);
    vector_for_each(found, &plan->plan.runtimes) {
        if (!file_list_has(&process->runtime_hosts->files, file))
            vector_push(&process->runtime_hosts->files, file_retain(file));
        struct runtime_process view = view_of(process, found->runtime);
        struct runtime_file mapped = {file_binary(file), file_module(file), mapping->bias, found->group,
                                      found->findings};
        found->runtime->tracer->on_file(state_of(process, found->runtime), &view, &mapped);
    }
}

void runtime_hosts_update(const struct process *process)
{
    vector_for_each(mapping, address_space_mappings(process->address_space))
        if (mapping->file)
            show_mapping(process, mapping);
}

void runtime_hosts_tick(const struct process *process)
{
    vector_for_each(host, &process->runtime_hosts->list) {
        struct runtime_process view = view_of(process, host->runtime);
        host->runtime->tracer->tick(host->state, &view);
    }
}

bool runtime_hosts_have_interpreter(const struct process *process)
{
    return process->runtime_hosts->has_interpreter;
}
