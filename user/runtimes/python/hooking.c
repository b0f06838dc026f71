#include "runtimes/python/hooking.h"

#include "abi/frame_steps.h"
#include "abi/hooks.h"
#include "base/clock.h"

#define MAIN_MODULE "__main__."

enum {
    LONGEST_PATTERN = 200,
    /* Of a code object, after its header. */
    FLAGS_BEFORE_3_11 = 20,
    FLAGS_AFTER_3_11 = 32
};

int python_check_step(const char *pattern)
{
    if (!*pattern || strlen(pattern) > LONGEST_PATTERN)
        return fail(-EINVAL,
                    "a Python step needs a name of 1 to %d bytes, as in py:handle or py:shop.Cart.add",
                    LONGEST_PATTERN);
    if (strpbrk(pattern, "[:/ ()") || *pattern == '.' || text_ends_with(pattern, "."))
        return fail(-EINVAL, "write a Python step as py:handle, py:Cart.add or py:shop.cart.Cart.add; it may "
                             "have the wildcards * and ?");
    return 0;
}

/* A probe that the kernel single-steps leaves its thread where it cannot be borrowed. */
static void add_loan_at_entry(struct planner *planner, const char *name, bool is_for_commands)
{
    const struct symbol *function = planner_function(planner, name);
    struct probe *probe = function ? planner_add_entry(planner, function, ACTION_LOAN, name, NULL, 0) : NULL;
    if (probe)
        probe->is_for_commands = is_for_commands;
    if (probe && probe->site.flags & SITE_STEPPED)
        planner_truncate(planner, planner->plan->probes.count - 1);
}

/*
 * At each of these a thread holds the GIL. It is about to run Python code, or to block, or has just woken;
 * and one that only computes still frees objects. Without a GIL, changing the loop stops all other threads,
 * which must not be tried from inside the allocator.
 */
void python_plan_loans(struct planner *planner)
{
    struct python_build build;
    if (!python_is_in(planner->binary) || python_find_build(planner->binary, &build) < 0)
        return;
    add_loan_at_entry(planner, PYTHON_LOOP, true);
    add_loan_at_entry(planner, "PyEval_SaveThread", true);
    if (!build.is_free_threaded)
        add_loan_at_entry(planner, "PyObject_Free", false);
    const struct symbol *waking = planner_function(planner, "PyEval_RestoreThread");
    exit_placements exits = {0};
    if (waking)
        placement_find_exits(planner->binary, waking, &exits);
    vector_for_each(exit, &exits)
        if (exit->is_emulated && !exit->is_tail_jump)
            planner_add(planner, exit->address, ACTION_LOAN, waking->name);
    vector_free(&exits);
}

static void label_notice(const struct probe *probe, const struct probe_hit *hit, struct probe_labels *labels)
{
    static const char *const texts[PYTHON_NOTICE_COUNT] = {
        [PYTHON_LOOP_IS_TAKEN] =
            "A debugger or torch.compile has replaced Python's loop, so no Python step is "
            "seen. From Python 3.12 they can work together.",
        [PYTHON_MONITORING_FAILED] =
            "Python's sys.monitoring refused heapstep, or had no tool id to spare, so "
            "no Python step is seen.",
        [PYTHON_TOO_DEEP] =
            "Python steps were missed during a deep recursion, which would have overflowed the "
            "stack of Python 3.11 while it is watched. Later versions have no such limit.",
        [PYTHON_MAY_BE_INLINED] =
            "Python 3.11 calls a busy __getitem__ in a way that cannot be seen, so some of "
            "its steps may be missed.",
    };
    (void)probe;
    snprintf(labels->name, sizeof(labels->name), "%s",
             texts[hit->values[FRAME_KEY_OPERAND] % ARRAY_SIZE(texts)]);
}

/* Its probes are in the stub. */
void python_plan_step(struct planner *planner, const struct step_spec *spec)
{
    static const enum probe_role roles[PYTHON_TRAP_COUNT] = {[PYTHON_TRAP_ENTER] = ROLE_FRAME_ENTER,
                                                             [PYTHON_TRAP_LEAVE] = ROLE_FRAME_LEAVE,
                                                             [PYTHON_TRAP_NOTICE] = ROLE_NOTICE};
    const uint8_t first_argument = 5, second_argument = 4; /* rdi and rsi; only x86-64 has a stub */
    if (strcmp(binary_soname(planner->binary), HOOKS_SONAME) != 0)
        return;
    /* That of another version of heapstep may lack them. */
    const struct symbol *traps = planner_function(planner, "python_traps");
    for (unsigned trap = 0; traps && trap < PYTHON_TRAP_COUNT; trap++) {
        uint64_t address = traps->address + (planner->group * PYTHON_TRAP_COUNT + trap) * PYTHON_TRAP_SIZE;
        struct probe *probe = planner_add(planner, address, ACTION_REPORT, spec->interpreted_name);
        if (!probe)
            return;
        probe->role = roles[trap];
        probe->scope = spec->style.scope;
        probe->site.operands[FRAME_KEY_OPERAND] = (struct operand){OPERAND_REGISTER, second_argument};
        if (trap == PYTHON_TRAP_NOTICE)
            probe->label = label_notice;
        else
            probe->site.operands[FRAME_KIND_OPERAND] =
                (struct operand){OPERAND_REGISTER, first_argument, .is_string = true};
    }
}

static const struct symbol *find_import(struct binary *binary, const char *name, const char *newer_name)
{
    return binary_find_symbol(binary, name) ?: newer_name ? binary_find_symbol(binary, newer_name) : NULL;
}

int python_check_imports(struct binary *binary)
{
#define CHECK_IMPORT(member, name, newer_name)                                                               \
    if (!find_import(binary, name, newer_name))                                                              \
        return fail(-ENOENT, "does not export %s", name);
    FOR_EACH_PYTHON_IMPORT(CHECK_IMPORT)
    return 0;
}

static void list_patterns(const struct probe_request *request, char *out)
{
    _Static_assert(MAX_INTERPRETED_STEPS * (LONGEST_PATTERN + 2) < PYTHON_PATTERN_ROOM, "patterns");
    for (unsigned group = GROUP_FIRST_STEP; group < GROUP_LIMIT; group++) {
        const char *pattern = probe_request_interpreted_name(request, group);
        /* The stub knows a module by its file, and a script's may have any name. */
        if (pattern && text_starts_with(pattern, MAIN_MODULE))
            pattern += strlen(MAIN_MODULE);
        if (pattern)
            out += sprintf(out, "%c%s", group, pattern) + 1;
    }
}

void python_describe_hooks(struct binary *binary, const struct python_build *build, uint64_t bias,
                           const struct probe_request *request, struct python_description *description)
{
    description->layout = python_layout_at(build, bias);
#define FILL_IMPORT(member, name, newer_name)                                                                \
    description->member = find_import(binary, name, newer_name)->address + bias;
    FOR_EACH_PYTHON_IMPORT(FILL_IMPORT)
    description->salt = clock_now_ns();
    description->code_flags =
        build->layout.object_length + (build->layout.minor < 11 ? FLAGS_BEFORE_3_11 : FLAGS_AFTER_3_11);
    description->is_free_threaded = build->is_free_threaded;
    list_patterns(request, description->patterns);
}
