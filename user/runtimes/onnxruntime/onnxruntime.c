/*
 * ONNX Runtime: each node's kernel is a step inside one for the run, its arena is a domain, and the block in
 * which it lays out a run's tensors is a plan. Its files are stripped, so each function is found by its class
 * or by one of its messages, and each offset in the code that uses it.
 */
#include <inttypes.h>

#include "binary/nameless.h"
#include "probes/allocator_catalog.h"
#include "runtimes/runtime.h"

enum {
    CLASS_KERNEL_STEP,
    CLASS_ARENA,
    CLASS_PLAIN_ALLOCATOR,
    CLASS_COUNT
};

static const char *const class_names[CLASS_COUNT] = {
    "N11onnxruntime16LaunchKernelStepE", "N11onnxruntime8BFCArenaE", "N11onnxruntime12CPUAllocatorE"};

enum {
    FIRST_METHOD = 2, /* after the destructors: an execution step's Execute, and an allocator's Alloc */
    /* OpKernelInfo begins with a table and its node, and a Node with its index and its name. */
    NODE_IN_INFO = 8,
    NAME_IN_NODE = 8,
    LENGTH_IN_STRING = 8
};

/* Python's module has a copy of the runtime of its own. */
static bool is_in(struct binary *binary)
{
    return binary_find_symbol(binary, "OrtGetApiBase") ||
           binary_find_symbol(binary, "PyInit_onnxruntime_pybind11_state");
}

/* NULL if no function starts there. */
static const struct symbol *function_at(struct planner *planner, uint64_t address, const char *name)
{
    struct symbol *function = planner_context(planner, sizeof(*function));
    return nameless_function(planner->binary, address, name, function) ? function : NULL;
}

static struct operand text_from(uint8_t base, int32_t first, int32_t second, int32_t third)
{
    return (struct operand){.source = OPERAND_REGISTER,
                            .base = base,
                            .load_count = 3,
                            .is_string = true,
                            .load_offsets = {first, second, third}};
}

/*
 * ExecuteKernel is given only the node's index. It looks up the kernel, and at once goes through the kernel's
 * info to its definition, which begins with the operator's name. So the step begins just after that.
 */
static bool plan_kernels(struct planner *planner, const struct vtable *kernel_step)
{
    const struct symbol *caller = function_at(planner, kernel_step->slots[FIRST_METHOD], "Execute");
    const struct symbol *function =
        function_at(planner, clues_first_callee(planner->binary, caller), "onnxruntime::ExecuteKernel");
    struct element_clue kernel;
    if (!clues_array_element(planner->binary, function, &kernel))
        return false;
    const struct step_style style = {
        .name = EXPRESSION_TEXT(0, 0), .scope = STEP_SCOPE_PROCESS, .ends_cheaply = true};
    struct probe *begin = plan_function_step_from(planner, function, &kernel.place, "ONNX operator", &style);
    if (begin) {
        begin->site.operands[0] = text_from(kernel.element, kernel.offsets[0], kernel.offsets[1], 0);
        begin->site.operands[1] = text_from(kernel.element, kernel.offsets[0], NODE_IN_INFO, NAME_IN_NODE);
        probe_check_text_lengths(begin, LENGTH_IN_STRING);
    }
    return true;
}

enum {
    PATTERN_TABLE, /* of the object that is called */
    PATTERN_PROBE,
    PATTERN_BYTES
};

/* The tables of the allocators, as distances from the probe. */
struct pattern_call {
    uint64_t arena, plain;
};

static void label_pattern(const struct probe *probe, const struct probe_hit *hit, struct probe_labels *labels)
{
    const struct pattern_call *call = probe->context;
    uint64_t table = hit->values[PATTERN_TABLE] - hit->values[PATTERN_PROBE];
    labels->is_hidden = table != call->arena && table != call->plain;
    labels->arena_bytes = hit->values[PATTERN_BYTES];
    snprintf(labels->name, sizeof(labels->name), "%s", probe->name);
    /* There is a pattern for each set of input shapes, which only its size tells apart here. */
    snprintf(labels->detail, sizeof(labels->detail), "%" PRIu64 " bytes", labels->arena_bytes);
}

/* Whether it calls an object's first method with one more argument, as `allocator->Alloc(size)` does. */
static bool may_call_alloc(const instruction_list *list, const struct instruction *call)
{
    const uint8_t *arguments = architecture_x86.argument_registers;
    const ptrdiff_t look_back = 3;
    uint64_t written = 0;
    for (const struct instruction *before = call;
         before > list->items && call - before < look_back && (--before)->flow == FLOW_NEXT;)
        written |= before->written;
    return call->flow == FLOW_CALL && call->is_probeable && call->has_field &&
           call->field_offset == FIRST_METHOD * sizeof(uint64_t) && written & REGISTER_BIT(arguments[1]) &&
           !(written & REGISTER_BIT(arguments[2]));
}

/* The constructor of a run's ExecutionFrame takes the block. Each hit shows whether it calls an allocator. */
static bool plan_patterns(struct planner *planner, const struct symbol *constructor,
                          const struct vtable *vtables)
{
    const uint8_t *arguments = architecture_x86.argument_registers;
    instruction_list list = clues_instructions(planner->binary, constructor);
    size_t others = planner->plan->probes.count;
    vector_for_each(instruction, &list) {
        uint64_t address = instruction->address;
        struct probe *probe = vtables[CLASS_ARENA].address && may_call_alloc(&list, instruction)
                                  ? planner_add(planner, address, ACTION_REPORT, "memory pattern")
                                  : NULL;
        if (!probe)
            continue;
        struct pattern_call *call = planner_context(planner, sizeof(*call));
        *call = (struct pattern_call){vtables[CLASS_ARENA].address - address,
                                      vtables[CLASS_PLAIN_ALLOCATOR].address - address};
        probe->role = ROLE_PLAN;
        probe->label = label_pattern;
        probe->context = call;
        probe->site.flags = SITE_STEPPED;
        probe->site.operands[PATTERN_TABLE] = (struct operand){OPERAND_REGISTER, instruction->field_base};
        probe->site.operands[PATTERN_PROBE] = (struct operand){OPERAND_REGISTER, architecture_x86.ip};
        probe->site.operands[PATTERN_BYTES] = (struct operand){OPERAND_REGISTER, arguments[1]};
    }
    vector_free(&list);
    return planner->plan->probes.count > others;
}

static void note_unknown(struct planner *planner, const char *what)
{
    planner_note(planner,
                 "%s is not a build of ONNX Runtime whose %s heapstep can find, so those are not shown.",
                 binary_path(planner->binary), what);
}

static void plan(struct planner *planner)
{
    static const char *const texts[] = {"model_run", "Allocation of memory pattern buffer for "};
    uint64_t users[ARRAY_SIZE(texts)];
    struct vtable vtables[CLASS_COUNT];
    nameless_find_users(planner->binary, texts, ARRAY_SIZE(texts), users);
    nameless_find_vtables(planner->binary, class_names, CLASS_COUNT, vtables);

    const struct symbol *run = function_at(planner, users[0], "onnxruntime::InferenceSession::Run");
    if (run)
        plan_function_step(planner, run, "session.run",
                           &(struct step_style){.scope = STEP_SCOPE_PROCESS, .is_run = true});
    else
        note_unknown(planner, "runs");
    if (!plan_kernels(planner, &vtables[CLASS_KERNEL_STEP]))
        note_unknown(planner, "operators");
    if (!plan_patterns(planner, function_at(planner, users[1], "ExecutionFrame"), vtables))
        note_unknown(planner, "memory patterns");
}

/* Whether the function can end by jumping to free, or to operator delete. */
static bool ends_in_free(struct planner *planner, uint64_t address)
{
    const struct symbol *function = function_at(planner, address, "Free");
    exit_placements exits = {0};
    bool is_found = false;
    if (function && placement_find_exits(planner->binary, function, &exits) >= 0) {
        vector_for_each(exit, &exits) {
            const char *name = exit->is_tail_jump ? placement_import_jumped_to(planner->binary, exit) : NULL;
            is_found |= name && (strcmp(name, "free") == 0 || text_starts_with(name, "_ZdlPv"));
        }
    }
    vector_free(&exits);
    return is_found;
}

/* Versions add methods before it, but it stays just before Reserve, and the plain allocator's frees. */
static uint64_t find_free(struct planner *planner, const struct vtable *vtables, uint64_t reserve)
{
    for (size_t slot = FIRST_METHOD + 1; reserve && slot + 1 < VTABLE_SLOTS; slot++)
        if (vtables[CLASS_ARENA].slots[slot + 1] == reserve &&
            ends_in_free(planner, vtables[CLASS_PLAIN_ALLOCATOR].slots[slot]))
            return vtables[CLASS_ARENA].slots[slot];
    return 0;
}

static void plan_allocator(struct planner *planner)
{
    static const char *const texts[] = {"Extending BFCArena for ", "Reserving memory in BFCArena for "};
    uint64_t users[ARRAY_SIZE(texts)];
    struct vtable vtables[CLASS_COUNT];
    nameless_find_users(planner->binary, texts, ARRAY_SIZE(texts), users);
    nameless_find_vtables(planner->binary, class_names, CLASS_COUNT, vtables);

    /* Alloc only passes the call on, to a function that also serves the arena's other ways in. */
    const struct symbol *alloc = function_at(planner, vtables[CLASS_ARENA].slots[FIRST_METHOD], "Alloc");
    uint64_t inner = clues_first_callee(planner->binary, alloc) == users[0] ? users[0] : 0;
    const struct allocator_signature allocates = {.places[ALLOC_SIZE] = EXPRESSION_ARGUMENT(1)},
                                     frees = {true, .places[ALLOC_OLD_POINTER] = EXPRESSION_ARGUMENT(1)};
    const struct allocator_function functions[] = {
        {function_at(planner, inner, "onnxruntime::BFCArena::AllocateRawInternal"), allocates,
         .can_throw = true, .is_custom = true},
        {function_at(planner, users[1], "onnxruntime::BFCArena::Reserve"), allocates, .can_throw = true,
         .is_custom = true},
        {function_at(planner, find_free(planner, vtables, users[1]), "onnxruntime::BFCArena::Free"), frees,
         .is_custom = true},
    };
    plan_domain(planner, functions, ARRAY_SIZE(functions));
}

static const struct runtime onnxruntime = {
    .name = "onnxruntime",
    .summary = "each run and its operators, with the node's name as the id; the arena and its patterns",
    .is_in = is_in,
    .plan = plan,
    .domain = "onnxruntime",
    .plan_allocator = plan_allocator,
};
REGISTER(runtimes, onnxruntime);
