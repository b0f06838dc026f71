#include "decode/runtimes.h"

#include "decode/pairing.h"
#include "decode/runtime_access.h"
#include "runtimes/runtime.h"

struct runtimes {
    VECTOR(struct runtime_instance) instances;
};

struct runtimes *runtimes_create(void)
{
    return NEW(struct runtimes);
}

void runtimes_destroy(struct runtimes *runtimes)
{
    if (runtimes)
        vector_free(&runtimes->instances);
    free(runtimes);
}

void runtimes_add(struct runtimes *runtimes, struct runtime_instance instance)
{
    vector_push(&runtimes->instances, instance);
}

void runtimes_on_record(const struct decoded_process *process, const struct runtime_record *record)
{
    vector_for_each(instance, &process->runtimes->instances)
        if (instance->tracer->number == record->runtime)
            instance->tracer->decode(instance->state, process, record);
}

void runtimes_label_sample(const struct decoded_process *process, struct event *sample)
{
    vector_for_each(instance, &process->runtimes->instances)
        instance->tracer->label_sample(instance->state, process, sample);
}

const char *decoded_name(const struct decoded_process *process)
{
    return process->description.name;
}

struct catalog *decoded_catalog(const struct decoded_process *process)
{
    return process->decoding->catalog;
}

struct sideband *decoded_sideband(const struct decoded_process *process)
{
    return process->decoding->sideband;
}

struct event *decoded_emit(const struct decoded_process *process, const struct record *record,
                           enum event_type type)
{
    return process_emit(process, record, type);
}

bool decoded_read_string(const struct decoded_process *process, uint64_t address, char *text, size_t size)
{
    return process_read_string(process, address, text, size);
}

bool decoded_is_in_step(const struct decoded_process *process, uint32_t tid, unsigned group)
{
    return pairing_is_in_group(process->pairing, tid, group);
}

size_t decoded_threads_in_step(const struct decoded_process *process, unsigned group)
{
    return pairing_count_threads_in_group(process->pairing, group);
}

uint32_t decoded_returns_of_group(const struct decoded_process *process, unsigned group)
{
    return pairing_count_returns(process->pairing, group);
}
