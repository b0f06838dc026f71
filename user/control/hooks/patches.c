#include "control/hooks/patches.h"

/* The process could have changed it, but whatever it says concerns only that process's own memory. */
static uint32_t read_list(const struct stub *stub, struct hook_patch *list)
{
    uint32_t count;
    bool is_read = stub_read(stub, STUB_GLOBAL(stub, patch_count), &count, sizeof(count)) &&
                   count <= HOOK_MAX_PATCHES &&
                   stub_read(stub, STUB_GLOBAL(stub, patches), list, count * sizeof(*list));
    return is_read ? count : 0;
}

static int add_to_list(const struct stub *stub, const patch_list *patches)
{
    struct hook_patch list[HOOK_MAX_PATCHES];
    uint32_t count = read_list(stub, list);
    vector_for_each(patch, patches) {
        uint32_t index = 0;
        while (index < count && list[index].address != patch->bytes.address)
            index++;
        if (index == HOOK_MAX_PATCHES)
            return fail(-ENOSPC, "it would need more than %d hooks", HOOK_MAX_PATCHES);
        list[index] = patch->bytes;
        count += index == count;
    }
    TRY(stub_write(stub, STUB_GLOBAL(stub, patches), list, count * sizeof(*list)));
    return stub_write(stub, STUB_GLOBAL(stub, patch_count), &count, sizeof(count));
}

int patches_apply(const struct stub *stub, const patch_list *patches)
{
    TRY(add_to_list(stub, patches));
    vector_for_each(patch, patches) {
        TRY(stub_write(stub, patch->bytes.address, &patch->bytes.patched, 1));
        /* Our own uprobe may be on that instruction. The kernel leaves a breakpoint alone once it is gone. */
        if (patch->instruction != patch->bytes.address)
            TRY(stub_write(stub, patch->instruction, &patch->first_byte, 1));
    }
    return 0;
}

static bool is_there(const struct stub *stub, const struct hook_patch *patch)
{
    uint8_t now[1 + sizeof(patch->context)];
    if (!stub_read(stub, patch->address, now, sizeof(now)) || now[0] != patch->patched)
        return false;
    /* Past the jump, a byte may be another function's patch. */
    size_t differences = 0;
    for (size_t i = 0; i < sizeof(patch->context); i++)
        differences += now[1 + i] != patch->context[i] && now[1 + i] != BREAKPOINT;
    return differences <= 1;
}

bool patches_are_intact(const struct stub *stub, const patch_list *patches)
{
    vector_for_each(patch, patches) {
        uint8_t first;
        if (!is_there(stub, &patch->bytes) || !stub_read(stub, patch->instruction, &first, 1) ||
            first != patch->first_byte)
            return false;
    }
    return true;
}

bool patches_have_group(const patch_list *patches, unsigned group)
{
    vector_for_each(patch, patches)
        if (patch->group == group)
            return true;
    return false;
}

static bool remove_one(const struct stub *stub, const struct hook_patch *patch)
{
    return is_there(stub, patch) && stub_write(stub, patch->address, &patch->original, 1) == 0;
}

void patches_remove_group(const struct stub *stub, patch_list *patches, unsigned group)
{
    for (size_t i = patches->count; i-- > 0;) {
        if (patches->items[i].group != group)
            continue;
        remove_one(stub, &patches->items[i].bytes);
        vector_remove(patches, i);
    }
}

int patches_remove(const struct stub *stub)
{
    struct hook_patch list[HOOK_MAX_PATCHES];
    TRY(stub_write_word(stub, STUB_LOCAL(stub, settings.token), 0));
    int removed = 0;
    for (uint32_t i = read_list(stub, list); i-- > 0;)
        removed += remove_one(stub, &list[i]);
    return removed;
}
