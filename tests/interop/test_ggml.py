"""The ggml libraries of conda-forge's llama.cpp."""

import json

import pinned
from harness import WORKLOADS, record, run
from step_events import step_ids


def test_each_operator_is_one_step_named_after_its_tensor():
    prefix = pinned.llama()
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lggml-cpu", "-lggml-base"]
    run("gcc", "-O2", f"-I{prefix}/include", WORKLOADS / "ggml_graph.c", *libraries, "-o", "graph")
    recording = record("./graph")
    own = json.loads(recording.stdout)
    assert own["score"] == json.loads(run("./graph").stdout)["score"]

    # Both workers call each operator, and `add` calls `add_non_quantized`.
    steps = [step for step in recording.report["steps"] if step["kind"] != "(no step)"]
    assert {step["kind"]: (step["count"], step["abnormal"]) for step in steps} == {
        "mul_mat": (2 * own["runs"], 0),
        "add": (own["runs"], 0),
        "soft_max": (own["runs"], 0),
    }
    assert 0 < sum(step["wall_ns"] for step in steps) <= own["wall_ns"]
    assert step_ids(recording.trace) == {
        ("mul_mat", "first"): own["runs"],
        ("add", "biased"): own["runs"],
        ("mul_mat", "second"): own["runs"],
        ("soft_max", "scores"): own["runs"],
    }
    assert recording.report["quality"]["warnings"] == []
