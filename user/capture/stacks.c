#include "capture/stacks.h"

#include "base/clock.h"
#include "binary/unwind_copy.h"
#include "capture/namer.h"
#include "capture/probing.h"
#include "capture/space.h"
#include "target/perf_map.h"

/* How often an unknown address may make us read a process's memory map again. */
#define REREAD_NS (10 * NS_PER_MS)
#define PERF_MAP_SEARCH_NS (250 * NS_PER_MS)

struct stacks {
    struct table resolved; /* reference to stack_id */
    struct table received; /* reference to struct stack_record * */
    stack_id lost, in_probes;
};

struct stacks *stacks_create(struct catalog *catalog, struct namer *namer)
{
    struct stacks *stacks = NEW(struct stacks);
    *stacks = (struct stacks){TABLE_OF(stack_id), TABLE_OF(struct stack_record *)};
    stacks->lost = catalog_add_stack(catalog, (struct stack){.truncated = true});
    module_id own = catalog_add_module(catalog, (struct module){catalog_add_string(catalog, "[uprobes]")});
    location_id probes = catalog_add_location(catalog, own, 0);
    namer_set(namer, probes, "[heapstep's probes]");
    stacks->in_probes = catalog_add_stack(catalog, (struct stack){&probes, 1});
    return stacks;
}

void stacks_destroy(struct stacks *stacks)
{
    if (!stacks)
        return;
    table_for_each(struct stack_record *, record, &stacks->received)
        free(*record);
    table_free(&stacks->received);
    table_free(&stacks->resolved);
    free(stacks);
}

stack_id stacks_in_probes(const struct stacks *stacks)
{
    return stacks->in_probes;
}

void stacks_receive(struct stacks *stacks, const struct stack_record *record)
{
    if (table_find(&stacks->resolved, record->reference) || table_find(&stacks->received, record->reference))
        return;
    size_t size = offsetof(struct stack_record, addresses) + record->depth * sizeof(record->addresses[0]);
    if (record->record.type == RECORD_STACK_COPY)
        size = sizeof(struct stack_copy_record) + ((const struct stack_copy_record *)record)->size;
    table_set_pointer(&stacks->received, record->reference, xmemdup(record, size));
}

struct lookup {
    struct capture *capture;
    struct process *process;
    uint32_t image;
};

static const struct mapping *find_mapping(const struct lookup *lookup, uint64_t address)
{
    struct process *process = lookup->process;
    const struct mapping *mapping = space_find(process, lookup->image, address);
    if ((mapping && (mapping->kind != CODE_GENERATED || process->perf_map)) || process->has_exited ||
        clock_now_ns() - process->last_snapshot_time < (mapping ? PERF_MAP_SEARCH_NS : REREAD_NS))
        return mapping;
    space_refresh(lookup->capture, process, false);
    mapping = space_find(process, lookup->image, address);
    if (mapping && mapping->file && process->options->lazy_libraries)
        probing_invalidate(process, output_now(&lookup->capture->output), GAP_LIBRARY, false);
    return mapping;
}

static struct binary *find_binary(void *context, uint64_t address, uint64_t *bias)
{
    const struct mapping *mapping = find_mapping(context, address);
    if (!mapping || !mapping->file)
        return NULL;
    *bias = mapping->bias;
    return mapping->file->binary;
}

/* Puts back the return addresses that return probes had replaced. */
static void undo_hijacks(struct stack_copy_record *record)
{
    for (size_t i = 0; i < COPY_HIJACKS && record->trampoline; i++) {
        /* The slot is at the probed call's stack pointer on x86-64, and in its frame below that on arm64. */
        uint64_t top = record->hijacks[i].sp - record->start;
        for (uint64_t offset = top & ~7ULL; offset < record->size && top - offset < COPY_PAGE; offset -= 8) {
            if (memcmp(&record->bytes[offset], &record->trampoline, 8) == 0) {
                memcpy(&record->bytes[offset], &record->hijacks[i].return_address, 8);
                break;
            }
        }
    }
    if (record->trampoline && record->registers[REGISTER_IP] == record->trampoline)
        record->registers[REGISTER_IP] = record->hijacks[0].return_address;
}

static void finish_copy(struct lookup *lookup, struct stack_copy_record *record)
{
    undo_hijacks(record);
    struct stack_record *stack = &record->stack;
    struct stack_copy copy = {
        .known_registers = record->known_registers,
        .ip_is_return_address = stack->record.flags & STACK_AT_RETURN_ADDRESS,
        .start = record->start,
        .bytes = record->bytes,
        .size = record->size,
        .find_binary = find_binary,
        .context = lookup,
    };
    memcpy(copy.registers, record->registers, sizeof(copy.registers));
    bool is_whole = false;
    stack->depth += (uint32_t)unwind_copy(&copy, (uint64_t *)stack->addresses + stack->depth,
                                          STACK_MAX_DEPTH - stack->depth, &is_whole);
    stack->record.flags = is_whole ? STACK_WHOLE : 0;
}

/* Returns whether the JIT has named it yet. */
static bool name_generated(struct capture *capture, struct process *process, location_id location)
{
    const char *name =
        perf_map_find(process->perf_map, catalog_location(capture->catalog, location)->address);
    if (name)
        namer_set(capture->namer, location, name);
    return name != NULL;
}

static location_id locate(struct capture *capture, struct process *process, const struct mapping *mapping,
                          uint64_t address)
{
    struct catalog *catalog = capture->catalog;
    location_id first_new = catalog_counts(catalog).locations;
    if (mapping->file) {
        location_id location = catalog_add_location(catalog, mapping->file->module, address - mapping->bias);
        if (location == first_new)
            namer_request(capture->namer, mapping->file, location);
        return location;
    }
    char path[32];
    snprintf(path, sizeof(path), "[jit:%d]", process->pid);
    module_id module = catalog_add_module(catalog, (struct module){catalog_add_string(catalog, path)});
    location_id location = catalog_add_location(catalog, module, address);
    if (location != first_new)
        return location;
    if (process->perf_map)
        perf_map_update(process->perf_map);
    if (!process->perf_map || !name_generated(capture, process, location))
        vector_push(&process->unnamed_generated, location);
    return location;
}

static stack_id intern(struct capture *capture, struct process *process, struct stack_record *record)
{
    struct lookup lookup = {capture, process, record->image};
    if (record->record.type == RECORD_STACK_COPY)
        finish_copy(&lookup, (struct stack_copy_record *)record);
    location_id locations[STACK_MAX_DEPTH];
    struct stack stack = {locations, 0, !(record->record.flags & STACK_WHOLE)};
    for (uint32_t i = 0; i < record->depth; i++) {
        const struct mapping *mapping = find_mapping(&lookup, record->addresses[i]);
        if (mapping && mapping->kind == CODE_TRAMPOLINE && i == 0)
            return capture->stacks->in_probes;
        /* An address that is in no code is no caller. */
        if (!mapping || mapping->kind == CODE_TRAMPOLINE) {
            if (i == 0)
                locations[stack.depth++] = catalog_add_location(capture->catalog, 0, record->addresses[0]);
            stack.truncated = true;
            break;
        }
        if (stack.depth || !mapping->file || !mapping->file->is_own_sampler)
            locations[stack.depth++] = locate(capture, process, mapping, record->addresses[i]);
    }
    return catalog_add_stack(capture->catalog, stack);
}

stack_id stacks_resolve(struct capture *capture, struct process *process, uint64_t reference)
{
    struct stacks *stacks = capture->stacks;
    const stack_id *known = table_find(&stacks->resolved, reference);
    if (known)
        return *known;
    AUTO_FREE struct stack_record *record = table_find_pointer(&stacks->received, reference);
    if (!record)
        return stacks->lost;
    table_remove(&stacks->received, reference);
    stack_id id = intern(capture, process, record);
    if (!(reference & STACK_COPY_BIT)) {
        *(stack_id *)table_insert(&stacks->resolved, reference, NULL) = id;
        vector_push(&process->stack_references, reference);
    }
    return id;
}

void stacks_forget(struct capture *capture, struct process *process)
{
    struct stacks *stacks = capture->stacks;
    /* Those whose events were lost. */
    table_for_each(struct stack_record *, record, &stacks->received) {
        if ((*record)->record.slot == process->slot) {
            vector_push(&process->stack_references, (*record)->reference);
            free(TAKE(*record));
        }
    }
    vector_for_each(reference, &process->stack_references) {
        table_remove(&stacks->resolved, *reference);
        table_remove(&stacks->received, *reference);
    }
    vector_free(&process->stack_references);
    if (process->perf_map) {
        perf_map_update(process->perf_map);
        vector_for_each(location, &process->unnamed_generated)
            name_generated(capture, process, *location);
    }
    vector_free(&process->unnamed_generated);
}
