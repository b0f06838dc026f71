/* An ELF file's DWARF: the names, lines and inlined calls of addresses in each function, and the search for
 * steps. */
#include "binary/dwarf_functions.h"
#include "binary/source.h"
#include "fuzz.h"

enum {
    MAX_SYMBOLS_TRIED = 32,
    ADDRESSES_EACH = 8
};

/* Nearly every name has this letter. */
static void search_for_functions(struct binary *binary)
{
    struct search_word word = {(char[]){"e"}};
    const struct dwarf_query query = {{&word, 1}, TABLE_OF(char)};
    AUTO(dwarf_functions_free) dwarf_functions found = {0};
    if (dwarf_functions_find(binary, &query, &found) == 0)
        vector_for_each(function, &found)
            FUZZ_CHECK(function->name && function->linked_name && function->own_name);
}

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
    search_for_functions(binary);
    return 0;
}
