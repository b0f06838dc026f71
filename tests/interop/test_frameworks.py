"""TensorFlow, ONNX Runtime and PyTorch, found with no option, against their own profilers."""

import json
from collections import Counter
from pathlib import Path

import pinned
import pytest
from frameworks import record_model
from harness import SYSTEM_PATH, heapstep, record, report, run
from step_events import step_ids
from test_guide import WITH_A_FRAMEWORK, follow

LARGE = pytest.mark.large


def counts(model):
    return {step["kind"]: step["count"] for step in model.report["steps"] if step["count"]}


def abnormal(model):
    return {step["kind"]: step["abnormal"] for step in model.report["steps"] if step["abnormal"]}


def profiled_nodes(model, kinds):
    return Counter((kind, name) for kind in kinds for name, _ in model.profile[kind])


def traced_nodes(model, kinds):
    return Counter({node: count for node, count in step_ids(model.trace).items() if node[0] in kinds})


def check_all_inside(model, operators, runs):
    """Each of these operators begins and ends while a run is open, on whichever thread."""
    open_runs = seen = 0
    for event in map(json.loads, heapstep("export", model.trace, "--to", "ndjson", "-o", "-").stdout.splitlines()):
        change = {"step_begin": 1, "step_end": -1}.get(event["event"])
        if change and event["step"] in runs:
            open_runs += change
        elif change and event["step"] in operators:
            assert open_runs, event
            seen += 1
    assert seen


def check_domain(model, name, via, more_bytes=0):
    """Returns its figures. The models keep one tensor from each run."""
    model.report.assert_exact()
    (domain,) = (each for each in model.report["domains"] if each["name"] != "pymalloc")
    assert (model.report["quality"]["heap_via"], domain["name"], domain["missed_frees"]) == (via, name, 0)
    assert domain["live_bytes"] == model.runs * model.tensor_bytes + more_bytes
    return domain


@pytest.mark.parametrize(
    ("python", "via", "launched"),
    [
        (pinned.onnxruntime_1_32_python, "process", False),
        (pinned.onnxruntime_1_32_python, "uprobes", False),
        (pinned.onnxruntime_1_20_python, "process", False),
        (pinned.onnxruntime_1_20_python, "process", True),
    ],
)
def test_onnx_runtime(python, via, launched):
    model = record_model(python(), "onnx", via, launched)
    types = {"Gather", "MatMul", "Tanh", "Softmax"}
    assert set(counts(model)) == types | {"session.run"} == set(model.profile) | {"session.run"}
    assert traced_nodes(model, types) == profiled_nodes(model, types)
    assert counts(model)["session.run"] == counts(model)["Gather"] == model.runs + 1
    check_all_inside(model, types, {"session.run"})
    assert not abnormal(model)
    # The first run learns the pattern. In it, an operator's input and output are the only tensors at once.
    (plan,) = model.report["plans"]
    assert (plan["name"], plan["arena_bytes"], plan["runs"]) == ("memory pattern", 2 * model.tensor_bytes, model.runs)
    if launched:
        (domain,) = (each for each in model.report["domains"] if each["name"] == "onnxruntime")
        assert domain["backed_by"] == "malloc" and domain["peak_bytes"] >= (model.runs + 2) * model.tensor_bytes
    else:
        assert check_domain(model, "onnxruntime", via)["peak_bytes"] == (model.runs + 2) * model.tensor_bytes


def test_all_is_found_in_onnx_runtime_s_c_library():
    (library,) = pinned.onnxruntime_1_32_python().parents[1].rglob("libonnxruntime.so.*")
    quality = record("env", f"LD_PRELOAD={library}", "true").report["quality"]
    assert "onnxruntime" in {each["signal"] for each in quality["coverage"]}
    assert not [warning for warning in quality["warnings"] if "onnxruntime" in warning]


@pytest.mark.parametrize(
    ("python", "via"),
    [(pinned.pytorch_python, "process"), pytest.param(pinned.pytorch_wheel_python, "process", marks=LARGE)],
)
def test_pytorch(python, via):
    model = record_model(python(), "torch", via)
    operators = {kind: count for kind, count in counts(model).items() if kind.startswith("aten::")}
    assert operators == {kind: len(model.profile[kind]) for kind in operators}
    costly = "linear addmm mm gelu layer_norm softmax convolution batch_norm relu max_pool2d copy_ gelu_backward"
    assert set(operators) >= {f"aten::{name}" for name in costly.split()}
    runs = {"torch.inference_mode": model.runs, "torch.no_grad": 1, "torch backward": 1, "TorchScript run": 1}
    assert counts(model) == operators | runs
    check_all_inside(model, {"aten::softmax", "aten::convolution", "aten::gelu_backward"}, runs)
    assert abnormal(model) == {"aten::mm": 1}
    assert any("common operators" in warning for warning in model.report["quality"]["warnings"])
    check_domain(model, "pytorch", via, more_bytes=model.gradient_bytes)


@pytest.mark.parametrize(
    ("python", "via", "onednn"),
    [
        (pinned.tensorflow_python, "uprobes", 0),
        (pinned.tensorflow_python, "process", 1),
        pytest.param(pinned.newest_tensorflow_python, "process", 0, marks=LARGE),
        pytest.param(pinned.newest_tensorflow_python, "uprobes", 1, marks=LARGE),
    ],
)
def test_tensorflow(python, via, onednn, tmp_path):
    model = record_model(python(), "tensorflow", via, TF_ENABLE_ONEDNN_OPTS=onednn)
    kernels = {kind for kind in model.profile if kind.removeprefix("_Mkl")[0].isupper()}
    assert {kind.removeprefix("_Mkl") for kind in kernels} == {"MatMul", "Tanh", "Softmax", "Floor"}
    assert traced_nodes(model, kernels) == profiled_nodes(model, kernels)
    eager = Counter(name for name, _ in model.profile["eager"] if not name.startswith("_"))
    assert eager == {"Cos": 1, "AddV2": 1}
    thunks = {kind for kind in counts(model) if kind.startswith("xla:")}
    assert sorted(name for _, name in traced_nodes(model, thunks).elements()) == sorted(dict(model.profile["xla"]))
    runs = {"tf.function serve": model.runs, "tf.function compiled": 1, "tf.Session.run": 1, "tf eager call": 2}
    assert {kind: count for kind, count in counts(model).items() if kind not in kernels | thunks} == runs | dict(eager)
    check_all_inside(model, kernels | set(eager), runs)
    assert not abnormal(model)
    check_domain(model, "tensorflow", via)
    if not onednn:
        check_timeline(model, python(), tmp_path)


def check_timeline(model, python, folder):
    files = {name: folder / name for name in ("step-stats", "tfrecord")}
    for name, path in files.items():
        heapstep("export", model.trace, "--domain", "tensorflow", "--to", name, "-o", path)
    found = json.loads(run(python, Path(__file__).parent / "tensorflow/read_exports.py", *files.values()).stdout)
    assert Counter(event["name"] for event in found["timeline"] if event["ph"] == "X") == counts(model)
    (device,) = found["stats"]["dev_stats"]
    products = [node for node in device["node_stats"] if node["timeline_label"].startswith("MatMul first ")]
    assert len(products) == model.runs
    for node in products:
        (memory,) = node["memory"]
        output = [
            record for record in memory["allocation_records"] if abs(int(record["alloc_bytes"])) == model.tensor_bytes
        ]
        assert memory["allocator_name"] == "tensorflow"
        assert [int(record["alloc_bytes"]) for record in output] == [model.tensor_bytes, -model.tensor_bytes]
        assert 0 <= int(output[0]["alloc_micros"]) - int(node["all_start_micros"]) <= int(node["all_end_rel_micros"])


@pytest.mark.parametrize("section", WITH_A_FRAMEWORK)
def test_the_guide(section):
    """How many runs fit in its time depends on the machine, so tests/accuracy looks for its findings."""
    follow(section, f"{pinned.onnxruntime_1_32_python().parent}:{SYSTEM_PATH}")
    assert "onnxruntime" in {each["signal"] for each in report("heapstep.data")["quality"]["coverage"]}
