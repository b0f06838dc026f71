/* Computes a small ggml graph on two threads, and prints how long the computing took. */
#include <ggml-cpu.h>
#include <ggml.h>
#include <stdio.h>

enum {
    SIDE = 512,
    RUNS = 10,
    THREADS = 2
};

int main(void)
{
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 64 << 20});
    struct ggml_tensor *input = ggml_set_f32(ggml_new_tensor_2d(context, GGML_TYPE_F32, SIDE, SIDE), 0.01F);
    struct ggml_tensor *first = ggml_set_name(ggml_mul_mat(context, input, input), "first");
    struct ggml_tensor *biased = ggml_set_name(ggml_add(context, first, input), "biased");
    struct ggml_tensor *second = ggml_set_name(ggml_mul_mat(context, biased, input), "second");
    struct ggml_tensor *scores = ggml_set_name(ggml_soft_max(context, second), "scores");
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, scores);

    int64_t start = ggml_time_us();
    for (int run = 0; run < RUNS; run++)
        if (ggml_graph_compute_with_ctx(context, graph, THREADS) != GGML_STATUS_SUCCESS)
            return 1;
    printf("{\"runs\": %d, \"wall_ns\": %ld, \"score\": %f}\n", RUNS, (ggml_time_us() - start) * 1000,
           ggml_get_f32_1d(scores, 0));
    ggml_free(context);
    return 0;
}
