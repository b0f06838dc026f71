// Compiles a tiled, parallel blur to PREFIX.a, with the profiler that heapstep's Halide preset reads.
#include <Halide.h>

int main(int, char **argv)
{
    using namespace Halide;
    ImageParam input(Float(32), 2, "input");
    Var x("x"), y("y"), strip("strip");
    Func clamped = BoundaryConditions::repeat_edge(input), across("across"), down("down");
    across(x, y) = (clamped(x - 1, y) + clamped(x, y) + clamped(x + 1, y)) / 3;
    down(x, y) = (across(x, y - 1) + across(x, y) + across(x, y + 1)) / 3;
    down.split(y, strip, y, 32).parallel(strip).vectorize(x, 8);
    across.compute_at(down, strip).vectorize(x, 8);
    down.compile_to_static_library(argv[1], {input}, "blur", get_host_target().with_feature(Target::Profile));
    return 0;
}
