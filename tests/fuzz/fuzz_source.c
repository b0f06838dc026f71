/* An ELF file's DWARF: the names, lines and inlined calls of addresses in each function. */
#include "binary/source.h"
#include "fuzz.h"

enum {
    MAX_SYMBOLS_TRIED = 32,
    ADDRESSES_EACH = 8
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsetenv("DEBUGINFOD_URLS");
    GUARD(binary_close) struct binary *binary = binary_open_memory(data, size, "input");
    if (!binary)
        return 0;
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    AUTO(source_frames_free) source_frames frames = {0};
    for (size_t i = 0; i < MIN(count, MAX_SYMBOLS_TRIED); i++)
        for (size_t part = 0; part < ADDRESSES_EACH; part++)
            source_lookup(binary, symbols[i].address + symbols[i].size / ADDRESSES_EACH * part, &frames);
    vector_for_each(frame, &frames)
        FUZZ_CHECK(frame->function && (frame->file || !frame->line));
    return 0;
}
