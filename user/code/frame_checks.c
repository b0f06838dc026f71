#include "code/frame_checks.h"

#include "binary/frame_pointer.h"

enum {
    MAX_STATES = 1 << 18,
    MAX_GENERATED_BYTES = 256 << 10 /* of one function */
};

struct frame_checks frame_checks_of(struct address_space *address_space, struct sideband *sideband)
{
    return (struct frame_checks){address_space, sideband, TABLE_OF(enum frame_state)};
}

void frame_checks_deinit(struct frame_checks *checks)
{
    table_free(&checks->states);
}

static enum frame_state *state_slot(struct frame_checks *checks, uint64_t key, bool *is_new)
{
    if (checks->states.count == MAX_STATES)
        table_free(&checks->states);
    return table_insert(&checks->states, key, is_new);
}

static uint64_t key_in_file(const struct mapping *mapping, uint64_t address)
{
    return hash_mix(address - mapping->bias) + file_module(mapping->file);
}

static void advise(struct frame_checks *checks, const struct jit_runtime *runtime)
{
    if (!checks->has_advised)
        sideband_warn(checks->sideband, WARN_ONLY, "Stacks lack %s frames or their names. To see them, %s.",
                      runtime->name, runtime->advice);
    checks->has_advised = true;
}

static bool is_in_function(const struct mapping *mapping, uint64_t address, const char *name)
{
    const struct symbol *function = binary_function_at(file_binary(mapping->file), address - mapping->bias);
    return function && strcmp(function->name, name) == 0;
}

static enum caller_verdict judge_in_file(struct frame_checks *checks, const struct mapping *mapping,
                                         uint64_t address, bool is_interrupted)
{
    const struct jit *jit = address_space_jit(checks->address_space);
    if (jit && jit->hides_interpreted && !checks->has_advised &&
        is_in_function(mapping, address, jit->runtime->interpreter))
        advise(checks, jit->runtime);
    bool is_new;
    enum frame_state *state = state_slot(checks, key_in_file(mapping, address), &is_new);
    if (is_new)
        *state = frame_state_in_file(file_binary(mapping->file), address - mapping->bias);
    if (*state == FRAME_LINKED)
        return CALLER_IS_SURE;
    if (!jit || jit_runtime_in(mapping->file) != jit->runtime)
        return CALLER_IS_UNKNOWN;
    /* A runtime's stubs never use the register otherwise, and make a frame before they call. */
    return is_interrupted ? CALLER_MAY_BE_SKIPPED : CALLER_IS_SURE;
}

static const struct perf_map_entry *find_generated(const struct frame_checks *checks, uint64_t address)
{
    struct perf_map *map = address_space_perf_map(checks->address_space);
    perf_map_update(map);
    return perf_map_find_entry(map, address);
}

/* False if the function's bounds are not known, or its code can no longer be read. */
static bool find_generated_state(struct frame_checks *checks, uint64_t address, enum frame_state *result)
{
    const struct perf_map_entry *function = find_generated(checks, address);
    if (!function || function->end - function->start > MAX_GENERATED_BYTES)
        return false;
    uint64_t key = hash_mix(hash_mix(address) + (uintptr_t)function->name);
    const enum frame_state *known = table_find(&checks->states, key);
    if (known) {
        *result = *known;
        return true;
    }
    size_t size = function->end - function->start;
    AUTO_CODE struct code code = {&architecture_x86, function->start, function->end, xcalloc(size, 1)};
    if (!CAN_CHECK_FRAMES || !address_space_read(checks->address_space, code.start, code.bytes, size))
        return false;
    *state_slot(checks, key, NULL) = *result = frame_state_in_code(&code, address);
    return true;
}

static enum caller_verdict judge_generated(struct frame_checks *checks, const struct mapping *mapping,
                                           uint64_t address, bool is_interrupted)
{
    const struct jit *jit = address_space_jit(checks->address_space);
    if (!address_space_keeps_frame_pointer(checks->address_space, mapping)) {
        if (jit)
            advise(checks, jit->runtime);
        return CALLER_IS_UNKNOWN;
    }
    if (jit && jit->runtime->leaves_out_names && !is_interrupted && !checks->has_advised &&
        !perf_map_find(address_space_perf_map(checks->address_space), address) &&
        !find_generated(checks, address))
        advise(checks, jit->runtime);
    /* The runtimes that we know have a frame at every call, though they make some in ways of their own. */
    if (jit && !is_interrupted)
        return CALLER_IS_SURE;
    enum frame_state state;
    /* The perf map is then the only sign, and speaks for calls alone. */
    if (!find_generated_state(checks, address, &state))
        return is_interrupted ? CALLER_MAY_BE_SKIPPED : CALLER_IS_SURE;
    return state == FRAME_LINKED || (jit && state == FRAME_UNKNOWN) ? CALLER_IS_SURE : CALLER_MAY_BE_SKIPPED;
}

enum caller_verdict frame_checks_judge_unruled(struct frame_checks *checks, const struct mapping *mapping,
                                               uint64_t address, bool is_interrupted)
{
    if (mapping->file)
        return judge_in_file(checks, mapping, address, is_interrupted);
    return mapping->kind == CODE_GENERATED ? judge_generated(checks, mapping, address, is_interrupted)
                                           : CALLER_IS_UNKNOWN;
}

enum caller_verdict frame_checks_judge(struct frame_checks *checks, const struct mapping *mapping,
                                       uint64_t address, bool is_interrupted)
{
    if (!mapping->file)
        return frame_checks_judge_unruled(checks, mapping, address, is_interrupted);
    /* While a file has no rows, its frames come from copies, whose unwinder has asked about the unruled ones.
     */
    struct unwind_rule rule;
    bool is_unruled = address_space_find_rule(checks->address_space, mapping, address, &rule)
                          ? rule.kind == UNWIND_NONE
                          : table_find(&checks->states, key_in_file(mapping, address)) != NULL;
    return is_unruled ? judge_in_file(checks, mapping, address, is_interrupted) : CALLER_IS_SURE;
}
