#include "summary/loop_stacks.h"

#include "base/text.h"

/* Before 3.11 a function's name does not have its class. */
static bool is_method(const char *function, const char *name)
{
    const char *dot = strrchr(function, '.');
    return strcmp(dot ? dot + 1 : function, name) == 0;
}

/* `is_dispatching` says that the loop has come to call a task or a callback. */
static void go_inwards(const struct catalog *catalog, const struct frame *frame, struct loop_place *place,
                       bool *is_dispatching)
{
    const char *function = catalog_string(catalog, frame->function),
               *file = catalog_string(catalog, frame->file);
    place->function = frame->function;
    if (place->part == LOOP_UNKNOWN)
        place->part = LOOP_OUTSIDE;
    /* Packages and programs have folders of that name too, but not directly in the standard library's. */
    const char *folder = strstr(file, "/asyncio/"),
               *parent = folder ? memrchr(file, '/', folder - file) : NULL;
    bool is_asyncio = parent && (text_starts_with(parent, "/python3") || text_starts_with(parent, "/Lib/"));
    if (is_asyncio && place->part == LOOP_OUTSIDE && is_method(function, "_run_once")) {
        place->part = LOOP_ITSELF;
    } else if (is_asyncio && place->part != LOOP_TASK && strcmp(folder, "/asyncio/events.py") == 0 &&
               is_method(function, "_run")) {
        place->part = LOOP_ITSELF;
        *is_dispatching = true;
    } else if (!is_asyncio && place->part == LOOP_ITSELF && *is_dispatching) {
        place->part = LOOP_TASK;
        place->task = frame->function;
    }
}

static struct loop_place find_place(const struct catalog *catalog, struct stack stack)
{
    struct loop_place place = {LOOP_UNKNOWN};
    bool is_dispatching = false;
    for (uint32_t i = stack.depth; i-- > 0;) {
        module_id module = catalog_location(catalog, stack.locations[i])->module;
        const char *path = catalog_string(catalog, catalog_module(catalog, module)->path);
        if (strcmp(path, PYTHON_MODULE) == 0) {
            struct naming naming = catalog_naming_of(catalog, stack.locations[i]);
            if (naming.frame_count)
                go_inwards(catalog, naming.frames, &place, &is_dispatching);
        } else if (place.part == LOOP_OUTSIDE && strstr(path, "/uvloop/loop.")) {
            /* It is all native code, so any Python function inside it is one that it has called. */
            place.part = LOOP_ITSELF;
            is_dispatching = true;
        }
    }
    /* The loop may be in the part that is missing. */
    if (place.part == LOOP_OUTSIDE && stack.truncated)
        place.part = LOOP_UNKNOWN;
    return place;
}

struct loop_place loop_stacks_place(struct loop_stacks *stacks, const struct catalog *catalog, stack_id stack)
{
    while (stacks->places.count <= stack)
        (void)vector_add(&stacks->places);
    struct loop_place *place = &stacks->places.items[stack];
    if (place->part == LOOP_NOT_ASKED)
        *place = find_place(catalog, catalog_stack(catalog, stack));
    return *place;
}

void loop_stacks_deinit(struct loop_stacks *stacks)
{
    vector_free(&stacks->places);
}
