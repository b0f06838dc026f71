/* Chooses the patch of each allocator function, among its sites; see binary/hook_sites.h. */
#include "control/hooks/drafting.h"

enum {
    DISTANCE_BYTES = HOOK_JUMP_SIZE - 1,
    /* A breakpoint on the lowest byte of the distance moves a jump's destination by less than this. */
    BREAKPOINT_SHIFT = 256 + 16,
    PLACES_IN_ROW = 128
};

/* One way to patch a function. */
struct choice {
    const struct hook_site *site;
    unsigned offset; /* of the byte, from the entry */
    uint8_t value;
    int cost;
};

/* A function of one process. */
struct target {
    const struct planned_hook *hook;
    const struct mapping *mapping;
    uint64_t entry;
    bool is_crowded; /* a landing right at its destination could cover that of a neighbour */
    uint8_t live[HOOK_PROLOGUE_BYTES]; /* its code as it is now, with breakpoints */
};

/*
 * Whether the site is `jmp *SLOT(%rip)`, as a function that only passes a call on is when built without a
 * PLT. That gives one place to land, which is near. So the choice may be to point it at a slot of ours.
 */
static bool jumps_through_slot(const struct hook_sites *sites, const struct hook_site *site)
{
    return memcmp(sites->code + site->instruction, "\xff\x25", 2) == 0;
}

static bool moves_slot(const struct choice *choice)
{
    return !choice->site->is_jump_already && choice->offset != choice->site->opcode;
}

/* Where the jump lands, while there is a breakpoint on each byte of its distance that has a bit here. */
static uint64_t destination(const struct target *target, const struct choice *choice, unsigned breakpoints)
{
    uint8_t jump[HOOK_JUMP_SIZE];
    unsigned opcode = choice->site->opcode + moves_slot(choice); /* or rather, the byte before the distance */
    memcpy(jump, target->hook->function.sites.code + opcode, sizeof(jump));
    jump[choice->offset - opcode] = choice->value;
    for (unsigned i = 0; i < DISTANCE_BYTES; i++)
        jump[1 + i] = breakpoints >> i & 1 ? BREAKPOINT : jump[1 + i];
    int32_t distance;
    memcpy(&distance, jump + 1, sizeof(distance));
    return target->entry + opcode + HOOK_JUMP_SIZE + (uint64_t)(int64_t)distance;
}

static bool place_landing_at(struct drafting *drafting, const struct target *target,
                             const struct choice *choice, uint64_t address)
{
    struct landing_request request = {&target->hook->function,
                                      choice->site,
                                      target->entry,
                                      address,
                                      drafting->pads[target->hook->allocator->domain],
                                      &drafting->links};
    return drafting_may_use(drafting, address) &&
           drafting_place(drafting, address, landing_generate(&request));
}

/*
 * Returns its address, or 0. Functions that begin alike jump by the same distance, so their destinations are
 * as close together as they are. Their landings then lie in a row, just before the first that the file could
 * have.
 */
static uint64_t place_landing(struct drafting *drafting, const struct target *target,
                              const struct choice *choice)
{
    uint64_t address = destination(target, choice, 0);
    if (!drafting_may_use(drafting, address))
        return 0;
    if (!target->is_crowded) {
        address += choice->site->inner_starts & 1 ? BREAKPOINT_SHIFT : 0;
        return place_landing_at(drafting, target, choice, address) ? address : 0;
    }
    address = (address - (target->entry - target->mapping->start) - BREAKPOINT_SHIFT) / COPY_PAGE * COPY_PAGE;
    for (int i = 0; i < PLACES_IN_ROW; i++)
        if (place_landing_at(drafting, target, choice, address -= LANDING_MAX_SIZE))
            return address;
    return 0;
}

static struct patch patch_of(const struct target *target, unsigned instruction, unsigned offset,
                             uint8_t value)
{
    const uint8_t *code = target->hook->function.sites.code;
    struct patch patch = {{target->entry + offset, code[offset], value},
                          target->entry + instruction,
                          offset == instruction ? value : code[instruction]};
    memcpy(patch.bytes.context, code + offset + 1, sizeof(patch.bytes.context));
    return patch;
}

/* The value is tried first that an earlier heapstep has left, and then those that need no new page. */
static bool patch_branch(struct drafting *drafting, const struct target *target, unsigned end,
                         uint64_t landing)
{
    const uint8_t *code = target->hook->function.sites.code;
    for (int pass = 0; pass < 3; pass++) {
        for (unsigned value = 0; value < 256; value++) {
            int32_t distance;
            memcpy(&distance, (uint8_t[]){code[end - 4], code[end - 3], code[end - 2], (uint8_t)value},
                   sizeof(distance));
            uint64_t address = target->entry + end + (uint64_t)(int64_t)distance;
            int its_pass = value == target->live[end - 1]                                      ? 0
                           : free_space_page_use(drafting->space, address) == PAGE_OF_LANDINGS ? 1
                                                                                               : 2;
            if (its_pass != pass || value == BREAKPOINT ||
                !drafting_place(drafting, address, landing_generate_jump(address, landing)))
                continue;
            vector_push(&drafting->blueprint->patches,
                        patch_of(target, end - HOOK_BRANCH_SIZE, end - 1, (uint8_t)value));
            return true;
        }
    }
    return false;
}

/* The landing comes right after the slot. */
static bool place_and_patch_slot(struct drafting *drafting, const struct target *target,
                                 const struct choice *choice)
{
    uint64_t slot = destination(target, choice, 0), body = slot + sizeof(body);
    struct machine_code pointer = {.size = sizeof(body)};
    memcpy(pointer.bytes, &body, sizeof(body));
    if (!drafting_place(drafting, slot, pointer) || !place_landing_at(drafting, target, choice, body))
        return false;
    vector_push(&drafting->blueprint->patches,
                patch_of(target, choice->site->instruction, choice->offset, choice->value));
    return true;
}

/* The branch comes second, as our own probe may be on it, and must not go before the other way is hooked. */
static bool place_and_patch(struct drafting *drafting, const struct target *target,
                            const struct choice *choice)
{
    if (moves_slot(choice))
        return place_and_patch_slot(drafting, target, choice);
    unsigned starts = choice->site->inner_starts;
    uint64_t body = place_landing(drafting, target, choice);
    if (!body)
        return false;
    for (unsigned breakpoints = 0; breakpoints < 1 << DISTANCE_BYTES; breakpoints++) {
        uint64_t address = destination(target, choice, breakpoints);
        if (!(breakpoints & ~starts) && address != body &&
            !drafting_place(drafting, address, landing_generate_jump(address, body)))
            return false;
    }
    const struct hook_site *site = choice->site;
    vector_push(&drafting->blueprint->patches,
                patch_of(target, site->instruction, choice->offset, choice->value));
    return !site->branch_end || patch_branch(drafting, target, site->branch_end, body);
}

static bool is_our_probe(const struct target *target, unsigned offset)
{
    return target->hook->allocator->probe_address + target->mapping->bias == target->entry + offset;
}

/* The prologue must be the file's, but for breakpoints; and none but ours may be on the site itself. */
static bool is_as_in_file(const struct target *target, const struct choice *choice)
{
    const struct hook_site *site = choice->site;
    const uint8_t *file = target->hook->function.sites.code;
    for (unsigned i = 0; i < MAX(site->end, site->opcode + (unsigned)HOOK_JUMP_SIZE); i++) {
        bool is_diverted =
            i == site->instruction || (site->branch_end && i + HOOK_BRANCH_SIZE == site->branch_end);
        bool may_break = is_diverted
                             ? is_our_probe(target, i)
                             : i < site->instruction ||
                                   (i >= site->end && site->inner_starts >> (i - site->opcode - 1) & 1);
        if (target->live[i] != file[i] && !(target->live[i] == BREAKPOINT && may_break) &&
            !(i == choice->offset && target->live[i] == choice->value) && i + 1 != site->branch_end)
            return false;
    }
    return true;
}

static bool try_choice(struct drafting *drafting, const struct target *target, const struct choice *choice)
{
    const struct hook_site *site = choice->site;
    struct span jump = {target->entry + site->instruction, target->entry + site->opcode + HOOK_JUMP_SIZE};
    vector_for_each(other, &drafting->jumps)
        if (spans_overlap(jump, *other))
            return false;
    struct blueprint *blueprint = drafting->blueprint;
    size_t code_count = blueprint->code.count, patch_count = blueprint->patches.count;
    if (!is_as_in_file(target, choice) || !place_and_patch(drafting, target, choice)) {
        blueprint->code.count = code_count;
        blueprint->patches.count = patch_count;
        return false;
    }
    vector_push(&drafting->jumps, jump);
    return true;
}

/*
 * Best is a landing that is there already. A uprobe and a patch on one instruction hide each other, so next
 * comes a site where no tracer puts one. After that, the less to undo and the fewer pages, the better.
 */
static int cost_of(const struct drafting *drafting, const struct target *target, const struct choice *choice)
{
    const struct hook_site *site = choice->site;
    bool is_mapped = free_space_page_use(drafting->space, destination(target, choice, 0)) == PAGE_OF_LANDINGS;
    return (moves_slot(choice) ? 20000 : 0) + (is_mapped ? 0 : 10000) + (site->branch_end ? 2000 : 0) +
           (is_our_probe(target, site->instruction) ? 1000 : 0) + (site->instruction ? 0 : 12) +
           (site->inner_starts & 1 ? 6 : 0) + (3 << __builtin_popcount(site->inner_starts)) +
           site->instruction;
}

static int compare_choices(const void *left, const void *right)
{
    const struct choice *one = left, *other = right;
    return COMPARE(one->cost, other->cost)
               ?: COMPARE(other->offset, one->offset) ?: COMPARE(one->value, other->value);
}

static int hook_function(struct drafting *drafting, struct file *file, struct target *target)
{
    const struct hook_sites *sites = &target->hook->function.sites;
    VECTOR(struct choice) choices = {0};
    vector_for_each(site, &sites->list) {
        if (!site->is_jump_already)
            vector_push(&choices, (struct choice){site, site->opcode, HOOK_JUMP_OPCODE});
        bool has_distance = site->is_jump_already || (jumps_through_slot(sites, site) && !site->branch_end);
        for (unsigned offset = site->end - 2U; has_distance && offset < site->end; offset++)
            for (unsigned value = 0; value < 256; value++)
                if (value != sites->code[offset] && value != BREAKPOINT)
                    vector_push(&choices, (struct choice){site, offset, (uint8_t)value});
    }
    vector_for_each(choice, &choices)
        choice->cost = cost_of(drafting, target, choice);
    vector_sort(&choices, compare_choices);
    /* The function may be the last on its page. */
    bool is_read =
        pread(drafting->stub->memory, target->live, sizeof(target->live), (off_t)target->entry) > 0;
    bool is_hooked = drafting->has_met_brk = false;
    for (size_t i = 0; is_read && !is_hooked && i < choices.count; i++)
        is_hooked = try_choice(drafting, target, &choices.items[i]);
    vector_free(&choices);
    return is_hooked || target->hook->is_dispensable
               ? 0
               : drafting_fail(drafting, target->hook->allocator->symbol->name, file);
}

/* While only some are patched, no block may go unseen, and no call may look like its own. */
static int rank_of(const struct planned_hook *hook)
{
    const struct hook_function *function = &hook->function.description;
    return function->flags & HOOK_FREES ? 0 : function->site_flags & SITE_LEAF ? 2 : 1;
}

static bool is_crowded(const struct hook_plan *plan, const struct symbol *symbol)
{
    const uint64_t reach = HOOK_PROLOGUE_BYTES + 2 * BREAKPOINT_SHIFT + LANDING_MAX_SIZE;
    vector_for_each(other, &plan->hooks)
        if (other->allocator->symbol->address - symbol->address - 1 < reach)
            return true;
    return false;
}

static int hook_mapping(struct drafting *drafting, const struct mapping *mapping, int rank)
{
    struct hooked_code *marks = &drafting->blueprint->marks;
    const struct hook_plan *plan = drafting_plan(drafting, mapping->file);
    vector_for_each(hook, &plan->hooks) {
        const struct symbol *symbol = hook->allocator->symbol;
        struct target target = {hook, mapping, symbol->address + mapping->bias, is_crowded(plan, symbol)};
        if (rank_of(hook) != rank || target.entry < mapping->start || target.entry >= mapping->end)
            continue;
        TRY(hook_function(drafting, mapping->file, &target));
        size_t leaf = 0;
        while (leaf < MAX_LEAF_FUNCTIONS - 1 && marks->leaves[leaf].end &&
               marks->leaves[leaf].start != target.entry)
            leaf++;
        if (rank == 2 && !hook->allocator->domain) {
            marks->leaves[leaf].start = target.entry;
            marks->leaves[leaf].end = target.entry + symbol->size;
        }
    }
    return 0;
}

int function_patches_draft(struct drafting *drafting, const file_list *files)
{
    for (int rank = 0; rank <= 2; rank++)
        vector_for_each(mapping, address_space_mappings(drafting->process->address_space))
            if (mapping->file && file_list_has(files, mapping->file))
                TRY(hook_mapping(drafting, mapping, rank));
    return 0;
}
