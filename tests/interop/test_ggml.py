"""The ggml libraries of conda-forge's llama.cpp."""

import json

import pinned
import pytest
from harness import WORKLOADS, Workload, record, run
from step_events import step_ids


def build(source, *more_libraries):
    prefix = pinned.llama()
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *more_libraries, "-lggml-cpu", "-lggml-base"]
    run("gcc", "-O2", f"-I{prefix}/include", WORKLOADS / source, *libraries, "-o", "graph")


def test_a_graph_on_the_blas_back_end_is_a_step():
    build("ggml_blas.c", "-lggml-blas")
    steps = record("./graph").report["steps"]
    assert {step["kind"]: step["count"] for step in steps if step["count"]} == {"blas_graph": 2}


def test_each_operator_is_one_step_named_after_its_tensor():
    build("ggml_graph.c")
    recording = record("./graph")
    own = json.loads(recording.stdout)
    assert own["score"] == json.loads(run("./graph").stdout)["score"]

    # Both workers call each operator, and `add` calls `add_non_quantized`.
    steps = [step for step in recording.report["steps"] if step["kind"] != "(no step)"]
    assert {step["kind"]: (step["count"], step["abnormal"]) for step in steps} == {
        "mul_mat": (2 * own["runs"], 0),
        "add": (own["runs"], 0),
        "soft_max": (own["runs"], 0),
        "rms_norm_mul_fused": (own["runs"], 0),
        "flash_attn_back": (own["runs"], 0),
    }
    assert 0 < sum(step["wall_ns"] for step in steps) <= own["wall_ns"]
    assert step_ids(recording.trace) == {
        ("mul_mat", "first"): own["runs"],
        ("add", "biased"): own["runs"],
        ("mul_mat", "second"): own["runs"],
        ("soft_max", "scores"): own["runs"],
        ("rms_norm_mul_fused", "weighted"): own["runs"],
        ("flash_attn_back", "gradients"): own["runs"],
    }
    assert recording.report["quality"]["warnings"] == []


@pytest.mark.parametrize("flags", [[], ["-DBEFORE_AUGUST_2025"]])
def test_the_tensor_is_found_among_each_operator_s_arguments(flags):
    kinds = ["flash_attn_ext", "flash_attn_ext_f16", "flash_attn_back_f32", "pool_1d_sk_p0", "mul_mat_repacked"]
    recording = record(Workload("ggml_signatures.c", *flags))
    assert step_ids(recording.trace) == {(kind, "result"): 1 for kind in kinds}
