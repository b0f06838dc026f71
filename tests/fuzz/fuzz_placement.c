/* An ELF file's symbols and USDTs, and the probes and hooks placed in each of its functions. */
#include "binary/instruction.h"
#include "binary/landing.h"
#include "binary/placement.h"
#include "binary/usdt.h"
#include "fuzz.h"

enum {
    MAX_FUNCTIONS = 64,
    LONGEST_INSTRUCTION = 15
};

static struct instruction probeable_instruction(struct binary *binary, uint64_t address)
{
    AUTO_CODE struct code code = code_read(binary, address, address + LONGEST_INSTRUCTION);
    struct instruction instruction;
    uint64_t file_offset;
    FUZZ_CHECK(code_decode(&code, address, &instruction) && instruction.is_probeable);
    FUZZ_CHECK(binary_file_offset(binary, address, &file_offset));
    return instruction;
}

static void check_hook_sites(struct binary *binary, const struct symbol *function)
{
    struct hookable_function hookable = {hook_sites_find(binary, function, 3, 0),
                                         .has_plain_arguments = true};
    vector_for_each(site, &hookable.sites.list) {
        FUZZ_CHECK(site->opcode < site->end && site->end + HOOK_JUMP_SIZE <= HOOK_PROLOGUE_BYTES);
        FUZZ_CHECK(site->branch_end <= site->instruction);
    }
    if (hookable.sites.list.count)
        landing_generate(&(struct landing_request){&hookable,
                                                   vector_last(&hookable.sites.list),
                                                   function->address,
                                                   function->address + (1 << 20),
                                                   {.frame_size = PAD_LEAST_FRAME},
                                                   &(struct landing_links){0}});
    vector_free(&hookable.sites.list);
}

static void check_function(struct binary *binary, const struct symbol *function)
{
    check_hook_sites(binary, function);
    struct entry_placement entry;
    if (placement_find_entry(binary, function, 3, &entry) == 0) {
        FUZZ_CHECK(entry.address >= function->address);
        FUZZ_CHECK(probeable_instruction(binary, entry.address).is_emulated == entry.is_emulated);
        FUZZ_CHECK(entry.arguments[0].source && entry.arguments[1].source);
    }
    exit_placements exits = {0};
    if (placement_find_exits(binary, function, &exits) < 0)
        FUZZ_CHECK(exits.count == 0);
    vector_for_each(way_out, &exits)
        FUZZ_CHECK(probeable_instruction(binary, way_out->address).flow == FLOW_RETURN ||
                   way_out->is_tail_jump);
    vector_free(&exits);
    uint64_t target;
    if (placement_is_thunk(binary, function, &target))
        FUZZ_CHECK(target != function->address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    GUARD(binary_close) struct binary *binary = binary_open_memory(data, size, "input");
    if (!binary)
        return 0;
    size_t count, functions = 0;
    const struct symbol *symbols = binary_symbols(binary, &count);
    for (size_t i = 0; i < count && functions < MAX_FUNCTIONS; i++) {
        FUZZ_CHECK(i == 0 || symbols[i - 1].address <= symbols[i].address);
        FUZZ_CHECK(binary_find_symbol(binary, symbols[i].name));
        free(demangle(symbols[i].name));
        functions += symbols[i].is_function;
        if (symbols[i].is_function)
            check_function(binary, &symbols[i]);
    }
    struct pad pads[2];
    FUZZ_CHECK(spare_code_find_pads(binary, pads, ARRAY_SIZE(pads)) <= ARRAY_SIZE(pads));
    const struct usdt *usdts = binary_usdts(binary, &count);
    for (size_t i = 0; i < count; i++) {
        FUZZ_CHECK(probeable_instruction(binary, usdts[i].address).is_padding);
        FUZZ_CHECK(usdts[i].argument_count <= USDT_MAX_ARGUMENTS);
    }
    return 0;
}
