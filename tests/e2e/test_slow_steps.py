"""Why steps were slow, held against the program's own clocks and the kernel's own accounts."""

import os
from pathlib import Path

import pytest
from harness import Workload, attach, has_frame, heapstep, record, report, start_waiting

POOL = Workload("slow_pool.c")
BUSY = Workload("busy_steps.c")
CAUSES = {"runnable": "runnable", "cpu": "on CPU", "blocked": "blocked", "faults": "faults"}


def stolen_ns():
    """Time that a hypervisor took. A thread is on its CPU meanwhile, but its CPU clock stands still."""
    return int(Path("/proc/stat").read_text().split()[8]) * 1e9 / os.sysconf("SC_CLK_TCK")


@pytest.fixture(scope="module")
def pool():
    stolen_before = stolen_ns()
    recording = record(POOL, options=["--step", "handle_request"])
    lines = [line.split() for line in recording.stdout.splitlines()]
    return recording.trace, recording.report, lines, stolen_ns() - stolen_before


def test_twenty_planted_requests_get_their_causes(pool):
    _, result, lines, _ = pool
    slow = {step["number"] - 1: step for step in result["slow_steps"]}
    planted = [words[1:] for words in lines if words[0] == "request"]
    assert len(planted) == 20
    assert result.step("handle_request")["count"] == 400
    for number, cause, wall, runnable in planted:
        step = slow[int(number)]
        assert step["wall_ns"] == step["on_cpu_ns"] + step["runnable_ns"] + step["blocked_ns"]
        # On a busy machine any request can be kept from its CPU, and then that is the truth.
        was_crowded_out = int(runnable) > int(wall) / 3
        assert step["cause"] in ({CAUSES[cause], "runnable"} if was_crowded_out else {CAUSES[cause]}), step
        if cause == "runnable":
            assert "compactor" in [rival["name"] for rival in step["rivals"]], step
        elif cause == "cpu":
            assert has_frame(step["hottest"][0]["stack"], "regex_backtrack"), step
        elif cause == "faults":
            assert step["page_faults"] == pytest.approx(96 * 2**20 / os.sysconf("SC_PAGE_SIZE"), rel=0.01)
            assert has_frame(step["faults"][0]["stack"], "fill_buffer"), step
        else:
            wait = step["waits"][0]
            assert (wait["reason"], wait["woken_by"]) == ("futex", "refresher")
            assert has_frame(wait["stack"], "cache_get")


def test_thread_totals_agree_with_the_kernels(pool):
    _, result, lines, stolen = pool
    threads = {thread["tid"]: thread for thread in result["threads"]}
    told = [[int(word) for word in words[1:]] for words in lines if words[0] == "thread"]
    assert len(told) == 4
    assert 0 <= result["quality"]["stolen_ns"] <= stolen
    for tid, on_cpu, runnable in told:
        # A thread runs, and can be preempted, for a moment after it has told its times.
        assert 0.95 * on_cpu < threads[tid]["on_cpu_ns"] < 1.05 * on_cpu + 2e6 + stolen
        assert threads[tid]["runnable_ns"] == pytest.approx(runnable, rel=0.05, abs=10e6)


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("summary", ["SLOW STEPS", "cache_put  slow_pool.c:"]),
        ("slow", ['woken by "refresher"', "handle_request: 400 steps"]),
        ("sched", ["WHO HAD THE CPU", "RUN-QUEUE DELAY (ns), worker", "cache_get"]),
        ("cpu", ["regex_backtrack"]),
        ("steps", ["Wall time (ns)", "|@@@@"]),
        ("heap", ["SHORT-LIVED", "250.0 KiB"]),
        ("rss", ["high_water_mark", "fill_buffer"]),
    ],
)
def test_views(pool, view, expected):
    text = heapstep("report", pool[0], "--view", view).stdout
    assert [part for part in expected if part not in text] == [], text
    assert "\033" not in text
    assert view != "summary" or len(text.splitlines()) <= 24


def test_filters_divide_the_whole(pool):
    trace, whole, *_ = pool
    middle = whole["duration_ns"] // 2
    early, late = report(trace, "--until", f"{middle}ns"), report(trace, "--since", f"{middle + 1}ns")
    assert early["heap"]["allocations"] > 0
    assert early["heap"]["allocations"] + late["heap"]["allocations"] == whole["heap"]["allocations"]
    assert late["heap"]["unknown_frees"] <= whole["heap"]["unknown_frees"]
    in_step = report(trace, "--step", "handle_*")["heap"]
    assert (in_step["allocations"], in_step["live_bytes"]) == (800, 400 * 640)
    assert [thread["name"] for thread in report(trace, "--thread", "worker")["threads"]] == ["worker"] * 3
    assert "No thread matches" in heapstep("report", trace, "--pid", "1").stdout


@pytest.fixture
def throttled_cgroup():
    """A cgroup with a fiftieth of a CPU, which even a busy machine can give."""
    version_1 = Path("/sys/fs/cgroup/cpu")
    folder = (version_1 if version_1.is_dir() else version_1.parent) / f"heapstep-test-{os.getpid()}"
    folder.mkdir()
    try:
        if version_1.is_dir():
            (folder / "cpu.cfs_period_us").write_text("50000")
            (folder / "cpu.cfs_quota_us").write_text("1000")
        else:
            (folder / "cpu.max").write_text("1000 50000")
        yield folder
    finally:
        for pid in (folder / "cgroup.procs").read_text().split():
            (folder.parent / "cgroup.procs").write_text(pid)
        folder.rmdir()


def test_throttling_is_named(throttled_cgroup):
    target = start_waiting(BUSY)
    (throttled_cgroup / "cgroup.procs").write_text(str(target.pid))
    recording = attach(target.pid, ["--step", "work"])
    target.send()
    target.wait_for("done\n")
    recording.stop()
    [thread] = recording.report["threads"]
    assert thread["throttled_ns"] > thread["runnable_ns"] / 4
    assert "its cgroup was throttled" in heapstep("report", recording.trace, "--view", "slow").stdout
