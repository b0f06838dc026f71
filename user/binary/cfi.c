#include "binary/cfi.h"

#include <dwarf.h>

#include "base/table.h"
#include "binary/debug_file.h"
#include "binary/instruction.h"

struct cfi {
    struct cfi_table tables[CFI_SOURCE_COUNT];
    bool has_read[CFI_SOURCE_COUNT];
    struct debug_info *debug_info;
};

void cfi_destroy(struct cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->tables[CFI_EH_FRAME].handle);
    debug_info_close(cfi->debug_info);
    for (size_t i = 0; i < CFI_SOURCE_COUNT; i++)
        vector_free(&cfi->tables[i].functions);
    free(cfi);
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

/* libdw lists the entries, but leaves it to us to find their addresses. */
static uint8_t address_encoding(const Dwarf_CIE *common)
{
    if (common->augmentation[0] != 'z')
        return common->augmentation[0] ? DW_EH_PE_omit : DW_EH_PE_absptr;
    size_t offset = 0;
    for (const char *letter = common->augmentation + 1; *letter; letter++) {
        if (!strchr("RLP", *letter))
            continue;
        if (offset >= common->augmentation_data_size)
            return DW_EH_PE_omit;
        uint8_t encoding = common->augmentation_data[offset++];
        if (*letter == 'R')
            return encoding;
        offset += *letter == 'P' ? encoded_size(encoding) : 0;
    }
    return DW_EH_PE_absptr;
}

static void add_function(const struct binary *binary, intervals *functions, const Dwarf_FDE *entry,
                         uint8_t encoding, uint64_t entry_address, size_t common_size)
{
    size_t size = encoded_size(encoding), entry_size = (size_t)(entry->end - entry->start);
    if (!size || (encoding & 0xf0 & ~DW_EH_PE_pcrel) || entry->end < entry->start || entry_size < 2 * size)
        return;
    uint64_t start = read_encoded(entry->start, encoding) + (encoding & DW_EH_PE_pcrel ? entry_address : 0);
    /* The entries of discarded functions stay behind, at address 0. */
    if (start && binary_segment_at(binary, start, PF_X))
        intervals_add(functions, start, start + read_encoded(entry->start + size, encoding),
                      entry_size + common_size);
}

static void list_functions(const struct binary *binary, const struct section *section, Elf_Data *data,
                           bool is_eh_frame, intervals *functions)
{
    struct common {
        size_t size;
        uint8_t encoding;
    };
    struct table commons = TABLE_OF(struct common);
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next; functions->count < MAX_SYMBOLS; offset = next) {
        next = offset;
        int result = dwarf_next_cfi(binary->file->header.e_ident, data, is_eh_frame, offset, &next, &entry);
        if (result > 0 || next <= offset || next == (Dwarf_Off)-1)
            break;
        if (result < 0)
            continue;
        if (dwarf_cfi_cie_p(&entry)) {
            *(struct common *)table_insert(&commons, offset, NULL) =
                (struct common){next - offset, address_encoding(&entry.cie)};
            continue;
        }
        const struct common *common = table_find(&commons, entry.fde.CIE_pointer);
        uint64_t address = section->header.sh_addr + (uint64_t)(entry.fde.start - (uint8_t *)data->d_buf);
        if (common)
            add_function(binary, functions, &entry.fde, common->encoding, address, common->size);
    }
    table_free(&commons);
    intervals_sort(functions);
}

static void read_eh_frame(struct binary *binary, struct cfi_table *table)
{
    struct section section;
    if (elf_file_find_section(binary->file, ".eh_frame_hdr", &section) && !section_data(&section))
        return;
    Elf_Data *data =
        elf_file_find_section(binary->file, ".eh_frame", &section) ? section_data(&section) : NULL;
    table->handle = data ? dwarf_getcfi_elf(binary->file->elf) : NULL;
    if (table->handle)
        list_functions(binary, &section, data, true, &table->functions);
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
        list_functions(binary, &section, data, false, &table->functions);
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

static const struct interval *find_function(struct binary *binary, uint64_t address, Dwarf_CFI **handle)
{
    for (enum cfi_source source = 0; source < CFI_SOURCE_COUNT; source++) {
        const struct cfi_table *table = cfi_table(binary, source);
        const struct interval *function = intervals_find(&table->functions, address);
        *handle = table->handle;
        if (function)
            return function;
    }
    return NULL;
}

const struct interval *cfi_function_at(struct binary *binary, uint64_t address)
{
    Dwarf_CFI *handle;
    return find_function(binary, address, &handle);
}

Dwarf_Frame *cfi_frame_at(struct binary *binary, uint64_t address)
{
    Dwarf_CFI *handle;
    Dwarf_Frame *frame;
    const struct interval *function = find_function(binary, address, &handle);
    if (!function || function->value > MAX_CFI_ENTRY_BYTES)
        return NULL;
    return dwarf_cfi_addrframe(handle, address, &frame) == 0 ? frame : NULL;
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
    table->handle = dwarf_getcfi_elf(binary->file->elf);
}
