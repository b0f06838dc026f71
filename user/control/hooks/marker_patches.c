/*
 * The patches of markers. Each makes a jump of a long no-op, so all land at the same distance, and as close
 * together as the markers are. From there they go on to their landings, which lie in a row just before.
 */
#include "control/hooks/drafting.h"

static const uint8_t long_nop_start[HOOK_JUMP_SIZE] = {0x66, 0x2e, 0x0f, 0x1f, 0x84};

static uint64_t destination_of(uint64_t marker)
{
    int32_t distance;
    memcpy(&distance, long_nop_start + 1, sizeof(distance));
    return marker + MARKER_PATCH_OFFSET + HOOK_JUMP_SIZE + (uint64_t)(int64_t)distance;
}

static int draft_marker(struct drafting *drafting, struct file *file, const struct hookable_marker *marker,
                        uint64_t landing)
{
    uint64_t address = marker->description.address + MARKER_PATCH_OFFSET;
    uint64_t destination = destination_of(marker->description.address);
    struct patch patch = {{address, long_nop_start[0], HOOK_JUMP_OPCODE}, address, HOOK_JUMP_OPCODE};
    uint8_t first;
    if (!stub_read(drafting->stub, address, &first, 1) ||
        !stub_read(drafting->stub, address + 1, patch.bytes.context, sizeof(patch.bytes.context)) ||
        (first != patch.bytes.original && first != patch.bytes.patched) ||
        memcmp(patch.bytes.context, long_nop_start + 1, sizeof(long_nop_start) - 1) != 0)
        return fail(-EBUSY, "another tracer has a probe on a marker in %s", file_path(file));
    if (!drafting_place(drafting, destination, landing_generate_jump(destination, landing)) ||
        !drafting_place(drafting, landing, landing_generate_marker(marker, landing, &drafting->links)))
        return drafting_fail(drafting, "a marker", file);
    vector_push(&drafting->blueprint->patches, patch);
    return 0;
}

static int draft_mapping(struct drafting *drafting, const struct mapping *mapping)
{
    const struct hook_plan *plan = drafting_plan(drafting, mapping->file);
    if (plan->marker_obstacle)
        return fail(-ENOTSUP, "%s", plan->marker_obstacle);
    uint64_t landing = destination_of(mapping->start) / COPY_PAGE * COPY_PAGE;
    if (landing > mapping->start)
        return fail(-ENOSPC, "%s is not position-independent", file_path(mapping->file));
    vector_for_each(planned, &plan->markers) {
        struct hookable_marker marker = planned->marker;
        struct hook_marker_site *site = &marker.description;
        site->address += mapping->bias;
        site->constants_start += mapping->bias;
        site->constants_end += mapping->bias;
        site->site = (uint16_t)(process_plan(drafting->process, mapping->file)->sites.first + planned->probe);
        if (site->address >= mapping->start && site->address < mapping->end)
            TRY(draft_marker(drafting, mapping->file, &marker, landing -= MARKER_LANDING_SIZE));
    }
    return 0;
}

int marker_patches_draft(struct drafting *drafting, const file_list *files)
{
    vector_for_each(mapping, address_space_mappings(drafting->process->address_space)) {
        if (!mapping->file || !file_list_has(files, mapping->file))
            continue;
        if (mapping->is_moved)
            return fail(-ENOTSUP, "it has moved the code of %s", file_path(mapping->file));
        TRY(draft_mapping(drafting, mapping));
    }
    return 0;
}
