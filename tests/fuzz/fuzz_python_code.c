/* What BPF copies of a Python code object. Its first two bytes choose the version and the instruction. */
#include "fuzz.h"
#include "runtimes/python/code_objects.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct python_layout layout = {.minor = 9 + data[0] % 7, .code_copies = data[0] & 8, .string_data = 24};
    struct python_bytes bytes = {data + 2, size - 2};
    FUZZ_CHECK(python_line_of(layout.minor, bytes, 1, data[1]) <= INT32_MAX);
    AUTO_FREE char *text = python_text_of(&layout, bytes);
    FUZZ_CHECK(!text || strlen(text) <= 2 * size + strlen("..."));
    return 0;
}
