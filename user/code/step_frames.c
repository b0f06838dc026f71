#include "code/step_frames.h"

#include "binary/instruction.h"
#include "code/files_private.h"

/* A frame in a file that has steps. All zeros is any other frame. */
struct step_frame {
    const struct file_plan *plan;
    struct binary *binary;
    uint64_t address;
    const struct symbol *function; /* or NULL */
};

static struct step_frame frame_at(const struct address_space *space, const struct probe_request *request,
                                  const struct location *location)
{
    vector_for_each(mapping, address_space_mappings(space)) {
        const struct file *file = mapping->file;
        if (!file || file->module != location->module)
            continue;
        vector_for_each(plan, &file->plans)
            if ((*plan)->request == request && (*plan)->groups >> GROUP_FIRST_STEP)
                return (struct step_frame){*plan, file->binary, location->address,
                                           binary_function_at(file->binary, location->address)};
    }
    return (struct step_frame){0};
}

/* The function that the frame is calling, if the call is a direct one; or NULL. */
static const struct symbol *callee_of(const struct step_frame *frame)
{
    const uint64_t return_address = frame->address + 1, call_lengths[] = {5, 4}; /* x86-64 and arm64 */
    for (size_t i = 0; i < ARRAY_SIZE(call_lengths); i++) {
        uint64_t start = return_address - call_lengths[i];
        AUTO_CODE struct code code = code_read(frame->binary, start, return_address);
        struct instruction call;
        if (code_decode(&code, start, &call) && call.flow == FLOW_CALL && call.target &&
            call.length == call_lengths[i])
            return binary_function_at(frame->binary, call.target);
    }
    return NULL;
}

/* The compiler moves the unlikely paths of `name` into `name.cold`. */
static const struct symbol *whole_function(const struct step_frame *frame)
{
    const char *name = frame->function ? frame->function->name : "", *suffix = strstr(name, ".cold");
    AUTO_FREE char *whole = suffix ? xasprintf("%.*s", (int)(suffix - name), name) : NULL;
    return whole ? binary_find_symbol(frame->binary, whole) : frame->function;
}

struct entry_list {
    const struct probe **items;
    size_t count, capacity;
};

/* Adds the function's entry probes, but not one that a thread at `address` has yet to pass. */
static void add_entries(struct entry_list *list, const struct file_plan *plan, const struct symbol *function,
                        uint64_t address)
{
    if (!plan || !function)
        return;
    vector_for_each(probe, &plan->plan.probes)
        if (probe->role == ROLE_FUNCTION_BEGIN && probe->address - function->address < function->size &&
            (address < function->address || address > probe->address) && list->count < list->capacity)
            list->items[list->count++] = probe;
}

size_t step_frames_find(const struct address_space *space, const struct catalog *catalog,
                        const struct probe_request *request, stack_id stack, const struct probe **entries,
                        size_t capacity)
{
    struct entry_list list = {entries, 0, capacity};
    struct stack frames = catalog_stack(catalog, stack);
    struct step_frame caller = {0};
    for (uint32_t i = frames.depth; i-- > 0;) {
        struct step_frame frame = frame_at(space, request, catalog_location(catalog, frames.locations[i]));
        const struct symbol *function = whole_function(&frame),
                            *callee = caller.plan ? callee_of(&caller) : NULL;
        /* A function that has ended in a jump to another has no frame, but its caller's call tells of it. */
        if (callee && (!function || frame.binary != caller.binary || function->address != callee->address))
            add_entries(&list, caller.plan, callee, 0);
        add_entries(&list, frame.plan, function, frame.address);
        caller = frame;
    }
    return list.count;
}
