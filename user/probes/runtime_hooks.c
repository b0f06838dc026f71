/* Probes on the C library, the loader and language runtimes that every trace uses. */
#include <link.h>

#include "probes/allocator_catalog.h"
#include "probes/planner.h"

static const struct expression first_arguments[] = {{0, {.source = OPERAND_REGISTER}},
                                                    {1, {.source = OPERAND_REGISTER}},
                                                    {2, {.source = OPERAND_REGISTER}},
                                                    {3, {.source = OPERAND_REGISTER}}};

static struct probe *add_hook(struct planner *planner, const struct symbol *function,
                              enum probe_action action, unsigned argument_count)
{
    return planner_add_hook(planner, function, action, first_arguments, argument_count);
}

static void add_loader_hook(struct planner *planner)
{
    const struct symbol *function = planner_function(planner, "_dl_debug_state");
    const struct symbol *debug = binary_find_symbol(planner->binary, "_r_debug");
    struct probe *probe = add_hook(planner, function, ACTION_LOADER, 0);
    if (!probe || !debug)
        return;
    int64_t distance = (int64_t)(debug->address + offsetof(struct r_debug, r_state) - probe->address);
    if (distance == (int32_t)distance)
        probe->site.operands[0] = (struct operand){.source = OPERAND_REGISTER,
                                                   .base = REGISTER_IP,
                                                   .load_count = 1,
                                                   .load_offsets = {(int32_t)distance},
                                                   .size = 4};
}

/* Link-time optimisation inlines __rust_panic_cleanup into its one caller, std's panicking::...::cleanup. */
static bool is_rust_catch(const char *name)
{
    return text_ends_with(name, "__rust_panic_cleanup") ||
           (strstr(name, "3std9panicking") && strstr(name, "7cleanup") && !strstr(name, ".cold"));
}

static void add_catch_hooks(struct planner *planner)
{
    add_hook(planner, planner_function(planner, "__cxa_begin_catch"), ACTION_CATCH, 0);
    size_t count;
    const struct symbol *symbols = binary_symbols(planner->binary, &count), *last = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!symbols[i].is_function || (last && last->address == symbols[i].address) ||
            !is_rust_catch(symbols[i].name))
            continue;
        last = &symbols[i];
        add_hook(planner, last, ACTION_CATCH, 0);
    }
}

static bool has_c_library(struct planner *planner)
{
    return planner_function(planner, "__libc_start_main") != NULL;
}

void plan_process_hooks(struct planner *planner)
{
    add_loader_hook(planner);
    add_catch_hooks(planner);
    if (has_c_library(planner))
        add_hook(planner, planner_function(planner, "_exit"), ACTION_EXIT, 0);
}

void plan_regions(struct planner *planner)
{
    static const struct {
        const char *name;
        enum probe_action action;
        unsigned argument_count;
    } calls[] = {{"mmap", ACTION_MMAP, 4},
                 {"munmap", ACTION_MUNMAP, 2},
                 {"mremap", ACTION_MREMAP, 4},
                 {"brk", ACTION_BRK, 1}};

    /* tcmalloc replaces these functions with system calls of its own. Other wrappers call the C library's. */
    if (!has_c_library(planner) && allocator_family_of(planner->binary) != FAMILY_TCMALLOC)
        return;
    if (binary_is_go(planner->binary))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        struct probe *probe = add_hook(planner, planner_function(planner, calls[i].name), calls[i].action,
                                       calls[i].argument_count);
        if (probe)
            probe->site.flags |= SITE_RETURN_PROBE;
    }
}

void plan_heap_usdts(struct planner *planner)
{
    planner_add_usdts(planner, "otel_memory", "alloc", ACTION_SAMPLED_ALLOC, first_arguments, 3);
    planner_add_usdts(planner, "otel_memory", "free", ACTION_SAMPLED_FREE, first_arguments, 1);
}
