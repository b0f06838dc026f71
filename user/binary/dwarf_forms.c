#include "binary/dwarf_forms.h"

#include <dwarf.h>

enum {
    MAX_CODE = 1 << 16,
    MAX_ATTRIBUTES = 64 /* of one entry */
};

static int32_t size_of_form(uint64_t form, unsigned offset_size)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_flag:
    case DW_FORM_ref1:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_addr:
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_sec_offset:
    case DW_FORM_ref_addr:
    case DW_FORM_GNU_ref_alt:
        return (int32_t)offset_size;
    default:
        return SIZE_VARIES;
    }
}

static bool read_attributes(struct dwarf_abbreviations *table, struct bytes *bytes, unsigned offset_size,
                            struct dwarf_abbreviation *abbreviation)
{
    abbreviation->first_attribute = (uint32_t)table->attributes.count;
    for (; abbreviation->attribute_count < MAX_ATTRIBUTES; abbreviation->attribute_count++) {
        uint64_t name = bytes_take_leb128(bytes), form = bytes_take_leb128(bytes);
        if (!name)
            return true;
        uint64_t constant =
            form == DW_FORM_implicit_const ? bytes_take_leb128(bytes) : form == DW_FORM_flag_present;
        int32_t size = size_of_form(form, offset_size);
        vector_push(&table->attributes,
                    (struct dwarf_attribute){(uint16_t)name, (uint16_t)form, size, constant});
        abbreviation->size = size == SIZE_VARIES || abbreviation->size == SIZE_VARIES
                                 ? SIZE_VARIES
                                 : abbreviation->size + size;
    }
    return false;
}

void dwarf_abbreviations_read(struct dwarf_abbreviations *table, struct bytes *bytes, unsigned offset_size)
{
    table->by_code.count = table->attributes.count = 0;
    for (uint64_t code; (code = bytes_take_leb128(bytes)) && code < MAX_CODE;) {
        struct dwarf_abbreviation abbreviation = {.tag = (uint16_t)bytes_take_leb128(bytes)};
        abbreviation.has_children = bytes_take_number(bytes, 1);
        if (!read_attributes(table, bytes, offset_size, &abbreviation))
            return;
        while (table->by_code.count <= code)
            vector_push(&table->by_code, (struct dwarf_abbreviation){0});
        table->by_code.items[code] = abbreviation;
    }
}

void dwarf_abbreviations_free(struct dwarf_abbreviations *table)
{
    vector_free(&table->by_code);
    vector_free(&table->attributes);
}

uint64_t dwarf_take_value(struct bytes *bytes, const struct dwarf_attribute *attribute)
{
    if (attribute->size != SIZE_VARIES)
        return attribute->size ? bytes_take_number(bytes, (size_t)attribute->size) : attribute->constant;
    uint64_t length = UINT64_MAX;
    switch (attribute->form) {
    case DW_FORM_udata:
    case DW_FORM_sdata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_str_index:
    case DW_FORM_GNU_addr_index:
        return bytes_take_leb128(bytes);
    case DW_FORM_string:
        length = strnlen((const char *)bytes->start, (size_t)(bytes->end - bytes->start)) + 1;
        break;
    case DW_FORM_block1:
        length = bytes_take_number(bytes, 1);
        break;
    case DW_FORM_block2:
        length = bytes_take_number(bytes, 2);
        break;
    case DW_FORM_block4:
        length = bytes_take_number(bytes, 4);
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        length = bytes_take_leb128(bytes);
        break;
    default:
        break;
    }
    bytes_skip(bytes, length);
    return 0;
}
