#include "binary/plt.h"

#include "base/table.h"
#include "base/text.h"
#include "binary/instruction.h"
#include "binary/intervals.h"

enum {
    MAX_ALIASES = 16,
    STUB_SIZE = 16,
    SHORT_STUB_SIZE = 8
};

struct plt {
    intervals sections; /* each with the size of its stubs */
    struct table slot_names;
    bool has_read_slots;
};

void plt_destroy(struct plt *plt)
{
    if (!plt)
        return;
    vector_free(&plt->sections);
    table_free(&plt->slot_names);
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
    plt->slot_names = TABLE_OF(const char *);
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
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count),
                        *symbol = binary_function_at(binary, resolver);
    for (int i = 0;
         i < MAX_ALIASES && symbol && symbol + i < symbols + count && symbol[i].address == resolver; i++)
        if (symbol[i].is_ifunc)
            return symbol[i].name;
    return "";
}

static void read_relocations(struct binary *binary, const struct section *section)
{
    struct section table;
    bool has_table = elf_file_find_section_of_type(binary->file, SHT_DYNSYM, &table);
    Elf_Data *relocations = section_data(section), *symbols = has_table ? section_data(&table) : NULL;
    struct strings names = elf_file_strings(binary->file, has_table ? table.header.sh_link : 0);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        const char *name = "";
        GElf_Sym symbol;
        switch (GELF_R_TYPE(relocation.r_info)) {
        case R_X86_64_JUMP_SLOT:
        case R_X86_64_GLOB_DAT:
        case R_AARCH64_JUMP_SLOT:
        case R_AARCH64_GLOB_DAT:
            if (gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
                name = strings_at(names, symbol.st_name);
            break;
        case R_X86_64_IRELATIVE:
        case R_AARCH64_IRELATIVE:
            name = indirect_function_name(binary, (uint64_t)relocation.r_addend);
            break;
        default:
            break;
        }
        if (*name && strnlen(name, MAX_SYMBOL_NAME_BYTES) < MAX_SYMBOL_NAME_BYTES)
            table_set_pointer(&binary->plt->slot_names, relocation.r_offset, (void *)name);
    }
}

const char *plt_slot_name(struct binary *binary, uint64_t slot)
{
    struct plt *plt = plt_of(binary);
    if (!plt->has_read_slots)
        for (struct section section = {0}; elf_file_next_section(binary->file, &section);)
            if (section.header.sh_type == SHT_RELA &&
                (strcmp(section.name, ".rela.plt") == 0 || strcmp(section.name, ".rela.dyn") == 0))
                read_relocations(binary, &section);
    plt->has_read_slots = true;
    return table_find_pointer(&plt->slot_names, slot);
}

bool plt_has_slot_for(struct binary *binary, const char *name)
{
    plt_slot_name(binary, 0); /* which reads them */
    table_for_each(const char *, slot_name, &binary->plt->slot_names)
        if (strcmp(*slot_name, name) == 0)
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
