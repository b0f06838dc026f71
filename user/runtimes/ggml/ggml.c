/* ggml, the tensor library of llama.cpp: each operator on the CPU is a step, and its tensor's name the id. */
#include "runtimes/runtime.h"

static const char operator_prefix[] = "ggml_compute_forward_";
/* ggml::cpu::repack::tensor_traits<...>::compute_forward(params, tensor), of which each format has one. */
static const char repacked_prefix[] = "_ZN4ggml3cpu6repack13tensor_traitsI";
static const char repacked_suffix[] = "15compute_forwardEP19ggml_compute_paramsP11ggml_tensor";
/* The BLAS back end has its operators inlined into this, which computes a run of them. */
static const char blas_graph[] = "_ZL31ggml_backend_blas_graph_computeP12ggml_backendP11ggml_cgraph";

enum {
    TENSOR_NAME_OFFSET = 256
};

/* Builds from before this function have another tensor layout, and other arguments to their operators. */
static bool is_in(struct binary *binary)
{
    return binary_find_symbol(binary, "ggml_cpu_extra_compute_forward") ||
           binary_find_symbol(binary, blas_graph);
}

/* Not the copies and parts that a compiler makes, whose arguments may differ, nor an operator's inner loop.
 */
static bool is_operator(const struct symbol *symbol)
{
    return symbol->is_function && text_starts_with(symbol->name, operator_prefix) &&
           !strchr(symbol->name, '.') && !text_ends_with(symbol->name, "_chunk");
}

/* Which argument is the tensor that the operator computes. The first is always the worker's parameters. */
static uint8_t result_argument(struct binary *binary, const char *operator_name)
{
    if (text_starts_with(operator_name, "flash_attn_back") ||
        strcmp(operator_name, "rms_norm_mul_fused") == 0)
        return 2;
    if (strcmp(operator_name, "pool_1d_sk_p0") == 0)
        return 3;
    /* Its four inputs came before it until 3b145175, which also brought add_id. */
    if (text_starts_with(operator_name, "flash_attn_ext") &&
        !binary_find_symbol(binary, "ggml_compute_forward_add_id"))
        return 5;
    return 1;
}

/* Every worker calls the operator. The step is that of worker 0, and the others are billed to it. */
static void plan_operator(struct planner *planner, const struct symbol *function, const char *name,
                          uint8_t params_argument, uint8_t tensor_argument)
{
    const struct step_style style = {
        .id = EXPRESSION_TEXT(tensor_argument, TENSOR_NAME_OFFSET),
        .skip_if = {.argument = params_argument,
                    .path = {.source = OPERAND_REGISTER, .load_count = 1, .size = 4}},
        .scope = STEP_SCOPE_PROCESS,
        .is_outermost_only = true,
    };
    plan_function_step(planner, function, name, &style);
}

static void plan(struct planner *planner)
{
    size_t count;
    const struct symbol *symbols = binary_symbols(planner->binary, &count), *last = NULL;
    for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        if (last && last->address == symbol->address)
            continue;
        if (is_operator(symbol)) {
            const char *name = symbol->name + strlen(operator_prefix);
            plan_operator(planner, last = symbol, name, 0, result_argument(planner->binary, name));
        } else if (text_starts_with(symbol->name, repacked_prefix) &&
                   text_ends_with(symbol->name, repacked_suffix)) {
            plan_operator(planner, last = symbol, "mul_mat_repacked", 1, 2);
        } else if (strcmp(symbol->name, blas_graph) == 0) {
            plan_function_step(planner, last = symbol, "blas_graph",
                               &(struct step_style){.scope = STEP_SCOPE_PROCESS});
        }
    }
}

static const struct runtime ggml = {
    .name = "ggml",
    .summary = "operators on the CPU, with the tensor's name as the id",
    .is_in = is_in,
    .plan = plan,
};
REGISTER(runtimes, ggml);
