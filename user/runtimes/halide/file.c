#include "runtimes/halide/file.h"

#include <ctype.h>

#include "base/text.h"

static const char loop_infix[] = "_par_for_";

static bool has_symbol(struct binary *binary, const char *name, size_t length, const char *suffix)
{
    AUTO_FREE char *whole = xasprintf("%.*s%s", (int)length, name, suffix);
    return binary_find_symbol(binary, whole) != NULL;
}

/* The length of NAME, if this is the NAME_argv of a pipeline, which comes with NAME and NAME_metadata. */
static size_t pipeline_name_length(struct binary *binary, const char *name)
{
    if (!text_ends_with(name, "_argv"))
        return 0;
    size_t length = strlen(name) - strlen("_argv");
    return has_symbol(binary, name, length, "_metadata") && has_symbol(binary, name, length, "") ? length : 0;
}

bool halide_file_has_code(struct binary *binary)
{
    AUTO(symbol_list_free) symbol_list errors = binary_plain_symbols_with(binary, "halide_error_");
    vector_for_each(symbol, &errors)
        if ((*symbol)->is_function && text_starts_with((*symbol)->name, "halide_error_"))
            return true;
    AUTO(symbol_list_free) symbol_list entries = binary_plain_symbols_with(binary, "_argv");
    vector_for_each(symbol, &entries)
        if ((*symbol)->is_function && pipeline_name_length(binary, (*symbol)->name))
            return true;
    return binary_find_symbol(binary, "halide_profiler_get_state") != NULL;
}

/* In PIPELINE_par_for_FUNC_s0_VARIABLE, where an inner loop adds another _par_for_ part. */
static char *loop_func(const char *name)
{
    const char *func = name;
    for (const char *next; (next = strstr(func, loop_infix));)
        func = next + strlen(loop_infix);
    for (const char *end = func; (end = strstr(end, "_s")); end++)
        if (isdigit((unsigned char)end[2]))
            return xstrndup(func, (size_t)(end - func));
    return NULL;
}

/* What pipelines call, but not the profiler's own thread. */
static bool is_runtime_work(const char *name)
{
    return text_starts_with(name, "halide_default_") || text_starts_with(name, "halide_do_") ||
           strcmp(name, "halide_malloc") == 0 || strcmp(name, "halide_free") == 0 ||
           (text_starts_with(name, "_ZN6Halide7Runtime8Internal") && strstr(name, "worker_thread"));
}

static void add_code(struct halide_file *file, struct binary *binary, const struct symbol *symbol)
{
    const char *name = symbol->name, *infix = strstr(name, loop_infix);
    size_t length = pipeline_name_length(binary, name);
    char *loop = infix ? loop_func(name) : NULL;
    if (loop) {
        vector_push(&file->code, (struct halide_code){symbol, xstrndup(name, (size_t)(infix - name)), loop});
    } else if (length) {
        char *pipeline = xstrndup(name, length);
        vector_push(&file->code, (struct halide_code){binary_find_symbol(binary, pipeline), pipeline});
    } else if (is_runtime_work(name)) {
        vector_push(&file->code, (struct halide_code){symbol});
    }
}

static int by_address(const void *left, const void *right)
{
    return COMPARE(((const struct halide_code *)left)->symbol->address,
                   ((const struct halide_code *)right)->symbol->address);
}

static int64_t signed_at(const unsigned char *bytes, size_t offset)
{
    int32_t value;
    memcpy(&value, bytes + offset, sizeof(value));
    return value;
}

enum halide_layout halide_layout_of(const unsigned char state[HALIDE_STATE_SIZE])
{
    if (signed_at(state, HALIDE_REMOTE_STATE) || signed_at(state, HALIDE_REMOTE_STATE + 4))
        return HALIDE_NO_LAYOUT;
    if (signed_at(state, HALIDE_GLOBAL_SLEEP_MS) == 1 && signed_at(state, HALIDE_GLOBAL_CURRENT_FUNC) >= -2)
        return HALIDE_GLOBAL;
    if (signed_at(state, HALIDE_INSTANCE_SLEEP_US) == 1000 &&
        (uint64_t)signed_at(state, HALIDE_INSTANCE_SHUTDOWN) <= 1)
        return HALIDE_INSTANCE;
    return HALIDE_NO_LAYOUT;
}

uint64_t halide_decode_accessor(const unsigned char *code, size_t size, uint64_t address)
{
    /* x86-64: push %rbp; mov %rsp,%rbp; then lea or movabs into %rax; pop %rbp; ret. */
    if (size >= 13 && memcmp(code, "\x55\x48\x89\xe5\x48\x8d\x05", 7) == 0 &&
        memcmp(code + 11, "\x5d\xc3", 2) == 0)
        return address + 11 + (uint64_t)signed_at(code, 7);
    uint64_t constant = 0;
    if (size >= 16 && memcmp(code, "\x55\x48\x89\xe5\x48\xb8", 6) == 0 &&
        memcmp(code + 14, "\x5d\xc3", 2) == 0)
        memcpy(&constant, code + 6, sizeof(constant));
    return constant;
}

static uint64_t find_state(struct binary *binary)
{
    const struct symbol *state = binary_find_symbol(binary, "_ZZ25halide_profiler_get_stateE1s");
    if (state)
        return state->address;
    /* A stripped library still exports the accessor. */
    const struct symbol *accessor = binary_find_symbol(binary, "halide_profiler_get_state");
    unsigned char code[16];
    return accessor ? halide_decode_accessor(code, binary_read(binary, accessor->address, code, sizeof(code)),
                                             accessor->address)
                    : 0;
}

/*
 * The commit that rearranged the statistics, 10162e89df, gave this function more parameters, which show in
 * its mangled name. BPF would notice too, but only after Halide's own sampling thread had been taken away.
 */
static bool has_reworked_statistics(struct binary *binary)
{
    static const char function[] = "_ZN6Halide7Runtime8Internal23find_or_create_pipelineE";
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    for (size_t i = 0; i < count; i++) {
        if (!text_starts_with(symbols[i].name, function))
            continue;
        /* Until then: const char *, int, const uint64_t *, where uint64_t is a long long or a long. */
        const char *parameters = symbols[i].name + strlen(function);
        return !text_starts_with(parameters, "PKciPKy") && !text_starts_with(parameters, "PKciPKm");
    }
    return false;
}

static void find_profiler(struct halide_file *file, struct binary *binary)
{
    const struct symbol *global_start = binary_find_symbol(binary, "halide_profiler_pipeline_start");
    file->start_hook = global_start ?: binary_find_symbol(binary, "halide_profiler_instance_start");
    file->end_hook = binary_find_symbol(binary, global_start ? "halide_profiler_pipeline_end"
                                                             : "halide_profiler_instance_end");
    file->thread_function =
        binary_find_symbol(binary, "_ZN6Halide7Runtime8Internal24sampling_profiler_threadEPv");
    file->state = find_state(binary);

    /* The hooks' names and the state's first values must agree. */
    enum halide_layout expected = global_start ? HALIDE_GLOBAL : HALIDE_INSTANCE;
    unsigned char state[HALIDE_STATE_SIZE];
    if (file->start_hook && file->end_hook && file->state &&
        binary_read(binary, file->state, state, sizeof(state)) == sizeof(state) &&
        halide_layout_of(state) == expected && !has_reworked_statistics(binary))
        file->layout = expected;
}

struct halide_file *halide_file_create(struct binary *binary)
{
    struct halide_file *file = NEW(struct halide_file);
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    for (size_t i = 0; i < count; i++)
        if (symbols[i].is_function)
            add_code(file, binary, &symbols[i]);
    vector_sort(&file->code, by_address);
    find_profiler(file, binary);
    return file;
}

void halide_file_destroy(struct halide_file *file)
{
    if (!file)
        return;
    vector_for_each(code, &file->code) {
        free(code->pipeline);
        free(code->loop);
    }
    vector_free(&file->code);
    free(file);
}
