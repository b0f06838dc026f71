/* Multiplies two matrices twice, on ggml's BLAS back end. */
#include <ggml-alloc.h>
#include <ggml-blas.h>

#include "case.h"

enum {
    SIDE = 64
};

int main(void)
{
    ggml_backend_t backend = ggml_backend_blas_init();
    struct ggml_context *context =
        ggml_init((struct ggml_init_params){.mem_size = 4 << 20, .no_alloc = true});
    struct ggml_tensor *input = ggml_new_tensor_2d(context, GGML_TYPE_F32, SIDE, SIDE);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, ggml_mul_mat(context, input, input));
    CHECK(ggml_backend_alloc_ctx_tensors(context, backend));
    ggml_backend_tensor_memset(input, 0, 0, ggml_nbytes(input));
    for (int run = 0; run < 2; run++)
        CHECK(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
    return 0;
}
