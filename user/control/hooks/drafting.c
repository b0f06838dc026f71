#include "control/hooks/drafting.h"

const struct hook_plan *drafting_plan(const struct drafting *drafting, struct file *file)
{
    const struct process *process = drafting->process;
    return file_plans_hooks(process->services->files, file, process->settings.options->probes);
}

/* A part of the code, whose bytes are at `address`. */
static bool is_blank_or_same(const struct stub *stub, uint64_t address, const struct machine_code *code,
                             struct span part)
{
    uint8_t now[LANDING_MAX_SIZE];
    if (!stub_read(stub, part.start, now + (part.start - address), part.end - part.start))
        return false;
    bool is_blank = true, is_same = true;
    for (size_t i = part.start - address; i < part.end - address; i++) {
        is_blank &= !now[i];
        is_same &= now[i] == code->bytes[i] || (code->site_at && i - code->site_at < sizeof(uint16_t));
    }
    return is_blank || is_same;
}

bool drafting_may_use(struct drafting *drafting, uint64_t address)
{
    enum page_use use = free_space_page_use(drafting->space, address);
    drafting->has_met_brk |= use == PAGE_NEEDED_BY_BRK;
    return use == PAGE_FREE || use == PAGE_OF_LANDINGS;
}

bool drafting_place(struct drafting *drafting, uint64_t address, struct machine_code code)
{
    struct span span = {address, address + code.size};
    vector_for_each(other, &drafting->blueprint->code)
        if (spans_overlap(span, (struct span){other->address, other->address + other->code.size}))
            return false;
    for (uint64_t start = span.start, end; start < span.end; start = end) {
        end = MIN(span.end, roundup(start + 1, COPY_PAGE));
        if (!drafting_may_use(drafting, start) ||
            (free_space_page_use(drafting->space, start) == PAGE_OF_LANDINGS &&
             !is_blank_or_same(drafting->stub, address, &code, (struct span){start, end})))
            return false;
    }
    if (code.size)
        vector_push(&drafting->blueprint->code, (struct placed_code){address, code});
    return code.size != 0;
}

int drafting_fail(const struct drafting *drafting, const char *name, struct file *file)
{
    return fail(-ENOSPC, "a hook on %s in %s would land %s", name, file_path(file),
                drafting->has_met_brk ? "in the way of brk" : "on memory that is in use");
}
