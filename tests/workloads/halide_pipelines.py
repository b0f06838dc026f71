"""Pipelines for Halide's own Python package. `compile FOLDER` writes object files; `jit` runs one.

After `jit`, the word `parallel` gives it a parallel loop, and `plain` leaves out the profiler.
As for halide_main.c, each line of input is a number of runs.
"""

import os
import sys

import halide as hl

SIDE = 1024
HOST = hl.get_host_target()
PROFILED = HOST.with_feature(hl.TargetFeature.Profile)


def stages(parallel):
    """Three stages whose work is about as 1 to 3 to 2."""
    x, y = hl.Var("x"), hl.Var("y")
    light, heavy, result = hl.Func("light"), hl.Func("heavy"), hl.Func("result")

    def churn(value, rounds):
        for _ in range(rounds):
            value = hl.sqrt(value + 1.0)
        return value

    light[x, y] = churn(hl.f32(x + y), 3)
    heavy[x, y] = churn(light[x, y] + light[x + 1, y], 9)
    result[x, y] = churn(heavy[x, y] + heavy[x, y + 1], 6)
    light.compute_root()
    heavy.compute_root()
    if parallel:
        heavy.parallel(y)
    return result


if sys.argv[1] == "compile":
    # Each in a process of its own, because Halide renames a Func whose name has been used before.
    for name, parallel, target in ("serial", False, PROFILED), ("parallel", True, PROFILED), ("plain", True, HOST):
        if os.fork() == 0:
            stages(parallel).compile_to_object(f"{sys.argv[2]}/{name}.o", [], "stages", target)
            os._exit(0)
        assert os.wait()[1] == 0
else:
    pipeline, output = stages(parallel="parallel" in sys.argv), hl.Buffer(hl.Float(32), [SIDE, SIDE])
    for line in sys.stdin:
        for _ in range(int(line)):
            pipeline.realize(output, HOST if "plain" in sys.argv else PROFILED)
        print(f"value {output[5, 7]} threads {len(os.listdir('/proc/self/task'))}", flush=True)
