/* Runs the pipeline `stages` of halide_pipelines.py, then prints a value and how many threads there are. */
#include <HalideRuntime.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SIDE = 1024
};

int stages(halide_buffer_t *output);

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Each line of input is a number of runs. */
int main(void)
{
    static float pixels[SIDE][SIDE];
    halide_dimension_t shape[] = {{0, SIDE, 1}, {0, SIDE, SIDE}};
    halide_buffer_t output = {
        .host = (uint8_t *)pixels, .type = {halide_type_float, 32, 1}, .dimensions = 2, .dim = shape};
    for (int runs; scanf("%d", &runs) == 1; fflush(stdout)) {
        while (runs--)
            if (stages(&output) != 0)
                return 1;
        printf("value %f threads %d\n", pixels[7][5], count_threads());
    }
    return 0;
}
