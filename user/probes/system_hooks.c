/* Probes on the C library, the loader and language runtimes that every trace uses. */
#include <link.h>

#include "abi/hooks.h"
#include "binary/callers.h"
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

static void read_loader_state(struct planner *planner, struct probe *probe)
{
    const struct symbol *debug = binary_find_symbol(planner->binary, "_r_debug");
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

/*
 * Debuggers keep a breakpoint of their own on this function. A probe there would hide the libraries from
 * them, and they would take its trap for the original code and put that back when they leave. So in glibc's
 * loader the probes go on its calls.
 */
static void add_loader_hooks(struct planner *planner)
{
    const struct symbol *function = planner_function(planner, "_dl_debug_state");
    call_sites sites = {0};
    if (function && text_starts_with(binary_soname(planner->binary), "ld-linux") &&
        callers_find(planner->binary, function, &sites)) {
        vector_for_each(site, &sites)
            read_loader_state(planner, planner_add(planner, *site, ACTION_LOADER, function->name));
    } else {
        read_loader_state(planner, add_hook(planner, function, ACTION_LOADER, 0));
    }
    vector_free(&sites);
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
    AUTO(symbol_list_free) symbol_list candidates = binary_plain_symbols_with(planner->binary, "panic");
    const struct symbol *last = NULL;
    vector_for_each(symbol, &candidates) {
        if (!(*symbol)->is_function || (last && last->address == (*symbol)->address) ||
            !is_rust_catch((*symbol)->name))
            continue;
        last = *symbol;
        add_hook(planner, last, ACTION_CATCH, 0);
    }
}

static bool has_c_library(struct planner *planner)
{
    return planner_function(planner, "__libc_start_main") != NULL;
}

/*
 * Every thread of glibc's but the first calls this as it ends. Before Linux 6.12, no probe can be placed on
 * the instruction at which a thread is parked, so there are two sets, to be used in turn: its entry, and its
 * exits.
 */
static void add_thread_end_hooks(struct planner *planner)
{
    const struct symbol *function = planner_function(planner, "__call_tls_dtors");
    exit_placements exits = {0};
    if (add_hook(planner, function, ACTION_THREAD_END, 0))
        placement_find_exits(planner->binary, function, &exits);
    vector_for_each(exit, &exits) {
        struct probe *probe = planner_add(planner, exit->address, ACTION_THREAD_END, function->name);
        if (probe)
            probe->pair = 1;
    }
    vector_free(&exits);
}

void plan_process_hooks(struct planner *planner)
{
    add_loader_hooks(planner);
    add_catch_hooks(planner);
    /* Before glibc 2.34 this has a library of its own. */
    if (has_c_library(planner) || text_starts_with(binary_soname(planner->binary), "libpthread."))
        add_hook(planner, planner_function(planner, "pthread_exit"), ACTION_THREAD_EXIT, 0);
    if (!has_c_library(planner))
        return;
    add_hook(planner, planner_function(planner, "_exit"), ACTION_EXIT, 0);
    add_hook(planner, planner_function(planner, "ptrace"), ACTION_PTRACE, 1);
    add_hook(planner, planner_function(planner, "prctl"), ACTION_PRCTL, 2);
    add_thread_end_hooks(planner);
}

void plan_stub_probe(struct planner *planner, const char *name)
{
    if (strcmp(binary_soname(planner->binary), HOOKS_SONAME) == 0)
        planner_add_usdts(planner, "heapstep_hooks", name, ACTION_HOOK, first_arguments, 1);
}

void plan_hook_support(struct planner *planner)
{
    plan_stub_probe(planner, "report");
    /* The parent of a forking server may allocate nothing, but its children should be born with hooks. */
    const struct symbol *fork = planner->plan->allocators.count ? planner_function(planner, "fork") : NULL;
    if (fork && has_c_library(planner))
        planner_add_entry(planner, fork, ACTION_LOAN, fork->name, NULL, 0);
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
