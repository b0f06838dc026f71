"""Work goes to the step of the fiber that does it. The amounts follow from tests/workloads/switched_steps.c."""

import json
import platform

import pytest
from harness import Workload, heapstep, record

# Warnings quote the name of the program, and the tests search them for "fiber", so the name must not have that word.
FIBERS = Workload("switched_steps.c", "-Wl,-z,now")
FUNCTIONS = ["--step", "step_*"]
BYTES_PER_STEP = {"step_even": 200, "step_inner": 7, "step_odd": 2000}


def record_fibers(switch, layout, steps):
    return record(FIBERS, switch, layout, steps, options=FUNCTIONS if steps == "functions" else []).report


def assert_billed(report, fibers=6):
    count = 2 * fibers // 3
    for kind, size in BYTES_PER_STEP.items():
        step = report.step(kind)
        assert (step["count"], step["abnormal"], step["allocated_bytes"]) == (count, 0, count * size), kind
        assert step["on_cpu_ns"] + step["runnable_ns"] + step["blocked_ns"] == step["wall_ns"]
        assert step["wall_ns"] >= step["max_ns"]
    # A sample can fall in the middle of a switch, where the stack is neither fiber's.
    assert not [text for text in report["quality"]["warnings"] if "fiber" in text and "Some samples" not in text]


CASES = [
    ("ucontext", "small", "functions"),
    ("ucontext", "small", "markers"),
    ("by_hand", "small", "functions"),
    ("by_hand", "small", "markers"),
    ("ucontext", "large", "functions"),
    ("by_hand", "large", "markers"),
    ("ucontext", "carved", "functions"),
    ("ucontext", "carved_in_thread", "markers"),
    ("ucontext", "moving", "functions"),
    ("by_hand", "moving", "markers"),
]


@pytest.mark.parametrize(("switch", "layout", "steps"), CASES)
def test_allocations_go_to_the_running_fibers_step(switch, layout, steps):
    report = record_fibers(switch, layout, steps)
    assert_billed(report)
    scheduler = report.step("step_scheduler")
    assert (scheduler["count"], scheduler["abnormal"]) == (1, 0)
    # Starting a thread allocates too, but far less than a fiber does outside its steps.
    assert 6 <= scheduler["allocated_bytes"] <= (40000 if layout == "moving" else 6)


@pytest.mark.vm
def test_thousands_of_fibers():
    assert_billed(record_fibers("ucontext", "many", "functions"), 3000)


def test_samples_faults_and_waits_follow_the_fiber():
    recording = record(FIBERS, "ucontext", "busy", "functions", options=FUNCTIONS)
    assert_billed(recording.report)
    events = [
        json.loads(line)
        for line in heapstep("export", "--to", "ndjson", "-o", "-", recording.trace).stdout.splitlines()
    ]
    for name, frame in ("sample", "spin"), ("fault", "touch_pages"), ("switch_out", "usleep"):
        steps = {e.get("step") for e in events if e["event"] == name and frame in " ".join(e["stack"] or [])}
        assert steps == {"step_even"}, name
    assert recording.report.step("step_odd")["page_faults"] < 1000 < recording.report.step("step_even")["page_faults"]


@pytest.mark.parametrize("steps", ["functions", "markers"])
def test_fibers_that_pass_for_calls_on_the_threads_stack_are_warned_of(steps):
    warnings = record_fibers("by_hand", "carved", steps)["quality"]["warnings"]
    # Elsewhere the workload has no switch of its own, and uses ucontext.
    assert any("fiber" in text for text in warnings) == (platform.machine() == "x86_64")


def test_a_handler_on_an_alternate_stack_and_a_deep_recursion_are_no_fibers():
    recording = record(FIBERS, options=FUNCTIONS)
    step = recording.report.step("step_interrupted")
    assert (step["count"], step["abnormal"], step["allocated_bytes"]) == (2, 0, 42)
    assert 3000 <= recording.report.step("step_recursing")["allocated_bytes"] < 5000
    assert '"context"' not in heapstep("export", "--to", "ndjson", "-o", "-", recording.trace).stdout
