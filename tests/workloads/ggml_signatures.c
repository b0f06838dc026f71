/* Empty operators that take their arguments as those of other ggml versions do. Each is called once. */
#include "case.h"

struct tensor {
    char other_fields[256], name[64];
};

#define OPERATOR(name, ...)                                                                                  \
    SITE void ggml_compute_forward_##name(const int *worker, __VA_ARGS__)                                    \
    {                                                                                                        \
        getppid();                                                                                           \
        NO_TAIL();                                                                                           \
    }

SITE void ggml_cpu_extra_compute_forward(void)
{
}

OPERATOR(flash_attn_back_f32, _Bool masked, struct tensor *result)
OPERATOR(pool_1d_sk_p0, int kind, int size, struct tensor *result)
#ifdef BEFORE_AUGUST_2025
#define INPUTS(input) input, input, input, input,
#else
#define INPUTS(input)
OPERATOR(add_id, struct tensor *result)
#endif
OPERATOR(flash_attn_ext, INPUTS(struct tensor *) struct tensor *result)
OPERATOR(flash_attn_ext_f16, INPUTS(struct tensor *) struct tensor *result)

/* A method of a class template, which x86-64 builds use only if they are compiled for AVX2. */
void repacked(const void *traits, const int *worker, struct tensor *result) __asm__(
    "_ZN4ggml3cpu6repack13tensor_traitsI10block_q4_0Ll8ELl8EL9ggml_type8EE15compute_forward"
    "EP19ggml_compute_paramsP11ggml_tensor");

SITE void repacked(const void *traits, const int *worker, struct tensor *result)
{
    getppid();
    NO_TAIL();
}

int main(void)
{
    int worker = 0;
    struct tensor tensors[] = {{.name = "input"}, {.name = "result"}}, *result = &tensors[1];
    ggml_compute_forward_flash_attn_back_f32(&worker, 1, result);
    ggml_compute_forward_pool_1d_sk_p0(&worker, 1, 2, result);
    ggml_compute_forward_flash_attn_ext(&worker, INPUTS(tensors) result);
    ggml_compute_forward_flash_attn_ext_f16(&worker, INPUTS(tensors) result);
    repacked(tensors, &worker, result);
    return 0;
}
