"""The time of each costly kind of operator, against the framework's own profiler in the same run."""

import re

import pinned
import pytest
from frameworks import record_model
from harness import SYSTEM_PATH
from test_guide import blocks, follow

MODELS = {
    "onnx": (pinned.onnxruntime_1_32_python, ["MatMul", "Tanh", "Softmax"]),
    "torch": (pinned.pytorch_python, ["aten::linear", "aten::gelu", "aten::layer_norm", "aten::softmax"]),
    "tensorflow": (pinned.tensorflow_python, ["MatMul", "Tanh", "Softmax"]),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_operator_s_time_is_close_to_the_profiler_s(figure, name):
    python, kinds = MODELS[name]
    # With so many rows, even the shortest of these outlasts its probes and its profiler a hundred times.
    model = record_model(python(), name, via=None, ROWS=32768, RUNS=10, TF_ENABLE_ONEDNN_OPTS=0)
    ratios = (model.report.step(kind)["wall_ns"] / sum(ns for _, ns in model.profile[kind]) for kind in kinds)
    worst = max(abs(1 - ratio) for ratio in ratios)
    figure(f"{name} {model.version}: the worst operator's time against its profiler", 100 * worst, at_most=5, unit="%")


def test_the_guide_finds_the_slow_operator():
    output = follow("A slow operator", f"{pinned.onnxruntime_1_32_python().parent}:{SYSTEM_PATH}")
    for finding in [r" SELF +SHARE .*\nMatMul ", r"\nMatMul: .*\n  workers: .* on CPU"]:
        assert re.search(finding, blocks("A slow operator", "text")), "the page no longer shows it"
        assert re.search(finding, "\n" + output), output


def test_the_guide_finds_the_line_that_keeps_tensors():
    section, finding = (
        "A model that keeps tensors",
        r"GROWING \+.*\n  \+.* \[onnxruntime\] embed  embedding_server.py:27 ",
    )
    assert re.search(finding, blocks(section, "text")), "the page no longer shows it"
    output = follow(section, f"{pinned.onnxruntime_1_32_python().parent}:{SYSTEM_PATH}")
    assert re.search(finding, output), output
