#include "control/hooks/blueprint.h"

#include "code/code.h"
#include "control/hooks/drafting.h"
#include "inprocess/samples.h"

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

static bool take_pad(struct drafting *drafting, const struct mapping *mapping, unsigned domain)
{
    const struct pad *pads = file_pads(mapping->file, domain + 1);
    if (!pads)
        return false;
    struct pad *pad = &drafting->pads[domain];
    *pad = pads[domain];
    pad->address += mapping->bias;
    return pad->address >= mapping->start && pad->address < mapping->end;
}

/* A domain gets the same pad whichever others there are, since a library that is loaded later may add one. */
static int choose_pad(struct drafting *drafting, unsigned domain, bool can_throw)
{
    struct blueprint *blueprint = drafting->blueprint;
    bool is_found = false;
    for (int pass = 0; pass < 2; pass++)
        vector_for_each(mapping, address_space_mappings(drafting->process->address_space))
            if (!is_found && stays_mapped(mapping) && is_c_library(mapping->file) == (pass == 0) &&
                (pass == 0 || !file_is_system_runtime(mapping->file)))
                is_found = take_pad(drafting, mapping, domain);
    if (!is_found && can_throw)
        return fail(-ENOTSUP, "its allocator may throw, and its code has no place from which to call that");
    struct pad *pad = &drafting->pads[domain];
    if (!is_found) {
        *pad = stub_file_layout()->spare_pads[domain];
        pad->address += blueprint->base;
    }
    blueprint->marks.pads[domain] = pad->address + PAD_CALL_SIZE - 1;
    vector_push(&drafting->jumps, (struct span){pad->address, pad->address + PAD_SIZE});
    vector_push(&blueprint->code, (struct placed_code){pad->address, landing_generate_pad()});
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

static int prepare_for_functions(struct drafting *drafting, const file_list *files)
{
    bool can_throw = false;
    unsigned domains = 1;
    vector_for_each(file, files) {
        const struct hook_plan *plan = drafting_plan(drafting, *file);
        if (plan->allocator_obstacle)
            return fail(-ENOTSUP, "%s", plan->allocator_obstacle);
        vector_for_each(hook, &plan->hooks) {
            can_throw |= hook->allocator->can_throw;
            domains |= 1U << hook->allocator->domain;
        }
    }
    for (unsigned domain = 0; domain < MAX_DOMAINS; domain++)
        if (domains >> domain & 1)
            TRY(choose_pad(drafting, domain, can_throw));
    return 0;
}

static int draft(struct drafting *drafting, unsigned group, const file_list *files)
{
    struct blueprint *blueprint = drafting->blueprint;
    if (group == GROUP_HEAP)
        TRY(prepare_for_functions(drafting, files));
    TRY(find_lasting_code(blueprint, drafting->process));
    blueprint->has_errand = group == GROUP_INTERPRETER;
    if (blueprint->has_errand) {
        uint64_t address = STUB_GLOBAL(&(struct stub){blueprint->base}, interpreter.is_on);
        vector_push(&blueprint->patches,
                    (struct patch){{address, false, true}, address, true, GROUP_INTERPRETER});
        return 0;
    }
    size_t first_landing = blueprint->code.count;
    TRY((group == GROUP_HEAP ? function_patches_draft : marker_patches_draft)(drafting, files));
    list_pages(blueprint, drafting->space, first_landing);
    vector_for_each(patch, &blueprint->patches)
        patch->group = (uint8_t)group;
    return 0;
}

int blueprint_make(struct blueprint *blueprint, const struct process *process, const struct stub *stub,
                   const struct free_space *space, unsigned group, const file_list *files)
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
                                          at_base.base + layout->marker, STUB_LOCAL(&at_base, counters),
                                          at_base.base + layout->samples, STUB_GLOBAL(&at_base, cell_mask),
                                          SAMPLES_CELL_FACTOR}};
    int result = draft(&drafting, group, files);
    vector_free(&drafting.jumps);
    return result;
}

void blueprint_deinit(struct blueprint *blueprint)
{
    vector_free(&blueprint->pages);
    vector_free(&blueprint->code);
    vector_free(&blueprint->patches);
}
