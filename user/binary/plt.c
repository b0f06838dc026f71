#include "binary/plt.h"

#include "base/radix_sort.h"
#include "base/text.h"
#include "binary/instruction.h"
#include "binary/intervals.h"

enum {
    MAX_ALIASES = 16,
    STUB_SIZE = 16,
    SHORT_STUB_SIZE = 8,
    RELOCATIONS_PER_READ = 4096
};

/* A word of the global offset table. */
struct slot {
    uint64_t address;
    uint64_t symbol; /* its number in .dynsym, or the address of an indirect function's resolver */
    char *name;      /* read on first use */
    bool is_indirect;
};

struct plt {
    intervals sections;        /* each with the size of its stubs */
    VECTOR(struct slot) slots; /* by address */
    bool has_read_slots;
};

void plt_destroy(struct plt *plt)
{
    if (!plt)
        return;
    vector_free(&plt->sections);
    vector_for_each(slot, &plt->slots)
        free(slot->name);
    vector_free(&plt->slots);
    free(plt);
}

bool section_is_plt(const struct section *section)
{
    return (section->header.sh_flags & SHF_EXECINSTR) &&
           (text_starts_with(section->name, ".plt") || strcmp(section->name, ".iplt") == 0);
}

static struct plt *plt_of(struct binary *binary)
{
    if (binary->plt)
        return binary->plt;
    struct plt *plt = binary->plt = NEW(struct plt);
    for (struct section section = {0}; elf_file_next_section(binary->file, &section);) {
        const GElf_Shdr *header = &section.header;
        /* Static executables have short stubs, and do not say so. */
        bool is_short = header->sh_entsize == SHORT_STUB_SIZE || header->sh_addralign == SHORT_STUB_SIZE;
        if (section_is_plt(&section))
            intervals_add(&plt->sections, header->sh_addr, header->sh_addr + header->sh_size,
                          is_short && binary->architecture == &architecture_x86 ? SHORT_STUB_SIZE
                                                                                : STUB_SIZE);
    }
    intervals_sort(&plt->sections);
    return plt;
}

bool plt_contains(struct binary *binary, uint64_t address)
{
    return intervals_find(&plt_of(binary)->sections, address);
}

/* An indirect function has a relocation with no name, only the address of its resolver. */
static const char *indirect_function_name(struct binary *binary, uint64_t resolver)
{
    const struct symbol *symbol = binary_function_at(binary, resolver);
    for (int i = 0; i < MAX_ALIASES && symbol && symbol->address == resolver; i++) {
        if (symbol->is_ifunc)
            return symbol->name;
        symbol = binary_next_alias(binary, symbol);
    }
    return "";
}

static char *read_symbol_name(const struct elf_file *file, uint64_t number)
{
    struct section table;
    GElf_Shdr strings;
    Elf64_Sym symbol;
    if (!elf_file_find_section_of_type(file, SHT_DYNSYM, &table) ||
        !elf_file_find_strings(file, &table, &strings) || number >= table.header.sh_size / sizeof(symbol) ||
        elf_file_read(file, table.header.sh_offset + number * sizeof(symbol), &symbol, sizeof(symbol)) !=
            sizeof(symbol))
        return xstrdup("");
    return elf_file_read_string(file, &strings, symbol.st_name);
}

static const char *name_of(struct binary *binary, struct slot *slot)
{
    if (!slot->name)
        slot->name = slot->is_indirect ? xstrdup(indirect_function_name(binary, slot->symbol))
                                       : read_symbol_name(binary->file, slot->symbol);
    return slot->name;
}

static void add_slot(struct plt *plt, const Elf64_Rela *relocation)
{
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case R_X86_64_JUMP_SLOT:
    case R_X86_64_GLOB_DAT:
    case R_AARCH64_JUMP_SLOT:
    case R_AARCH64_GLOB_DAT:
        vector_push(&plt->slots, (struct slot){relocation->r_offset, ELF64_R_SYM(relocation->r_info)});
        break;
    case R_X86_64_IRELATIVE:
    case R_AARCH64_IRELATIVE:
        vector_push(&plt->slots,
                    (struct slot){relocation->r_offset, (uint64_t)relocation->r_addend, .is_indirect = true});
        break;
    default:
        break;
    }
}

/* In parts, as a large library has tens of megabytes of relocations, and few are of slots. */
static void read_relocations(struct binary *binary, const GElf_Shdr *section)
{
    AUTO_FREE Elf64_Rela *batch = xreallocarray(NULL, RELOCATIONS_PER_READ, sizeof(*batch));
    for (uint64_t done = 0; done < section->sh_size;) {
        size_t count = elf_file_read(binary->file, section->sh_offset + done, batch,
                                     MIN(section->sh_size - done, RELOCATIONS_PER_READ * sizeof(*batch))) /
                       sizeof(*batch);
        if (!count)
            return;
        for (size_t i = 0; i < count; i++)
            add_slot(binary->plt, &batch[i]);
        done += count * sizeof(*batch);
    }
}

static struct plt *plt_with_slots(struct binary *binary)
{
    struct plt *plt = plt_of(binary);
    if (plt->has_read_slots)
        return plt;
    plt->has_read_slots = true;
    for (struct section section = {0}; elf_file_next_section(binary->file, &section);)
        if (section.header.sh_type == SHT_RELA && section.header.sh_size <= MAX_SECTION_BYTES &&
            (strcmp(section.name, ".rela.plt") == 0 || strcmp(section.name, ".rela.dyn") == 0))
            read_relocations(binary, &section.header);
    radix_sort(plt->slots.items, plt->slots.count, sizeof(struct slot), 0);
    return plt;
}

static int compare_to_slot(const void *address, const void *slot)
{
    return COMPARE(*(const uint64_t *)address, ((const struct slot *)slot)->address);
}

const char *plt_slot_name(struct binary *binary, uint64_t slot)
{
    struct plt *plt = plt_with_slots(binary);
    struct slot *found =
        plt->slots.count ? bsearch(&slot, plt->slots.items, plt->slots.count, sizeof(*found), compare_to_slot)
                         : NULL;
    return found && *name_of(binary, found) ? found->name : NULL;
}

bool plt_has_slot_for(struct binary *binary, const char *name)
{
    struct plt *plt = plt_with_slots(binary);
    vector_for_each(slot, &plt->slots)
        if (strcmp(name_of(binary, slot), name) == 0)
            return true;
    return false;
}

const char *plt_stub_name(struct binary *binary, uint64_t address)
{
    const struct interval *section = intervals_find(&plt_of(binary)->sections, address);
    if (!section)
        return NULL;
    /* arm64's stubs vary in size, but end in their jump; x86's have theirs at the start. */
    uint64_t start = address - (address - section->start) % section->value, end = start + section->value;
    uint64_t next = start;
    if (binary->architecture == &architecture_arm64) {
        next = address & ~UINT64_C(3);
        start = next - MIN(next - section->start, STUB_SIZE);
        end = next + STUB_SIZE + SHORT_STUB_SIZE;
    }
    AUTO_CODE struct code code = code_read(binary, start, MIN(end, section->end));
    struct instruction instruction;
    for (; code_decode(&code, next, &instruction); next = instruction_end(&instruction))
        if (instruction.flow == FLOW_INDIRECT_JUMP)
            return instruction.reads_reference ? plt_slot_name(binary, instruction.reference) : NULL;
    return NULL;
}
