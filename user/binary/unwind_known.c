#include "binary/unwind_known.h"

#include "binary/cfi.h"
#include "binary/go_table.h"
#include "binary/instruction.h"
#include "binary/plt.h"
#include "binary/unwind_go.h"

enum {
    MAX_KNOWN_RANGES = 64,
    START_CODE_BYTES = 256,
    PLT_ENTRY_BYTES = 16
};

struct unwind_known {
    VECTOR(struct known_range) ranges;
};

static const struct unwind_rule outermost = {.kind = UNWIND_OUTERMOST};

void unwind_known_destroy(struct unwind_known *known)
{
    if (known)
        vector_free(&known->ranges);
    free(known);
}

static void add_range(struct binary *binary, struct known_range range)
{
    if (range.start < range.end && binary->unwind_known->ranges.count < MAX_KNOWN_RANGES)
        vector_push(&binary->unwind_known->ranges, range);
}

static void fill_in(struct binary *binary, uint64_t start, uint64_t end, struct unwind_rule rule)
{
    add_range(binary, (struct known_range){start, end, rule, false});
}

static struct unwind_rule from_sp(int32_t offset)
{
    return (struct unwind_rule){.kind = UNWIND_FROM_SP, .cfa_offset = offset};
}

/*
 * The loader's _start, and musl's. A library's entry address may be that of an ordinary function, but
 * start-up code is straight, makes a call, and never returns.
 */
static void add_process_entry(struct binary *binary)
{
    uint64_t start = binary->file->header.e_entry, end = start;
    if (!start || cfi_function_at(binary, start))
        return;
    AUTO_CODE struct code code = code_read(binary, start, start + START_CODE_BYTES);
    struct instruction instruction;
    bool has_call = false;
    while (code_decode(&code, end, &instruction) && !cfi_function_at(binary, end)) {
        if (instruction.flow == FLOW_RETURN || (has_call && instruction.is_padding))
            break;
        has_call |= instruction.flow == FLOW_CALL;
        end = instruction_end(&instruction);
        if ((instruction.flow != FLOW_NEXT && instruction.flow != FLOW_CALL) || instruction.target == end)
            break;
    }
    if (has_call)
        fill_in(binary, start, end, outermost);
}

/*
 * A fiber returns to the first byte of glibc's __start_context, so the byte before it is looked up. It has
 * no name in a stripped library, but is the only function whose address makecontext takes.
 */
static void add_fiber_entry(struct binary *binary)
{
    const struct symbol *maker = binary_find_symbol(binary, "makecontext");
    if (!maker)
        return;
    AUTO_CODE struct code code = code_read(binary, maker->address, maker->address + maker->size);
    struct instruction instruction;
    for (uint64_t next = code.start; code_decode(&code, next, &instruction);
         next = instruction_end(&instruction)) {
        uint64_t taken = instruction.reference;
        if (instruction.reads_reference) /* from the global offset table */
            binary_read(binary, instruction.reference, &taken, sizeof(taken));
        const struct interval *entry = cfi_function_at(binary, taken);
        if (entry && entry->start != maker->address)
            add_range(binary, (struct known_range){taken - 1, entry->end, outermost, true});
    }
}

/* musl's, and the one in arm64's vDSO. As above, a handler returns to their first byte. */
static void add_signal_trampolines(struct binary *binary)
{
    static const struct {
        const char *name;
        unsigned size;
    } trampolines[] = {{"__restore_rt", 9}, {"__kernel_rt_sigreturn", 8}};
    for (size_t i = 0; i < ARRAY_SIZE(trampolines); i++) {
        const struct symbol *symbol = binary_find_symbol(binary, trampolines[i].name);
        if (symbol)
            fill_in(binary, symbol->address - 1, symbol->address + trampolines[i].size,
                    (struct unwind_rule){.kind = UNWIND_SIGNAL});
    }
}

/* A lazy stub pushes its number, then jumps to a header that pushes one more word. */
static void add_x86_plt(struct binary *binary, uint64_t start, uint64_t end)
{
    AUTO_CODE struct code code = code_read(binary, start, MIN(end, start + 2 * (uint64_t)PLT_ENTRY_BYTES));
    struct instruction push;
    if (!code_decode(&code, start, &push) || !push.writes_memory) {
        fill_in(binary, start, end, from_sp(8));
        return;
    }
    uint64_t stubs = start + PLT_ENTRY_BYTES;
    fill_in(binary, start, instruction_end(&push), from_sp(16));
    fill_in(binary, instruction_end(&push), stubs, from_sp(24));
    for (uint64_t next = stubs; stubs % PLT_ENTRY_BYTES == 0 && code_decode(&code, next, &push);
         next = instruction_end(&push))
        if (push.writes_memory)
            fill_in(binary, stubs, end,
                    (struct unwind_rule){.kind = UNWIND_PLT,
                                         .cfa_offset = (int32_t)(instruction_end(&push) - stubs)});
}

/* lld describes no PLT, and no linker does on arm64. */
static void add_plts(struct binary *binary)
{
    for (struct section section = {0}; elf_file_next_section(binary->file, &section);) {
        uint64_t start = section.header.sh_addr, end = start + section.header.sh_size;
        if (!section_is_plt(&section))
            continue;
        if (binary->architecture == &architecture_x86)
            add_x86_plt(binary, start, end);
        else /* past the header, which has a frame */
            fill_in(binary, start + 2 * (uint64_t)PLT_ENTRY_BYTES, end, from_sp(0));
    }
}

/* On arm64, and before Go 1.18, frame pointers must do. */
static void add_go(struct binary *binary)
{
    struct go_function function;
    for (size_t i = 0; i < go_function_count(binary); i++)
        if (go_function_by_index(binary, i, &function) && function.is_outermost)
            fill_in(binary, function.start, function.end, outermost);
    static const char *const entries[] = {"runtime.goexit.abi0", "runtime.mstart.abi0",
                                          "runtime.rt0_go.abi0"};
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
        const struct symbol *symbol = binary_find_symbol(binary, entries[i]);
        if (symbol)
            fill_in(binary, symbol->address, symbol->address + symbol->size, outermost);
    }
    struct unwind_rule chain = {
        .kind = UNWIND_FROM_FP, .cfa_offset = 16, .saved_offset = -16, .flags = UNWIND_FP_SAVED};
    if (binary->architecture->link != NO_REGISTER)
        chain.flags |= UNWIND_LINK_SAVED;
    struct section text;
    if (elf_file_find_section(binary->file, ".text", &text))
        fill_in(binary, text.header.sh_addr, text.header.sh_addr + text.header.sh_size, chain);
}

const struct known_range *unwind_known_ranges(struct binary *binary, size_t *count)
{
    if (!binary->unwind_known) {
        binary->unwind_known = NEW(struct unwind_known);
        add_fiber_entry(binary);
        add_process_entry(binary);
        add_signal_trampolines(binary);
        add_plts(binary);
        if (binary->is_go && !unwind_go_applies(binary))
            add_go(binary);
    }
    *count = binary->unwind_known->ranges.count;
    return binary->unwind_known->ranges.items;
}
