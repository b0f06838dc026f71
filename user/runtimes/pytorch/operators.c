#include "runtimes/pytorch/operators.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/*
 * The operators in which common models spend their time. PyTorch has over 3,000 entries, which would take
 * most of the sites that there are. Those that only make a view or an empty tensor are left out on purpose:
 * they are most of the calls, and each takes less time than its probes would.
 */
static const char *const chosen[] = {
    /* Products and convolutions */
    "linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot", "einsum", "_int_mm",
    "_weight_int8pack_mm", "convolution",
    /* Whole layers */
    "scaled_dot_product_attention", "_native_multi_head_attention", "_transformer_encoder_layer_fwd", "lstm",
    "gru", "embedding", "embedding_bag", "layer_norm", "batch_norm", "group_norm", "rms_norm", "max_pool2d",
    "avg_pool2d", "adaptive_avg_pool2d", "upsample_nearest2d", "upsample_bilinear2d", "native_dropout",
    /* Activations */
    "softmax", "log_softmax", "relu", "relu_", "gelu", "silu", "silu_", "sigmoid", "tanh", "leaky_relu",
    "hardtanh", "hardtanh_", "hardswish", "hardswish_",
    /* Element by element */
    "add", "add_", "sub", "sub_", "mul", "mul_", "div", "div_", "pow", "sqrt", "rsqrt", "exp", "log", "neg",
    "sin", "cos", "clamp", "where", "masked_fill", "masked_fill_",
    /* Reductions and searches */
    "sum", "mean", "var", "max", "min", "amax", "argmax", "topk", "sort", "cumsum", "nonzero",
    "linalg_vector_norm", "multinomial",
    /* Moving data */
    "cat", "stack", "index", "index_select", "index_put_", "gather", "scatter_add", "copy_", "clone",
    "_to_copy", "fill_", "repeat", "constant_pad_nd", "normal_", "uniform_",
    /* Training */
    "cross_entropy_loss", "mse_loss", "convolution_backward", "embedding_dense_backward",
    "native_layer_norm_backward", "native_batch_norm_backward", "threshold_backward", "gelu_backward",
    "_softmax_backward_data", "_scaled_dot_product_flash_attention_for_cpu_backward", "addcmul_", "addcdiv_",
    "lerp_"};

size_t pytorch_operator_count(void)
{
    return ARRAY_SIZE(chosen);
}

/*
 * An entry is named OPERATOR or OPERATOR_OVERLOAD, and operators have underscores too: max_dim is max, but
 * max_pool2d is not. An overload begins with a type's name or with one of these words.
 */
static bool is_overload(const char *text, size_t length)
{
    static const char *const words[] = {"correction", "data",  "dim",   "dimname", "dtype",   "grad", "input",
                                        "int",        "names", "other", "out",     "padding", "self", "src",
                                        "stable",     "unary", "value", "values",  "vec"};
    const char *underscore = memchr(text, '_', length);
    size_t first = underscore ? (size_t)(underscore - text) : length;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strlen(words[i]) == first && memcmp(words[i], text, first) == 0)
            return true;
    return first && isupper((unsigned char)text[0]);
}

const char *pytorch_operator_of(const char *symbol)
{
    if (!text_starts_with(symbol, PYTORCH_ENTRY_PREFIX) || strchr(symbol, '.'))
        return NULL;
    char *entry;
    size_t length = strtoul(symbol + strlen(PYTORCH_ENTRY_PREFIX), &entry, 10);
    if (length > strlen(entry) || !text_starts_with(entry + length, "4callE"))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(chosen); i++) {
        size_t own = strlen(chosen[i]);
        if (own <= length && memcmp(entry, chosen[i], own) == 0 &&
            (own == length || (entry[own] == '_' && is_overload(entry + own + 1, length - own - 1))))
            return chosen[i];
    }
    return NULL;
}
