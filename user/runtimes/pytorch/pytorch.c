/*
 * PyTorch: its costly operators are steps, and its tensors' memory is a domain.
 *
 * No one function surrounds every operator. A RecordFunction callback would see them all, but it would have
 * to be registered by code of ours in the process, and would go on being called if heapstep were killed. So
 * the probes go on the operators' own exported entries, which needs no knowledge of any layout either.
 */
#include "probes/allocator_catalog.h"
#include "runtimes/pytorch/operators.h"
#include "runtimes/runtime.h"

/* These are in libtorch_cpu, libc10 and libtorch_python. */
static const char run_script[] = "_ZN5torch3jit13GraphFunction3runERSt6vectorIN3c106IValueESaIS4_EE";
static const char alloc_cpu[] = "_ZN3c109alloc_cpuEm";
static const char set_grad_from_python[] = "_ZN5torch8autogradL16set_grad_enabledEP7_objectS2_S2_";

static const struct step_style with_workers = {.scope = STEP_SCOPE_PROCESS, .ends_cheaply = true};

static bool is_python_part(const struct binary *binary)
{
    return strcmp(binary_soname(binary), "libtorch_python.so") == 0;
}

static bool is_in(struct binary *binary)
{
    return binary_find_symbol(binary, run_script) || binary_find_symbol(binary, alloc_cpu) ||
           is_python_part(binary);
}

/* Later versions have one more flag. */
static void plan_backward(struct planner *planner)
{
    static const char execute[] =
        "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_";
    AUTO_FREE char *later = xasprintf("%sb", execute);
    const struct symbol *function = planner_function(planner, execute) ?: planner_function(planner, later);
    if (function)
        plan_function_step(planner, function, "torch backward", &with_workers);
    else
        planner_note(planner, "In this build of PyTorch, the backward pass is not a step.");
}

static void plan_operators(struct planner *planner)
{
    AUTO(symbol_list_free) symbol_list entries = binary_symbols_with(planner->binary, PYTORCH_ENTRY_PREFIX);
    const struct symbol *last = NULL;
    vector_for_each(entry, &entries) {
        const char *name = (*entry)->is_function ? pytorch_operator_of((*entry)->name) : NULL;
        if (!name || (last && last->address == (*entry)->address))
            continue;
        AUTO_FREE char *kind = xasprintf("aten::%s", name);
        plan_function_step(planner, last = *entry, kind, &with_workers);
    }
    plan_backward(planner);
    plan_function_step(planner, planner_function(planner, run_script), "TorchScript run", &with_workers);
    planner_note(
        planner,
        "PyTorch's steps are %zu common operators. Views, other operators, and calls from compiled code "
        "count in the step around them; add one with --step 'libtorch_cpu:at::_ops::NAME::call'.",
        pytorch_operator_count());
}

/*
 * An eager model has no function of its own outside Python, but a server runs it inside a block that turns
 * gradients off. A probe sees each new setting, and the step lasts while the bits of `mask` have that
 * `value`.
 */
struct mode {
    const char *kind;
    unsigned pair;
    uint8_t mask, value;
};

static void label_mode(const struct probe *probe, const struct probe_hit *hit, struct probe_labels *labels)
{
    const struct mode *mode = probe->context;
    bool is_on = (hit->values[0] & mode->mask) == mode->value;
    labels->is_hidden = is_on != (probe->role == ROLE_MARKER_BEGIN);
    snprintf(labels->name, sizeof(labels->name), "%s", mode->kind);
}

/* The plan's last probe, whose operand is the setting, becomes the step's end, and gets a twin for its begin.
 */
static void make_mode_step(struct planner *planner, const struct mode *mode)
{
    struct probe *end = vector_last(&planner->plan->probes);
    end->role = ROLE_MARKER_END;
    end->pair = mode->pair;
    end->label = label_mode;
    end->context = mode;
    end->site.flags &= ~SITE_ENTRY;
    struct probe begin = *end;
    begin.role = ROLE_MARKER_BEGIN;
    begin.name = xstrdup(mode->kind);
    begin.scope = STEP_SCOPE_PROCESS;
    begin.is_outermost_only = true;
    vector_push(&planner->plan->probes, begin);
}

static bool calls(struct binary *binary, const struct instruction *call, const char *name)
{
    const char *callee = call->is_probeable ? clues_import_called(binary, call) : NULL;
    return callee && strcmp(callee, name) == 0;
}

/* Operators set this flag too, for a moment, so only the call that Python makes is probed. */
static void plan_no_grad(struct planner *planner, const struct symbol *function)
{
    static const struct mode no_grad = {"torch.no_grad", .pair = 1, .mask = 0xff, .value = 0};
    instruction_list list = clues_instructions(planner->binary, function);
    size_t others = planner->plan->probes.count;
    vector_for_each(call, &list) {
        struct probe *probe = calls(planner->binary, call, "_ZN3c108GradMode11set_enabledEb")
                                  ? planner_add(planner, call->address, ACTION_REPORT, no_grad.kind)
                                  : NULL;
        if (!probe)
            continue;
        probe->site.flags = call->is_emulated ? 0 : SITE_STEPPED;
        probe->site.operands[0] = (struct operand){OPERAND_REGISTER, architecture_x86.argument_registers[0]};
        make_mode_step(planner, &no_grad);
    }
    if (planner->plan->probes.count == others)
        planner_note(planner, "In this build of PyTorch, torch.no_grad is not a step.");
    vector_free(&list);
}

/* The state is four flags, of which this mode alone sets the second and clears the rest. */
static void plan_inference_mode(struct planner *planner)
{
    static const struct mode inference = {"torch.inference_mode", .pair = 2, .mask = 0xf, .value = 2};
    const struct symbol *function = planner_function(planner, "_ZN3c1013AutogradState13set_tls_stateES0_");
    int32_t offset;
    /* In some versions the state holds more, and is passed by its address. */
    if (!function || clues_lowest_field(planner->binary, function, 0, &offset))
        planner_note(planner, "In this build of PyTorch, torch.inference_mode is not a step.");
    else if (planner_add_entry(planner, function, ACTION_REPORT, inference.kind, &EXPRESSION_ARGUMENT(0), 1))
        make_mode_step(planner, &inference);
}

static void plan(struct planner *planner)
{
    if (planner_function(planner, run_script))
        plan_operators(planner);
    if (planner_function(planner, alloc_cpu))
        plan_inference_mode(planner);
    if (is_python_part(planner->binary))
        plan_no_grad(planner, planner_function(planner, set_grad_from_python));
}

static void plan_allocator(struct planner *planner)
{
    const struct allocator_function functions[] = {
        {planner_function(planner, alloc_cpu),
         {.places[ALLOC_SIZE] = EXPRESSION_ARGUMENT(0)},
         .can_throw = true,
         .is_custom = true},
        {planner_function(planner, "_ZN3c108free_cpuEPv"),
         {true, .places[ALLOC_OLD_POINTER] = EXPRESSION_ARGUMENT(0)},
         .is_custom = true},
    };
    if (functions[0].symbol)
        plan_domain(planner, functions, ARRAY_SIZE(functions));
}

static const struct runtime pytorch = {
    .name = "pytorch",
    .summary = "the costly operators on the CPU, inside no_grad, inference_mode or backward; tensors",
    .is_in = is_in,
    .plan = plan,
    .domain = "pytorch",
    .plan_allocator = plan_allocator,
};
REGISTER(runtimes, pytorch);
