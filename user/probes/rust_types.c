#include "probes/rust_types.h"

#include <dwarf.h>

#include "binary/debug_file.h"

/* With a length of 0, the first child that has the tag. */
static bool find_child(Dwarf_Die *parent, int tag, const char *name, size_t length, Dwarf_Die *child)
{
    for (int end = dwarf_child(parent, child); !end; end = dwarf_siblingof(child, child)) {
        if (dwarf_tag(child) != tag)
            continue;
        const char *own = dwarf_diename(child);
        if (!length || (own && strncmp(own, name, length) == 0 && !own[length]))
            return true;
    }
    return false;
}

static bool find_in_unit(Dwarf_Die scope, const char *path, Dwarf_Die *type)
{
    for (const char *end; (end = strstr(path, "::")); path = end + 2) {
        Dwarf_Die inner;
        if (!find_child(&scope, DW_TAG_namespace, path, (size_t)(end - path), &inner))
            return false;
        scope = inner;
    }
    /* With line tables only, a type is just the scope of its methods, and has no size. */
    return find_child(&scope, DW_TAG_structure_type, path, strlen(path), type) && dwarf_bytesize(type) > 0;
}

static bool find_type(struct debug_info *info, const char *path, Dwarf_Die *type)
{
    Dwarf_Die unit_die;
    for (Dwarf_CU *unit = NULL;
         info && dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &unit_die, NULL) == 0;)
        if (find_in_unit(unit_die, path, type))
            return true;
    return false;
}

static bool read_number(Dwarf_Die *die, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), value) == 0;
}

static bool read_member(Dwarf_Die *member, Dwarf_Word *offset, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return read_number(member, DW_AT_data_member_location, offset) && *offset <= UINT16_MAX &&
           dwarf_formref_die(dwarf_attr(member, DW_AT_type, &attribute), type);
}

static bool add_variant(Dwarf_Die *variant, struct rust_enum *layout)
{
    Dwarf_Die member;
    Dwarf_Word tag;
    if (layout->count == RUST_MAX_VARIANTS || !read_number(variant, DW_AT_discr_value, &tag) ||
        !find_child(variant, DW_TAG_member, "", 0, &member) || !dwarf_diename(&member))
        return false;
    __auto_type added = &layout->variants[layout->count++];
    added->tag = tag;
    snprintf(added->name, sizeof(added->name), "%s", dwarf_diename(&member));
    return true;
}

bool rust_find_enum(struct debug_info *info, const char *type, struct rust_enum *layout)
{
    Dwarf_Die whole, variants, tag, tag_type, variant;
    Dwarf_Word offset;
    if (!find_type(info, type, &whole) || !find_child(&whole, DW_TAG_variant_part, "", 0, &variants) ||
        !find_child(&variants, DW_TAG_member, "", 0, &tag) || !read_member(&tag, &offset, &tag_type))
        return false;
    int size = dwarf_bytesize(&tag_type);
    if (size != 1 && size != 2 && size != 4 && size != 8)
        return false;
    *layout = (struct rust_enum){.tag_offset = (uint32_t)offset, .tag_size = (uint32_t)size};
    for (int end = dwarf_child(&variants, &variant); !end; end = dwarf_siblingof(&variant, &variant))
        if (dwarf_tag(&variant) == DW_TAG_variant && !add_variant(&variant, layout))
            return false;
    return true;
}

bool rust_find_offset(struct debug_info *info, const char *type, const char *field, uint32_t *offset)
{
    Dwarf_Die outer, member;
    if (!find_type(info, type, &outer))
        return false;
    for (*offset = 0; *field; field += strspn(field, ".")) {
        size_t length = strcspn(field, ".");
        Dwarf_Word inner_offset;
        if (!find_child(&outer, DW_TAG_member, field, length, &member) ||
            !read_member(&member, &inner_offset, &outer))
            return false;
        *offset += (uint32_t)inner_offset;
        field += length;
    }
    return true;
}
