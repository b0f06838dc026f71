/* Runs the pipeline of blur_generator.cpp, once for each round. It talks as loops.c does. */
#include <HalideRuntime.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SIDE = 1024
};

int blur(halide_buffer_t *input, halide_buffer_t *output);

static float pixels[2][SIDE * SIDE];

static void run(long rounds)
{
    halide_dimension_t shape[] = {{.extent = SIDE, .stride = 1}, {.extent = SIDE, .stride = SIDE}};
    halide_buffer_t input = {.type = {halide_type_float, 32, 1}, .dimensions = 2, .dim = shape},
                    output = input;
    input.host = (uint8_t *)pixels[0];
    output.host = (uint8_t *)pixels[1];
    while (rounds--) {
        if (blur(&input, &output))
            abort();
    }
}

int main(void)
{
    for (int i = 0; i < SIDE * SIDE; i++)
        pixels[0][i] = (float)(i % 251);
    run(1); /* starts the thread pool */
    setlinebuf(stdout);
    printf("ready %d\n", getpid());
    for (long rounds; scanf("%ld", &rounds) == 1; puts("done"))
        run(rounds);
    return 0;
}
