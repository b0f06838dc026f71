#include "control/hooks/lifting.h"

#include <sys/mman.h>

#include "code/address_space.h"
#include "code/file_plans.h"
#include "control/hooks/patches.h"

static bool is_shared_with_other_group(const struct probe_plan *plan, const struct probe *probe)
{
    vector_for_each(other, &plan->probes)
        if (other->address == probe->address && other->site.group != probe->site.group)
            return true;
    return false;
}

/* The kernel puts the breakpoints of such a tracer into every mapping of the code, and so into ours. */
static bool may_be_traced_everywhere(const struct binary *binary, uint64_t file_offset)
{
    uint8_t *page = mmap(NULL, COPY_PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, binary_fd(binary),
                         (off_t)(file_offset / COPY_PAGE * COPY_PAGE));
    if (page == MAP_FAILED)
        return true;
    bool has_breakpoint = page[file_offset % COPY_PAGE] == BREAKPOINT;
    munmap(page, COPY_PAGE);
    return has_breakpoint;
}

static int lift(const struct stub *stub, struct binary *binary, const struct probe *probe, uint64_t address)
{
    uint8_t found, original;
    if (!stub_read(stub, address, &found, 1) || !binary_read(binary, probe->address, &original, 1))
        return fail(-EIO, "its code cannot be read");
    if (found != BREAKPOINT || may_be_traced_everywhere(binary, probe->file_offset))
        return 0;
    return stub_write(stub, address, &original, 1);
}

int lifting_lift(const struct process *process, const struct stub *stub, struct file *file, unsigned group)
{
    const struct probe_plan *plan = &process_plan(process, file)->plan;
    vector_for_each(mapping, address_space_mappings(process->address_space)) {
        if (mapping->file != file)
            continue;
        vector_for_each(probe, &plan->probes) {
            uint64_t address = probe->address + mapping->bias;
            if (probe->site.group == group && address >= mapping->start && address < mapping->end &&
                !is_shared_with_other_group(plan, probe))
                TRY(lift(stub, file_binary(file), probe, address));
        }
    }
    return 0;
}
