#include "control/hooks/blueprint.h"

#include "code/code.h"
#include "inprocess/samples.h"

enum {
    BREAKPOINT = 0xcc,
    DISTANCE_BYTES = HOOK_JUMP_SIZE - 1
};

struct span {
    uint64_t start, end;
};

struct drafting {
    struct blueprint *blueprint;
    const struct process *process;
    const struct stub *stub;
    const struct free_space *space;
    struct landing_links links;
    struct pad pads[MAX_DOMAINS];
    VECTOR(struct span) jumps; /* the program's own bytes that the patches and pads chosen so far depend on */
    bool has_met_brk;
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
    uint64_t bias, entry;
    uint8_t live[HOOK_PROLOGUE_BYTES]; /* its code as it is now, with breakpoints */
};

static bool overlap(struct span left, struct span right)
{
    return left.start < right.end && right.start < left.end;
}

static bool is_blank_or_same(const struct stub *stub, uint64_t address, const uint8_t *bytes, size_t size)
{
    static const uint8_t zeros[LANDING_MAX_SIZE];
    uint8_t now[LANDING_MAX_SIZE];
    return stub_read(stub, address, now, size) &&
           (memcmp(now, zeros, size) == 0 || memcmp(now, bytes, size) == 0);
}

/* Adds the code to the blueprint, if its place is free. */
static bool place(struct drafting *drafting, uint64_t address, struct machine_code code)
{
    struct span span = {address, address + code.size};
    vector_for_each(other, &drafting->blueprint->code)
        if (overlap(span, (struct span){other->address, other->address + other->code.size}))
            return false;
    for (uint64_t start = span.start, end; start < span.end; start = end) {
        end = MIN(span.end, roundup(start + 1, COPY_PAGE));
        enum page_use use = free_space_page_use(drafting->space, start);
        drafting->has_met_brk |= use == PAGE_NEEDED_BY_BRK;
        if (use != PAGE_FREE &&
            (use != PAGE_OF_LANDINGS ||
             !is_blank_or_same(drafting->stub, start, code.bytes + (start - address), end - start)))
            return false;
    }
    if (code.size)
        vector_push(&drafting->blueprint->code, (struct placed_code){address, code});
    return code.size != 0;
}

/* Where the jump lands, while there is a breakpoint on each byte of its distance that has a bit here. */
static uint64_t destination(const struct target *target, const struct choice *choice, unsigned breakpoints)
{
    uint8_t jump[HOOK_JUMP_SIZE];
    memcpy(jump, target->hook->function.sites.code + choice->site->opcode, sizeof(jump));
    jump[choice->offset - choice->site->opcode] = choice->value;
    for (unsigned i = 0; i < DISTANCE_BYTES; i++)
        jump[1 + i] = breakpoints >> i & 1 ? BREAKPOINT : jump[1 + i];
    int32_t distance;
    memcpy(&distance, jump + 1, sizeof(distance));
    return target->entry + choice->site->opcode + HOOK_JUMP_SIZE + (uint64_t)(int64_t)distance;
}

static bool place_landings(struct drafting *drafting, const struct target *target,
                           const struct choice *choice)
{
    unsigned starts = choice->site->inner_starts;
    /* A breakpoint on the lowest byte moves the landing by under 256 bytes, so the body must lie past that.
     */
    uint64_t body = destination(target, choice, 0) + (starts & 1 ? 256 + 16 : 0);
    struct landing_request request = {&target->hook->function,
                                      choice->site,
                                      target->entry,
                                      body,
                                      drafting->pads[target->hook->allocator->domain],
                                      &drafting->links};
    enum page_use use = free_space_page_use(drafting->space, body);
    drafting->has_met_brk |= use == PAGE_NEEDED_BY_BRK;
    if ((use != PAGE_FREE && use != PAGE_OF_LANDINGS) || !place(drafting, body, landing_generate(&request)))
        return false;
    for (unsigned breakpoints = 0; breakpoints < 1 << DISTANCE_BYTES; breakpoints++) {
        uint64_t address = destination(target, choice, breakpoints);
        if (!(breakpoints & ~starts) && address != body &&
            !place(drafting, address, landing_generate_jump(address, body)))
            return false;
    }
    return true;
}

static bool is_our_probe(const struct target *target, const struct hook_site *site)
{
    return target->hook->allocator->probe_address + target->bias == target->entry + site->instruction;
}

/* The prologue must be the file's, but for breakpoints; and none but ours may be on the site itself. */
static bool is_as_in_file(const struct target *target, const struct choice *choice)
{
    const struct hook_site *site = choice->site;
    const uint8_t *file = target->hook->function.sites.code;
    for (unsigned i = 0; i < MAX(site->end, site->opcode + (unsigned)HOOK_JUMP_SIZE); i++) {
        bool may_break = i < site->instruction || (i == site->instruction && is_our_probe(target, site)) ||
                         (i >= site->end && site->inner_starts >> (i - site->opcode - 1) & 1);
        if (target->live[i] != file[i] && !(target->live[i] == BREAKPOINT && may_break) &&
            !(i == choice->offset && target->live[i] == choice->value))
            return false;
    }
    return true;
}

static bool try_choice(struct drafting *drafting, const struct target *target, const struct choice *choice)
{
    const struct hook_site *site = choice->site;
    struct span jump = {target->entry + site->instruction, target->entry + site->opcode + HOOK_JUMP_SIZE};
    vector_for_each(other, &drafting->jumps)
        if (overlap(jump, *other))
            return false;
    size_t placed = drafting->blueprint->code.count;
    if (!is_as_in_file(target, choice) || !place_landings(drafting, target, choice)) {
        drafting->blueprint->code.count = placed;
        return false;
    }
    const uint8_t *code = target->hook->function.sites.code;
    struct patch patch = {{target->entry + choice->offset, code[choice->offset], choice->value},
                          target->entry + site->instruction,
                          choice->offset == site->instruction ? choice->value : code[site->instruction]};
    memcpy(patch.bytes.context, code + choice->offset + 1, sizeof(patch.bytes.context));
    vector_push(&drafting->jumps, jump);
    vector_push(&drafting->blueprint->patches, patch);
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
    return (is_mapped ? 0 : 10000) + (is_our_probe(target, site) ? 1000 : 0) + (site->instruction ? 0 : 12) +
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
        for (unsigned offset = site->end - 2U; site->is_jump_already && offset < site->end; offset++)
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
    if (is_hooked)
        return 0;
    return fail(-ENOSPC, "a hook on %s in %s would land %s", target->hook->allocator->symbol->name,
                file_path(file), drafting->has_met_brk ? "in the way of brk" : "on memory that is in use");
}

static const struct hook_plan *hooks_of(const struct process *process, struct file *file)
{
    return file_plans_hooks(process->services->files, file, process->settings.options->probes);
}

/* While only some are patched, no block may go unseen, and no call may look like its own. */
static int rank_of(const struct planned_hook *hook)
{
    const struct hook_function *function = &hook->function.description;
    return function->flags & HOOK_FREES ? 0 : function->site_flags & SITE_LEAF ? 2 : 1;
}

static int hook_mapping(struct drafting *drafting, const struct mapping *mapping, int rank)
{
    struct hooked_code *marks = &drafting->blueprint->marks;
    vector_for_each(hook, &hooks_of(drafting->process, mapping->file)->hooks) {
        const struct symbol *symbol = hook->allocator->symbol;
        struct target target = {hook, mapping->bias, symbol->address + mapping->bias};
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

static bool is_c_library(struct file *file)
{
    const struct symbol *symbol = binary_find_symbol(file_binary(file), "__libc_start_main");
    return symbol && symbol->is_function;
}

/* Anything else may be unloaded. */
static bool stays_mapped(const struct mapping *mapping)
{
    return mapping->file && !mapping->is_moved && file_inode(mapping->file) && !file_is_stub(mapping->file) &&
           (file_is_system_runtime(mapping->file) || is_c_library(mapping->file) ||
            binary_has_interpreter(file_binary(mapping->file)));
}

static bool take_pads(struct drafting *drafting, const struct mapping *mapping, unsigned count)
{
    const struct pad *pads = file_pads(mapping->file, count);
    for (unsigned i = 0; pads && i < count; i++) {
        drafting->pads[i] = pads[i];
        drafting->pads[i].address += mapping->bias;
        if (drafting->pads[i].address < mapping->start || drafting->pads[i].address >= mapping->end)
            return false;
    }
    return pads != NULL;
}

static int choose_pads(struct drafting *drafting, bool can_throw)
{
    struct blueprint *blueprint = drafting->blueprint;
    unsigned count = MAX(probe_request_domains(drafting->process->settings.options->probes).count, 1U);
    bool is_found = false;
    for (int pass = 0; pass < 2; pass++)
        vector_for_each(mapping, address_space_mappings(drafting->process->address_space))
            if (!is_found && stays_mapped(mapping) && is_c_library(mapping->file) == (pass == 0) &&
                (pass == 0 || !file_is_system_runtime(mapping->file)))
                is_found = take_pads(drafting, mapping, count);
    if (!is_found && can_throw)
        return fail(-ENOTSUP, "its allocator may throw, and its code has no place from which to call that");
    for (unsigned i = 0; i < count; i++) {
        struct pad *pad = &drafting->pads[i];
        if (!is_found) {
            *pad = stub_file_layout()->spare_pads[i];
            pad->address += blueprint->base;
        }
        blueprint->marks.pads[i] = pad->address + PAD_CALL_SIZE - 1;
        vector_push(&drafting->jumps, (struct span){pad->address, pad->address + PAD_SIZE});
        vector_push(&blueprint->code, (struct placed_code){pad->address, landing_generate_pad()});
    }
    return 0;
}

static int find_lasting_code(struct blueprint *blueprint, const struct process *process)
{
    vector_for_each(mapping, address_space_mappings(process->address_space)) {
        if (!stays_mapped(mapping))
            continue;
        blueprint->has_c_library |= is_c_library(mapping->file) && !binary_is_go(file_binary(mapping->file));
        uint64_t slack =
            spare_code_find_slack(file_binary(mapping->file), stub_file_layout()->bootstrap_size);
        if (slack && slack + mapping->bias >= mapping->start && slack + mapping->bias < mapping->end)
            blueprint->bootstrap = slack + mapping->bias;
    }
    return blueprint->bootstrap ? 0 : fail(-ENOSPC, "its code has no room for the few bytes that map them");
}

static void list_pages(struct blueprint *blueprint, const struct free_space *space, size_t first_landing)
{
    for (size_t i = first_landing; i < blueprint->code.count; i++) {
        const struct placed_code *placed = &blueprint->code.items[i];
        for (uint64_t page = placed->address / COPY_PAGE * COPY_PAGE;
             page < placed->address + placed->code.size; page += COPY_PAGE) {
            bool is_new = free_space_page_use(space, page) != PAGE_OF_LANDINGS;
            vector_for_each(other, &blueprint->pages)
                is_new &= *other != page;
            if (is_new)
                vector_push(&blueprint->pages, page);
        }
    }
}

static int draft(struct drafting *drafting, const file_list *files)
{
    const struct process *process = drafting->process;
    bool can_throw = false;
    vector_for_each(file, files) {
        const struct hook_plan *plan = hooks_of(process, *file);
        if (plan->obstacle)
            return fail(-ENOTSUP, "%s", plan->obstacle);
        vector_for_each(hook, &plan->hooks)
            can_throw |= hook->allocator->can_throw;
    }
    TRY(find_lasting_code(drafting->blueprint, process));
    TRY(choose_pads(drafting, can_throw));
    size_t first_landing = drafting->blueprint->code.count;
    for (int rank = 0; rank <= 2; rank++)
        vector_for_each(mapping, address_space_mappings(process->address_space))
            if (mapping->file && file_list_has(files, mapping->file))
                TRY(hook_mapping(drafting, mapping, rank));
    list_pages(drafting->blueprint, drafting->space, first_landing);
    return 0;
}

int blueprint_make(struct blueprint *blueprint, const struct process *process, const struct stub *stub,
                   const struct free_space *space, const file_list *files)
{
    const struct stub_layout *layout = stub_file_layout();
    *blueprint = (struct blueprint){.base = stub->base ?: free_space_find_room(space, layout->size),
                                    .stack_top = space->stack_top};
    if (stub->base)
        blueprint->marks = *code_hooks(process->services->code, process->key.slot);
    if (!blueprint->base)
        return fail(-ENOSPC, "its addresses are all in use");
    const struct stub at_base = {blueprint->base};
    struct drafting drafting = {blueprint, process, stub, space,
                                .links = {at_base.base + layout->enter, at_base.base + layout->leave,
                                          STUB_LOCAL(&at_base, counters), at_base.base + layout->samples,
                                          STUB_GLOBAL(&at_base, cell_mask), SAMPLES_CELL_FACTOR}};
    int result = draft(&drafting, files);
    vector_free(&drafting.jumps);
    return result;
}

void blueprint_deinit(struct blueprint *blueprint)
{
    vector_free(&blueprint->pages);
    vector_free(&blueprint->code);
    vector_free(&blueprint->patches);
}
