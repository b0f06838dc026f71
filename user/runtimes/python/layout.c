/*
 * CPython keeps the layout of these structures for the life of a minor version. From 3.13 its runtime state
 * begins with a table of offsets for debuggers, which also covers builds without a GIL.
 */
#include "runtimes/python/layout.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"

enum {
    OLDEST_MINOR = 9,
    FIRST_MINOR_WITH_TABLE = 13,
    NEWEST_MINOR = 15,
    TABLE_WORDS = 128,
    TABLE_VERSION = 1,
    TABLE_FREE_THREADED = 2,
    VERSION_AFTER_FIRST_LINE = 24,
    FINAL_RELEASE = 0xf0,
    RELEASE_CANDIDATE = 0xc0
};

/* clang-format off */
/* `interpreters` counts from the start of _PyRuntime. */
static const struct python_layout fixed_layouts[FIRST_MINOR_WITH_TABLE - OLDEST_MINOR] = {
    {.interpreters = 32, .interp_threads = 8, .gil_holder = 328,
     .thread_next = 8, .thread_interp = 16, .thread_id = 176, .thread_frame = 24,
     .frame_previous = 24, .frame_code = 32, .frame_instruction = 104,
     .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
     .object_length = 16, .string_data = 48},
    {.interpreters = 32, .interp_threads = 8, .gil_holder = 328,
     .thread_next = 8, .thread_interp = 16, .thread_id = 176, .thread_frame = 24,
     .frame_previous = 24, .frame_code = 32, .frame_instruction = 96,
     .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
     .object_length = 16, .string_data = 48},
    {.interpreters = 40, .interp_threads = 16, .gil_holder = 328,
     .thread_next = 8, .thread_interp = 16, .thread_id = 152, .thread_frame = 56, .cframe_frame = 8,
     .frame_previous = 48, .frame_code = 32, .frame_instruction = 56, .frame_entry = 68,
     .code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 72, .code_instructions = 184,
     .object_length = 16, .string_data = 48},
    {.interpreters = 40, .interp_threads = 72, .gil_holder = 1048,
     .thread_next = 8, .thread_interp = 16, .thread_id = 136, .thread_frame = 56,
     .frame_previous = 8, .frame_instruction = 56, .frame_entry = 70,
     .code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68, .code_version = 92,
     .code_instructions = 192,
     .object_length = 16, .string_data = 40},
};

/* The same fields, but each says which word of the table holds its value; or is 0 if none does. */
static const struct python_layout table_places[NEWEST_MINOR - FIRST_MINOR_WITH_TABLE + 1] = {
    {.interpreters = 5, .interp_next = 8, .interp_threads = 9, .gil_holder = 18,
     .thread_next = 21, .thread_interp = 22, .thread_frame = 23, .thread_id = 24,
     .frame_previous = 29, .frame_code = 30, .frame_instruction = 31, .frame_entry = 33,
     .code_file = 35, .code_name = 37, .code_lines = 38, .code_first_line = 39, .code_instructions = 43,
     .object_length = 69, .string_data = 70},
    {.interpreters = 5, .interp_next = 8, .interp_threads = 9, .gil_holder = 19,
     .thread_next = 24, .thread_interp = 25, .thread_frame = 26, .thread_id = 27,
     .frame_previous = 32, .frame_code = 33, .frame_instruction = 34, .frame_entry = 36, .frame_copy = 38,
     .code_file = 40, .code_name = 42, .code_lines = 43, .code_first_line = 44, .code_instructions = 48,
     .code_copies = 49,
     .object_length = 79, .string_data = 80},
    {.interpreters = 5, .interp_next = 8, .interp_threads = 9, .gil_holder = 19,
     .thread_next = 24, .thread_interp = 25, .thread_frame = 26, .thread_id = 30,
     .frame_previous = 40, .frame_code = 41, .frame_instruction = 42, .frame_entry = 44, .frame_copy = 46,
     .code_file = 48, .code_name = 50, .code_lines = 51, .code_first_line = 52, .code_instructions = 56,
     .code_copies = 57,
     .object_length = 91, .string_data = 92},
};
/* clang-format on */

bool python_is_in(struct binary *binary)
{
    /* Python 2 has only the older name. */
    return binary_find_symbol(binary, "PyEval_EvalFrameEx") && binary_find_symbol(binary, "PyCode_Type");
}

/* As PY_VERSION_HEX. Before 3.11 the file does not say, but each version has added functions. */
static uint64_t find_version(struct binary *binary)
{
    const struct symbol *symbol = binary_find_symbol(binary, "Py_Version");
    uint64_t version = 0;
    if (symbol) {
        binary_read(binary, symbol->address, &version, sizeof(version));
        return version;
    }
    if (binary_find_symbol(binary, "PyIter_Send"))
        return 0x030a0000 | FINAL_RELEASE;
    return binary_find_symbol(binary, "PyCMethod_New") ? 0x03090000 | FINAL_RELEASE : 0;
}

static int read_table(struct binary *binary, uint64_t address, uint64_t version, struct python_build *build)
{
    uint64_t words[TABLE_WORDS];
    if (binary_read(binary, address, words, sizeof(words)) != sizeof(words) ||
        memcmp(words, "xdebugpy", sizeof(*words)) != 0 || words[TABLE_VERSION] != version)
        return fail(-ENOEXEC, "has no table of offsets where its version should");
    const struct python_layout *places = &table_places[(version >> 16 & 0xff) - FIRST_MINOR_WITH_TABLE];
    struct python_layout *layout = &build->layout;
    build->is_free_threaded = words[TABLE_FREE_THREADED];
    bool all_fit = true;
#define TAKE_OFFSET(field)                                                                                   \
    all_fit &= !places->field || (layout->field = words[places->field]) == words[places->field];
    /* clang-format off */
    TAKE_OFFSET(interpreters) TAKE_OFFSET(interp_next) TAKE_OFFSET(interp_threads) TAKE_OFFSET(gil_holder)
    TAKE_OFFSET(thread_next) TAKE_OFFSET(thread_interp) TAKE_OFFSET(thread_frame) TAKE_OFFSET(thread_id)
    TAKE_OFFSET(frame_previous) TAKE_OFFSET(frame_code) TAKE_OFFSET(frame_instruction)
    TAKE_OFFSET(frame_entry) TAKE_OFFSET(frame_copy)
    TAKE_OFFSET(code_file) TAKE_OFFSET(code_name) TAKE_OFFSET(code_lines) TAKE_OFFSET(code_first_line)
    TAKE_OFFSET(code_instructions) TAKE_OFFSET(code_copies)
    TAKE_OFFSET(object_length) TAKE_OFFSET(string_data)
    layout->code_version = layout->code_first_line + VERSION_AFTER_FIRST_LINE;
    /* clang-format on */
    return all_fit ? 0 : fail(-ENOEXEC, "has larger structures than its version should");
}

int python_find_build(struct binary *binary, struct python_build *build)
{
    *build = (struct python_build){0};
    uint64_t version = find_version(binary);
    unsigned major = version >> 24 & 0xff, minor = version >> 16 & 0xff;
    const struct symbol *runtime = binary_find_symbol(binary, "_PyRuntime"),
                        *loop = binary_find_symbol(binary, PYTHON_LOOP);
    if (!version)
        return fail(-ENOTSUP, "is older than 3.%d", OLDEST_MINOR);
    if (major != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR)
        return fail(-ENOTSUP, "is version %u.%u, and heapstep knows 3.%d to 3.%d", major, minor, OLDEST_MINOR,
                    NEWEST_MINOR);
    if ((version & 0xff) < RELEASE_CANDIDATE)
        return fail(-ENOTSUP, "is an alpha or a beta of 3.%u, whose structures were not settled", minor);
    if (!runtime || !loop)
        return fail(-ENOTSUP, "does not export its runtime state");
    if (binary_find_symbol(binary, "_Py_ForgetReference") && minor < FIRST_MINOR_WITH_TABLE)
        return fail(-ENOTSUP, "was built with --with-trace-refs, which moves the fields of every object");
    struct python_layout *layout = &build->layout;
    if (minor < FIRST_MINOR_WITH_TABLE)
        *layout = fixed_layouts[minor - OLDEST_MINOR];
    else
        TRY(read_table(binary, runtime->address, version, build));
    layout->interpreters += runtime->address;
    layout->loop = loop->address;
    layout->minor = (uint8_t)minor;
    layout->frame_size = MAX(layout->frame_instruction + 8, layout->frame_entry + 1);
    layout->code_size = MAX(layout->code_lines, layout->code_copies) + 8;
    return 0;
}
