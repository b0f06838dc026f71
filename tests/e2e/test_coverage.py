"""What a real recording did not see is null or marked, and `check` does not pass it.

tests/unit/test_coverage_property.c holds every output to the same rules, on made-up traces.
"""

import json
import signal

import pytest
from cgroups import memory_limited_cgroup
from harness import Recording, Workload, attach, heapstep, record, report, start_waiting, wait_until
from test_heap_modes import TIGHT_BUDGET, has_warned, record_dropped_heap, record_hot_loop
from viewing import export, read_ndjson

UNFINISHED = Workload("unfinished.c")
STEP = ["--step", "handle"]


def ranges_of(result, signal_name):
    return [each for each in result["quality"]["coverage"] if each["signal"] == signal_name]


def check(trace, budget, status):
    return heapstep("check", "--max", budget, trace, status=status).stdout


def test_a_dropped_heap_has_no_figures_after_the_drop():
    recording = record_dropped_heap()
    trace, result = recording.trace, recording.report
    dropped_at = result["quality"]["heap_dropped_at_ns"]
    first, *_, last = ranges_of(result, "heap")
    assert (first["from_ns"], first["how"]) == (0, "exact")
    assert (last["from_ns"], last["until_ns"]) == (dropped_at, result["duration_ns"])
    assert (last["how"], last["why"]) == ("none", "over budget")
    assert result["heap"]["partial"]["heap"].startswith("until ")

    later = report(trace, "--since", f"{dropped_at}ns")
    assert later["heap"]["live_bytes"] is None
    assert later["processes"][0]["allocations"] is None
    assert "partial" not in report(trace, "--until", f"{dropped_at - 1}ns")["heap"]
    refused = heapstep("export", trace, "--to", "folded", "-o", "-", "--since", f"{dropped_at}ns", status=1)
    assert "not traced in what the filter selects" in refused.stderr

    changes = json.loads(heapstep("diff", trace, trace, "-f", "json").stdout)
    assert changes["totals"]["live_bytes"]["change"] is None
    assert changes["sites"] is None
    assert "as far as was seen" in check(trace, "allocations=0", status=1)
    assert "only until" in check(trace, "allocated_bytes=1000G", status=2)


def test_a_dropped_step_leaves_the_others_whole():
    steps = ["--step", "hot_step", "--step", "site_grow"]
    recording = record_hot_loop("step", *steps, *TIGHT_BUDGET, until=has_warned("hot_step"))
    result = recording.report
    assert [each["how"] for each in ranges_of(result, "hot_step")] == ["exact", "none"]
    assert [each["how"] for each in ranges_of(result, "site_grow")] == ["exact"]
    assert result.step("hot_step")["partial"]["steps"].startswith("until ")
    assert "partial" not in result.step("site_grow")
    assert "Not exact, but for the heap: steps of hot_step until" in recording.stderr
    dropped_at = ranges_of(result, "hot_step")[1]["from_ns"]
    assert report(recording.trace, "--since", f"{dropped_at}ns").step("hot_step")["count"] is None
    check(recording.trace, "hot_step:count=1000000000", status=2)
    check(recording.trace, "site_grow:count=1", status=0)


def test_the_trace_begins_when_every_process_has_its_probes():
    target = start_waiting("sh", "-c", f'"{UNFINISHED}" quick; exit')
    trace = attach(target.pid).stop().trace
    starts = [event for event in read_ndjson(export(trace, "ndjson").read_text()) if event["event"] == "allocator"]
    assert len({event["pid"] for event in starts}) == 2
    assert {event["time_ns"] for event in starts} == {0}


@pytest.mark.parametrize("mode", ["sampled", "preload"])
def test_an_estimate_of_nothing_has_an_error_and_proves_no_small_budget(mode):
    interval = 1 << 36
    recording = record(UNFINISHED, "quick", options=["--heap", mode, "--heap-interval", interval])
    heap = recording.report["heap"]
    assert heap["allocated_bytes"] == 0
    # Poisson's 95% interval for a count of 0 ends near 3.7.
    assert 3.6 * interval < heap["allocated_bytes_error"] < 4 * interval
    assert "LIVE HEAP 0 B ±" in recording.stderr
    assert "too near to tell" in check(recording.trace, "allocated_bytes=1k", status=2)


def record_until_stuck(how, has_shown_where):
    target = start_waiting(UNFINISHED, how)
    recording = attach(target.pid, [*STEP, "--heap", "exact"])
    target.send()
    target.wait_for("stuck\n")

    def is_overdue():
        result = report(recording.trace)
        steps = result["open_steps"]
        return steps and has_shown_where(steps[0]) and steps[0]["age_ns"] > result.step("handle")["max_ns"]

    wait_until(is_overdue, "the last step to outlast the others")
    return recording.stop()


@pytest.mark.parametrize("how, function", [("sleep", "wait_for_ever"), ("spin", "spin_for_ever")])
def test_a_step_that_hangs_is_shown_and_fails_its_budgets(how, function):
    recording = record_until_stuck(how, lambda step: step["stack"][:1] == [function] or "pause" in str(step["stack"]))
    result = recording.report
    (step,) = result["open_steps"]
    assert (step["kind"], step["number"]) == ("handle", 11)
    assert step["begin_ns"] + step["age_ns"] == result["duration_ns"]
    assert (step["blocked_on"] is not None) == (how == "sleep")
    assert "STILL OPEN WHEN TRACING ENDED\n  handle #11: open for" in recording.stderr
    check(recording.trace, f"handle:max_ns={step['age_ns'] - 1}ns", status=1)
    check(recording.trace, f"handle:max_ns={step['age_ns']}ns", status=2)
    check(recording.trace, "handle:allocations=11", status=2)
    check(recording.trace, "allocations=11", status=0)


def test_a_command_that_outlives_tracing_proves_no_budget():
    recording = Recording("-d", "1ms", "--", UNFINISHED, "quick", env={"CASE_WAIT": 1})
    recording.wait_for("Saved", "stderr").wait()
    assert recording.report["quality"]["cut_short"]
    assert "tracing ended before the command did" in check(recording.trace, "peak_bytes=1G", status=2)


def test_a_target_that_crashes_is_reported_and_proves_no_budget():
    target = start_waiting(UNFINISHED, "crash")
    recording = attach(target.pid, ["--heap", "exact"])
    target.send()
    recording.wait()
    target.wait(status=-signal.SIGSEGV)
    assert recording.report.process(target.pid)["killed_by"] == "SIGSEGV"
    assert "killed by SIGSEGV" in recording.stderr
    check(recording.trace, "allocations=11", status=2)
    check(recording.trace, "allocations=10", status=1)


def test_the_oom_killer_is_named():
    with memory_limited_cgroup(32 << 20) as cgroup:
        target = start_waiting(UNFINISHED, "grow")
        (cgroup / "cgroup.procs").write_text(str(target.pid))
        recording = attach(target.pid, ["--heap", "exact"])
        target.send()
        recording.wait()
        target.wait(status=-signal.SIGKILL)
    assert recording.report.process(target.pid)["killed_by"] == "the OOM killer"
    assert "was killed by the OOM killer" in recording.stderr
    check(recording.trace, "peak_bytes=1G", status=2)
