#include "binary/cfi.h"

#include <dwarf.h>

#include "binary/debug_file.h"
#include "binary/instruction.h"

struct cfi {
    struct elf_file *adopted_file; /* if libdw reads another handle's, and not the binary's own */
    struct cfi_table tables[CFI_SOURCE_COUNT];
    bool has_read[CFI_SOURCE_COUNT];
    struct debug_info *debug_info;
    struct table exception_tables; /* their addresses, by the start of the function */
    bool has_read_exception_tables;
};

void cfi_destroy(struct cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->tables[CFI_EH_FRAME].handle);
    debug_info_close(cfi->debug_info);
    for (size_t i = 0; i < CFI_SOURCE_COUNT; i++) {
        vector_free(&cfi->tables[i].functions);
        table_free(&cfi->tables[i].commons);
    }
    table_free(&cfi->exception_tables);
    elf_file_close(cfi->adopted_file);
    free(cfi);
}

void cfi_adopt(struct binary *binary, struct binary *other)
{
    if (binary->cfi || !other->cfi)
        return;
    binary->cfi = TAKE(other->cfi);
    binary->cfi->adopted_file = TAKE(other->file);
}

static const struct elf_file *file_of(const struct binary *binary)
{
    return binary->cfi->adopted_file ?: binary->file;
}

/* 0 for the variable-length forms, which no linker uses for addresses. */
static size_t encoded_size(uint8_t encoding)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    return sizes[encoding & 7];
}

static uint64_t read_encoded(const uint8_t *bytes, uint8_t encoding)
{
    uint64_t value = 0, sign = UINT64_C(1) << (8 * encoded_size(encoding) - 1);
    memcpy(&value, bytes, encoded_size(encoding));
    return encoding & DW_EH_PE_signed ? (value ^ sign) - sign : value;
}

/* libdw lists the entries, but leaves it to us to find their addresses (R) and exception tables (L). */
static uint8_t encoding_of(const Dwarf_CIE *common, char wanted)
{
    uint8_t if_absent = wanted == 'R' ? DW_EH_PE_absptr : DW_EH_PE_omit;
    if (common->augmentation[0] != 'z')
        return common->augmentation[0] ? DW_EH_PE_omit : if_absent;
    size_t offset = 0;
    for (const char *letter = common->augmentation + 1; *letter; letter++) {
        if (!strchr("RLP", *letter))
            continue;
        if (offset >= common->augmentation_data_size)
            return DW_EH_PE_omit;
        uint8_t encoding = common->augmentation_data[offset++];
        if (*letter == wanted)
            return encoding;
        offset += *letter == 'P' ? encoded_size(encoding) : 0;
    }
    return if_absent;
}

struct common {
    size_t size;
    uint8_t encoding, table_encoding;
    bool has_augmentation;
};

/* One function's entry. `address` is where its fields begin. */
struct entry {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
    const struct common *common;
    uint64_t offset;
};

/* 0 if the entry has none there. */
static uint64_t read_pointer(const struct entry *entry, size_t offset, uint8_t encoding)
{
    size_t size = encoded_size(encoding);
    if (!size || (encoding & 0xf0 & ~DW_EH_PE_pcrel) || offset + size > entry->size)
        return 0;
    uint64_t value = read_encoded(entry->bytes + offset, encoding);
    return value && encoding & DW_EH_PE_pcrel ? value + entry->address + offset : value;
}

static void add_function(const struct binary *binary, const struct entry *entry, void *functions)
{
    uint8_t encoding = entry->common->encoding;
    uint64_t start = read_pointer(entry, 0, encoding);
    /* The entries of discarded functions stay behind, at address 0. */
    if (start && binary_segment_at(binary, start, PF_X))
        intervals_add(functions, start, start + read_pointer(entry, encoded_size(encoding), encoding & 0x0f),
                      entry->offset);
}

static void add_exception_table(const struct binary *binary, const struct entry *entry, void *tables)
{
    (void)binary;
    /* The pointer follows the function's start, its size, and one byte that gives the pointer's own length.
     */
    uint8_t encoding = entry->common->encoding;
    uint64_t table = read_pointer(entry, 2 * encoded_size(encoding) + 1, entry->common->table_encoding);
    if (table)
        *(uint64_t *)table_insert(tables, read_pointer(entry, 0, encoding), NULL) = table;
}

/* A terminator may even come first, where no entry can absorb it. */
static Dwarf_Off first_entry(const Elf_Data *data)
{
    const uint32_t zero = 0;
    Dwarf_Off offset = 0;
    while (offset + sizeof(zero) < data->d_size &&
           memcmp((char *)data->d_buf + offset, &zero, sizeof(zero)) == 0)
        offset += sizeof(zero);
    return offset;
}

static void visit_entries(const struct binary *binary, const struct section *section, struct cfi_table *table,
                          void (*visit)(const struct binary *, const struct entry *, void *), void *context)
{
    Elf_Data *data = table->data;
    bool is_eh_frame = table == &binary->cfi->tables[CFI_EH_FRAME];
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = first_entry(data), next, count = 0; count < MAX_SYMBOLS; offset = next) {
        next = offset;
        int result = dwarf_next_cfi(binary->file->header.e_ident, data, is_eh_frame, offset, &next, &entry);
        if (result > 0 || next <= offset || next == (Dwarf_Off)-1)
            break;
        if (result < 0)
            continue;
        if (dwarf_cfi_cie_p(&entry)) {
            *(struct common *)table_insert(&table->commons, offset, NULL) =
                (struct common){next - offset, encoding_of(&entry.cie, 'R'), encoding_of(&entry.cie, 'L'),
                                entry.cie.augmentation[0] == 'z'};
            continue;
        }
        const struct common *common = table_find(&table->commons, entry.fde.CIE_pointer);
        uint64_t address = section->header.sh_addr + (uint64_t)(entry.fde.start - (uint8_t *)data->d_buf);
        if (!common || entry.fde.end < entry.fde.start)
            continue;
        visit(binary,
              &(struct entry){entry.fde.start, (size_t)(entry.fde.end - entry.fde.start), address, common,
                              offset},
              context);
        count++;
    }
}

static void list_functions(const struct binary *binary, const struct section *section, Elf_Data *data,
                           struct cfi_table *table)
{
    table->data = data;
    table->commons = TABLE_OF(struct common);
    visit_entries(binary, section, table, add_function, &table->functions);
    intervals_sort(&table->functions);
}

/*
 * An entry of length 0 ends the section, yet tools that join sections, such as BOLT, leave some in the
 * middle. The C++ runtime finds what follows through .eh_frame_hdr, but libdw stops there. So in our copy of
 * the section the entry before is made longer by those zeros, which as instructions do nothing.
 */
static void absorb_terminators(Elf_Data *data)
{
    uint8_t *bytes = data->d_buf, *previous = NULL;
    uint32_t length, previous_length = 0;
    for (size_t offset = 0; offset + sizeof(length) < data->d_size; offset += sizeof(length) + length) {
        memcpy(&length, bytes + offset, sizeof(length));
        if (length) {
            previous = bytes + offset;
            previous_length = length;
        } else if (previous) {
            previous_length += sizeof(length);
            memcpy(previous, &previous_length, sizeof(length));
        }
    }
}

static void read_eh_frame(struct binary *binary, struct cfi_table *table)
{
    struct section section;
    if (elf_file_find_section(binary->file, ".eh_frame_hdr", &section) && !section_data(&section))
        return;
    Elf_Data *data =
        elf_file_find_section(binary->file, ".eh_frame", &section) ? section_data(&section) : NULL;
    if (data)
        absorb_terminators(data);
    table->handle = data ? dwarf_getcfi_elf(binary->file->elf) : NULL;
    if (table->handle)
        list_functions(binary, &section, data, table);
}

static void read_debug_frame(struct binary *binary, struct cfi_table *table)
{
    /* Go's does not tell where the frame pointer is, nor when a function switches stacks. */
    struct debug_info *info = binary->cfi->debug_info = binary->is_go ? NULL : debug_info_open_frames(binary);
    struct section section;
    if (!info || !elf_file_find_section(info->file, ".debug_frame", &section))
        return;
    Elf_Data *data = section_data(&section);
    table->handle = data ? dwarf_getcfi(info->dwarf) : NULL;
    if (table->handle)
        list_functions(binary, &section, data, table);
}

const struct cfi_table *cfi_table(struct binary *binary, enum cfi_source source)
{
    if (!binary->cfi)
        binary->cfi = NEW(struct cfi);
    struct cfi_table *table = &binary->cfi->tables[source];
    if (!binary->cfi->has_read[source])
        (source == CFI_EH_FRAME ? read_eh_frame : read_debug_frame)(binary, table);
    binary->cfi->has_read[source] = true;
    return table;
}

struct cfi_program cfi_program_of(struct binary *binary, enum cfi_source source,
                                  const struct interval *function)
{
    const struct cfi_table *table = cfi_table(binary, source);
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;
    /* It has been read in the same way before, so this cannot fail. */
    dwarf_next_cfi(binary->file->header.e_ident, table->data, source == CFI_EH_FRAME, function->value, &next,
                   &entry);
    const struct common *common = table_find(&table->commons, entry.fde.CIE_pointer);
    size_t size = (size_t)(entry.fde.end - entry.fde.start), skipped = 2 * encoded_size(common->encoding);
    /* The pointer to the exception table comes next, after a byte that gives its length. */
    if (common->has_augmentation && skipped < size && entry.fde.start[skipped] <= sizeof(uint64_t))
        skipped += 1 + entry.fde.start[skipped];
    skipped = MIN(skipped, size);
    /* The size goes in again, as hash_bytes() can confuse it with the first byte where zeros follow. */
    uint64_t context = hash_mix(entry.fde.CIE_pointer * CFI_SOURCE_COUNT + source) + size - skipped;
    return (struct cfi_program){size + common->size,
                                hash_bytes(entry.fde.start + skipped, size - skipped) ^ hash_mix(context)};
}

static const struct interval *find_function(struct binary *binary, uint64_t address, enum cfi_source *source)
{
    for (*source = 0; *source < CFI_SOURCE_COUNT; ++*source) {
        const struct interval *function = intervals_find(&cfi_table(binary, *source)->functions, address);
        if (function)
            return function;
    }
    return NULL;
}

const struct interval *cfi_function_at(struct binary *binary, uint64_t address)
{
    enum cfi_source source;
    return find_function(binary, address, &source);
}

size_t cfi_size_at(struct binary *binary, uint64_t address)
{
    enum cfi_source source;
    const struct interval *function = find_function(binary, address, &source);
    return function ? cfi_program_of(binary, source, function).size : 0;
}

uint64_t cfi_exception_table(struct binary *binary, uint64_t function_start)
{
    struct section section;
    bool has_entries = cfi_table(binary, CFI_EH_FRAME)->handle;
    struct cfi *cfi = binary->cfi;
    if (!cfi->has_read_exception_tables) {
        cfi->has_read_exception_tables = true;
        cfi->exception_tables = TABLE_OF(uint64_t);
        if (has_entries && elf_file_find_section(file_of(binary), ".eh_frame", &section))
            visit_entries(binary, &section, &cfi->tables[CFI_EH_FRAME], add_exception_table,
                          &cfi->exception_tables);
    }
    const uint64_t *table = table_find(&cfi->exception_tables, function_start);
    return table ? *table : 0;
}

Dwarf_Frame *cfi_frame_at(struct binary *binary, uint64_t address)
{
    enum cfi_source source;
    Dwarf_Frame *frame;
    const struct interval *function = find_function(binary, address, &source);
    if (!function || cfi_program_of(binary, source, function).size > MAX_CFI_ENTRY_BYTES)
        return NULL;
    return dwarf_cfi_addrframe(cfi_table(binary, source)->handle, address, &frame) == 0 ? frame : NULL;
}

bool cfi_frame_base(Dwarf_Frame *frame, unsigned *number, int64_t *offset)
{
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || count != 1 || operations->atom != DW_OP_bregx ||
        operations->number >= NO_REGISTER)
        return false;
    *number = (unsigned)operations->number;
    *offset = (int64_t)operations->number2;
    return true;
}

bool cfi_is_inside_frame(struct binary *binary, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = cfi_frame_at(binary, address);
    const struct architecture *architecture = binary->architecture;
    unsigned number;
    int64_t offset, offset_at_entry = architecture->link == NO_REGISTER ? sizeof(uint64_t) : 0;
    return frame && !(cfi_frame_base(frame, &number, &offset) && number == architecture->sp &&
                      offset == offset_at_entry);
}

void cfi_release_cache(struct binary *binary)
{
    struct cfi_table *table = binary->cfi ? &binary->cfi->tables[CFI_EH_FRAME] : NULL;
    if (!table || !table->handle)
        return;
    dwarf_cfi_end(table->handle);
    table->handle = dwarf_getcfi_elf(file_of(binary)->elf);
}
