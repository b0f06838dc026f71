/*
 * TensorFlow: each kernel on the CPU is a step, and so is each part of a function that XLA has compiled. A
 * step for the whole run lies around them, though they may be on other threads. Its allocators are a domain.
 * Offsets differ between builds, so each is read from a function that uses the same field.
 */
#include <ctype.h>

#include "binary/throwing.h"
#include "probes/allocator_catalog.h"
#include "runtimes/runtime.h"

/* libtensorflow_framework has the kernels and the allocators, and libtensorflow_cc has the rest. */
static const char compute[] =
    "_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE";
static const char kernel_trace_string[] =
    "_ZNK10tensorflow8OpKernel11TraceStringB5cxx11ERKNS_15OpKernelContextEb";
static const char function_name[] = "_ZNK10tensorflow19KernelAndDeviceFunc4nameB5cxx11Ev";
static const char eager_execute[] =
    "_ZN10tensorflow12EagerExecuteEPNS_14EagerOperationEPPNS_12TensorHandleEPi";
static const char traced_prefix[] = "__inference_";

enum {
    /* These methods return an object through a hidden pointer, which x86-64 passes first. */
    THIS_AFTER_RESULT = 1,
    /* A std::string_view is a length and a pointer, and a std::string begins with the two the other way
     * round. */
    VIEW_SIZE = 16,
    WORD = 8
};

/* A plugin may hold a private copy of these, which never runs a model. */
static const struct symbol *exported(struct binary *binary, const char *name)
{
    const struct symbol *symbol = binary_find_symbol(binary, name);
    return symbol && symbol->is_function && symbol->is_exported ? symbol : NULL;
}

static bool is_in(struct binary *binary)
{
    return exported(binary, compute) || exported(binary, eager_execute);
}

static struct expression text_at(unsigned argument, int32_t offset)
{
    return (struct expression){
        argument, {.source = OPERAND_REGISTER, .load_count = 1, .is_string = true, .load_offsets = {offset}}};
}

static void note_unknown(struct planner *planner, const char *what)
{
    planner_note(planner,
                 "%s is not a build of TensorFlow whose %s heapstep can name, so those are not shown.",
                 binary_path(planner->binary), what);
}

/* The length of the name without the numbers that make it unique, each of which follows a `separator`. */
static int length_without_number(const char *name, char separator)
{
    const char *last = strrchr(name, separator);
    return last && isdigit((unsigned char)last[1]) && !last[1 + strspn(last + 1, "0123456789")]
               ? (int)(last - name)
               : (int)strlen(name);
}

/* A tf.function is named __inference_NAME_N. */
static void label_traced_function(const char *name, struct probe_labels *labels)
{
    name += text_starts_with(name, traced_prefix) ? strlen(traced_prefix) : 0;
    snprintf(labels->name, sizeof(labels->name), "tf.function %.*s", length_without_number(name, '_'), name);
}

/* These only hand tensors on, or order other kernels. */
static bool is_bookkeeping(const char *type)
{
    static const char *const types[] = {"_Arg",        "_DeviceArg", "_Retval",   "_DeviceRetval",
                                        "_EagerConst", "_Send",      "_HostSend", "NoOp",
                                        "Const",       "HostConst",  "Identity",  "IdentityN"};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (strcmp(type, types[i]) == 0)
            return true;
    return false;
}

/* A function that XLA has compiled is one kernel, whose type is the function's name. */
static void label_kernel(__attribute__((unused)) const struct probe *probe, const struct probe_hit *hit,
                         struct probe_labels *labels)
{
    labels->is_hidden = is_bookkeeping(labels->name);
    if (text_starts_with(labels->name, traced_prefix))
        label_traced_function(hit->texts[0], labels);
}

/* A kernel has a view of its node's name and then one of its type, which TraceString joins. */
static void plan_kernels(struct planner *planner, const struct symbol *function)
{
    int32_t name;
    if (!clues_lowest_field(planner->binary, planner_function(planner, kernel_trace_string),
                            THIS_AFTER_RESULT, &name)) {
        note_unknown(planner, "operators");
        return;
    }
    const struct step_style style = {.name = text_at(1, name + VIEW_SIZE + WORD),
                                     .id = text_at(1, name + WORD),
                                     .scope = STEP_SCOPE_PROCESS,
                                     .ends_cheaply = true};
    struct probe *begin = plan_function_step(planner, function, "TensorFlow operator", &style);
    if (begin) {
        begin->label = label_kernel;
        probe_check_text_lengths(begin, -WORD);
    }
}

/* An eager operator runs as a function that is named __wrapped__TYPE_... */
static void label_function(__attribute__((unused)) const struct probe *probe, const struct probe_hit *hit,
                           struct probe_labels *labels)
{
    const char *name = hit->texts[0] ?: "";
    snprintf(labels->detail, sizeof(labels->detail), "%s", name);
    labels->is_hidden = text_starts_with(name, "__wrapped___EagerConst");
    if (text_starts_with(name, "__wrapped__"))
        snprintf(labels->name, sizeof(labels->name), "tf eager call");
    else
        label_traced_function(name, labels);
}

/* A function's parameters change now and then. Only then are the file's many names read through. */
static const struct symbol *find_method(struct planner *planner, const char *name, const char *parameters)
{
    AUTO_FREE char *whole = xasprintf("%s%s", name, parameters);
    const struct symbol *function = planner_function(planner, whole);
    if (function)
        return function;
    AUTO(symbol_list_free) symbol_list found = binary_symbols_with(planner->binary, name);
    vector_for_each(symbol, &found)
        if ((*symbol)->is_function && (*symbol)->is_exported && text_starts_with((*symbol)->name, name))
            return *symbol;
    return NULL;
}

static void plan_runs(struct planner *planner)
{
    const struct symbol *session =
        find_method(planner, "_ZN10tensorflow13DirectSession11RunInternalE",
                    "lRKNS_10RunOptionsEPNS_18CallFrameInterfaceEPNS0_16ExecutorsAndKeysEPNS_11RunMetadataE"
                    "RKN3tsl6thread17ThreadPoolOptionsE");
    if (session)
        plan_function_step(planner, session, "tf.Session.run",
                           &(struct step_style){.scope = STEP_SCOPE_PROCESS, .is_run = true});

    const struct symbol *run = find_method(
        planner, "_ZN10tensorflow19KernelAndDeviceFunc3RunE",
        "PNS_19ScopedStepContainerERKNS_15EagerKernelArgsEPSt6vectorISt7variantIJNS_6TensorE"
        "NS_11TensorShapeEEESaISA_EEPN3tsl19CancellationManagerERKSt8optionalI"
        "NS_19EagerFunctionParamsEERKSH_INS_17ManagedStackTraceEEPNSE_24CoordinationServiceAgentE");
    int32_t name;
    if (!run || !clues_lowest_field(planner->binary, planner_function(planner, function_name), 0, &name)) {
        note_unknown(planner, "runs");
        return;
    }
    const struct step_style style = {
        .name = text_at(THIS_AFTER_RESULT, name), .scope = STEP_SCOPE_PROCESS, .is_run = true};
    struct probe *begin = plan_function_step(planner, run, "tf.function", &style);
    if (begin) {
        begin->label = label_function;
        probe_check_text_lengths(begin, WORD);
    }
}

/* An HLO instruction is named after what it does, as in dot.3. */
static void label_thunk(__attribute__((unused)) const struct probe *probe, const struct probe_hit *hit,
                        struct probe_labels *labels)
{
    const char *name = hit->texts[0] ?: "";
    snprintf(labels->detail, sizeof(labels->detail), "%s", name);
    snprintf(labels->name, sizeof(labels->name), "xla:%.*s", length_without_number(name, '.'), name);
}

static bool plan_thunk(struct planner *planner, const char *symbol, int32_t name)
{
    const struct symbol *function = planner_function(planner, symbol);
    const struct step_style style = {
        .name = text_at(THIS_AFTER_RESULT, name), .scope = STEP_SCOPE_PROCESS, .ends_cheaply = true};
    struct probe *begin = function ? plan_function_step(planner, function, "XLA operator", &style) : NULL;
    if (begin) {
        begin->label = label_thunk;
        probe_check_text_lengths(begin, WORD);
    }
    return begin;
}

/* Before one function ran them all, each class of thunk had only its own. */
static bool plan_thunk_classes(struct planner *planner, int32_t name)
{
    static const char *const classes[] = {
        "9CallThunk",      "16ConditionalThunk", "16ConvolutionThunk",
        "9CopyThunk",      "15CustomCallThunk",  "8DotThunk",
        "8FftThunk",       "11KernelThunk",      "25RngGetAndUpdateStateThunk",
        "9SortThunk",      "9TopKThunk",         "10WhileThunk",
        "14XnnFusionThunk"};
    const int most_arguments = 16;
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
        AUTO_FREE char *symbol = xasprintf("_ZN3xla3cpu%s7ExecuteERKNS0_5Thunk13ExecuteParamsE", classes[i]);
        count += plan_thunk(planner, symbol, name);
    }
    for (int i = 0; i <= most_arguments; i++) {
        AUTO_FREE char *symbol =
            xasprintf("_ZN3xla3cpu16SmallKernelThunkILl%dELl1EE7ExecuteERKNS0_5Thunk13ExecuteParamsE", i);
        count += plan_thunk(planner, symbol, name);
    }
    return count;
}

/* A thunk's description for the profiler begins with a copy of its name. */
static void plan_xla(struct planner *planner)
{
    static const char any_thunk[] =
        "_ZN3xla3cpu13ThunkExecutor13TracedExecuteERNS0_5ThunkERKNS2_13ExecuteParamsE";
    const struct symbol *describe =
        planner_function(planner, "_ZNK3xla3cpu5Thunk13TraceMeEncodeB5cxx11Ell")
            ?: planner_function(planner, "_ZNK3xla3cpu5Thunk13TraceMeEncodeB5cxx11Ev");
    int32_t name;
    if (!clues_lowest_field(planner->binary, describe, THIS_AFTER_RESULT, &name) ||
        !(plan_thunk(planner, any_thunk, name) || plan_thunk_classes(planner, name)))
        note_unknown(planner, "XLA operators");
}

static void plan(struct planner *planner)
{
    const struct symbol *kernels = planner_function(planner, compute);
    if (kernels)
        plan_kernels(planner, kernels);
    if (planner_function(planner, eager_execute)) {
        plan_runs(planner);
        plan_xla(planner);
    }
}

#define PLAIN "_ZN3tsl12_GLOBAL__N_112CPUAllocator"

/* The plain allocator serves all tensors, unless oneDNN is on. Then it is the small one, and the arena. */
static void plan_allocator(struct planner *planner)
{
    static const struct {
        const char *symbol;
        bool is_free, is_optional;
    } known[] = {
        {PLAIN "11AllocateRawEmm"},
        {PLAIN "21AllocateRawAlignedNewEmm", .is_optional = true},
        {PLAIN "13DeallocateRawEPv", .is_free = true},
        {PLAIN "13DeallocateRawEPvmm", .is_free = true, .is_optional = true},
        {PLAIN "26DeallocateRawAlignedDeleteEPvmm", .is_free = true, .is_optional = true},
        {"_ZN10tensorflow21MklSmallSizeAllocator11AllocateRawEmm", .is_optional = true},
        {"_ZN10tensorflow21MklSmallSizeAllocator13DeallocateRawEPv", .is_free = true, .is_optional = true},
        {"_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"},
        {"_ZN3tsl12BFCAllocator13DeallocateRawEPv", .is_free = true},
    };
    const struct allocator_signature allocates = {.places[ALLOC_SIZE] = EXPRESSION_ARGUMENT(2)},
                                     frees = {true, .places[ALLOC_OLD_POINTER] = EXPRESSION_ARGUMENT(1)};
    if (!planner_function(planner, compute))
        return;
    struct allocator_function functions[ARRAY_SIZE(known)];
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        const struct symbol *symbol = planner_function(planner, known[i].symbol);
        /* The small one ends by jumping to malloc, so only a return probe can see its result. */
        bool can_throw =
            symbol && !known[i].is_free &&
            (!strstr(symbol->name, "SmallSize") || throwing_of(planner->binary, symbol) != THROWING_NO_SIGN);
        if (symbol || !known[i].is_optional)
            functions[count++] = (struct allocator_function){symbol, known[i].is_free ? frees : allocates,
                                                             .can_throw = can_throw, .is_custom = true};
    }
    plan_domain(planner, functions, count);
}

static const struct runtime tensorflow = {
    .name = "tensorflow",
    .summary = "each run and its operators on the CPU, XLA's too, with the node's name as the id; tensors",
    .is_in = is_in,
    .plan = plan,
    .domain = "tensorflow",
    .plan_allocator = plan_allocator,
};
REGISTER(runtimes, tensorflow);
