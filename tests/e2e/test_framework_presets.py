"""The frameworks' presets on builds that they do not know, and the domain that a runtime declares.

tests/interop/test_frameworks.py has the real frameworks.
"""

import pytest
from harness import Totals, Workload, attach, record, record_live, report, start_waiting
from hooks import changed_code, patch_count
from step_events import step_ids

FLAGS = ["-rdynamic", "-fno-plt", "-fcf-protection=none"]
LOOKALIKE = Workload("lookalike_frameworks.c", *FLAGS)
WRONG_LAYOUT = Workload("lookalike_frameworks.c", *FLAGS, "-DWRONG_LAYOUT")
TENSORS = Totals(400, 200 * 1300, 200 * 300)


@pytest.mark.parametrize(
    ("via", "precision"),
    [("uprobes", ["exact"]), ("process", ["exact"]), ("process", ["sampled", "--heap-interval", 1])],
)
def test_a_runtime_s_allocator_is_a_domain_beside_the_heap(via, precision):
    recording = record_live(LOOKALIKE, options=["--heap-via", via, "--heap", *precision])
    (domain,) = recording.report["domains"]
    assert recording.report["quality"]["heap_via"] == via
    assert (domain["name"], domain["backed_by"], Totals.of(domain)) == ("pytorch", "malloc", TENSORS)
    assert Totals.of(recording.report["heap"]) == Totals(500, TENSORS.allocated_bytes + 100 * 50, TENSORS.live_bytes)
    assert report(recording.trace, "--domain", "pytorch").step("MatMul")["allocated_bytes"] == 100 * 1300


def test_a_jump_through_the_loader_s_table_is_put_back():
    target = start_waiting(LOOKALIKE)
    recording = attach(target.pid, ["--heap", "exact", "--heap-via", "process"])
    target.send()
    target.wait_for("done\n")
    assert patch_count(target.pid, "lookalike") == 2
    recording.stop()
    assert not changed_code(target.pid)
    target.wait()


def test_offsets_come_from_the_code_and_what_is_not_found_is_said():
    recording = record(LOOKALIKE, options=["--heap", "exact"])
    assert step_ids(recording.trace) == {("MatMul", "layer/first"): 100}
    recording.report.assert_exact()
    warnings = "\n".join(recording.report["quality"]["warnings"])
    for text in ["ONNX Runtime whose runs", "ONNX Runtime whose operators", "ONNX Runtime whose memory patterns"]:
        assert text in warnings
    for domain in ["onnxruntime", "tensorflow"]:
        assert f"The allocator {domain} in {LOOKALIKE} is not traced" in warnings


def test_a_wrong_layout_gives_no_wrong_names():
    recording = record(WRONG_LAYOUT, options=["--heap", "exact"])
    assert step_ids(recording.trace) == {("(unreadable)", "(unreadable)"): 200}
    assert any("layout is not one that heapstep knows" in text for text in recording.report["quality"]["warnings"])


def test_without_its_preset_a_runtime_has_no_domain():
    recording = record(LOOKALIKE, options=["--heap", "exact", "--preset", "none"])
    assert (recording.report["domains"], step_ids(recording.trace)) == ([], {})
    assert recording.report.totals("c10::alloc_cpu") == TENSORS
