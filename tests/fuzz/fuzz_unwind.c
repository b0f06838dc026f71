/* An ELF file's unwind rules: converted for BPF, and run over a stack made of the same bytes. */
#include "binary/frame_pointer.h"
#include "binary/unwind_copy.h"
#include "binary/unwind_rules.h"
#include "fuzz.h"

enum {
    MAX_STARTS = 128,
    MAX_DEPTH = 16,
    STACK_START = 0x10000
};

static struct binary *find_binary(void *context, __attribute__((unused)) uint64_t address, uint64_t *bias)
{
    *bias = 0;
    return context;
}

static void unwind_from(struct binary *binary, uint64_t address, const uint8_t *stack, size_t size)
{
    struct stack_copy copy = {.known_registers = UINT64_MAX,
                              .start = STACK_START,
                              .bytes = stack,
                              .size = size,
                              .find_binary = find_binary,
                              .context = binary};
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        copy.registers[i] = STACK_START + 8 * i;
    copy.registers[REGISTER_IP] = address;
    uint64_t addresses[MAX_DEPTH];
    bool is_whole;
    size_t depth = unwind_copy(&copy, addresses, MAX_DEPTH, &is_whole);
    FUZZ_CHECK(depth <= MAX_DEPTH && (!address || addresses[0] == address));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    GUARD(binary_close) struct binary *binary = binary_open_memory(data, size, "input");
    unwind_rows rows = {0};
    if (!binary || unwind_rules_convert(binary, &rows) < 0)
        return 0;
    for (size_t i = 0; i < rows.count; i++) {
        const struct unwind_row *row = &rows.items[i];
        FUZZ_CHECK(row->rule.kind <= UNWIND_GO_SYSTEM_STACK && row->rule.cfa_offset >= 0);
        FUZZ_CHECK(i == 0 || row[-1].address < row->address);
        FUZZ_CHECK(i == 0 || memcmp(&row[-1].rule, &row->rule, sizeof(row->rule)) != 0);
        if (i < MAX_STARTS)
            unwind_from(binary, row->address, data, size);
        if (i < MAX_STARTS && i % 8 == 0)
            frame_state_in_file(binary, row->address);
    }
    unwind_rows part = {0};
    uint64_t middle = rows.count ? rows.items[rows.count / 2].address + 1 : 0;
    unwind_rules_convert_part(binary, middle, middle + (1 << ROW_BLOCK_BITS), &part);
    FUZZ_CHECK(part.items[0].address == middle);
    vector_free(&part);
    FUZZ_CHECK(rows.count == 0 || vector_last(&rows)->rule.kind == UNWIND_NONE);
    vector_free(&rows);
    return 0;
}
