"""Layers of several kinds under PyTorch's profiler, in each way of running them. One operator throws."""

import contextlib

import torch
from serving import ROWS, RUNS, WIDTH, finish, wait
from torch import nn

torch.set_num_threads(1)
layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.LayerNorm(WIDTH), nn.Softmax(-1))
vision = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)).eval()
rows, image = torch.ones(ROWS, WIDTH), torch.ones(1, 3, 16, 16)
script = torch.jit.CompilationUnit("def same(x):\n    return x\n")
kept = []

# The profiler's first use imports modules that run operators of their own.
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
    pass
wait("ready")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
    for _ in range(RUNS):
        with torch.inference_mode():
            kept.append(layers(rows))
    with torch.no_grad(), torch.no_grad():
        vision(image).mean().clamp_min(0)
        with contextlib.suppress(RuntimeError):
            torch.mm(rows, rows)
    layers[:2](rows).sum().backward()
    script.same(rows)
events = profiler.profiler.kineto_results.events()
finish(
    ((event.name(), "", event.duration_ns()) for event in events),
    version=torch.__version__,
    gradient_bytes=(WIDTH + 1) * WIDTH * 4,
)
wait("done")
