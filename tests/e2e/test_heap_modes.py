"""The heap modes that estimate: sampled, preload and auto."""

import os
from pathlib import Path

import pytest
from cases import SCHEDULER_HOOKS
from harness import Workload, attach, record, record_live, start_waiting, wait_until

KNOWN_BYTES = Workload("known_bytes.cpp")
OWN_SAMPLER = Workload("own_sampler.c")
HOT_LOOPS = Workload("hot_loops.c")


@pytest.mark.parametrize("mode", ["sampled", "preload"])
def test_estimates_of_400_mb_are_within_15_percent(mode):
    # The 100 MB that each site keeps yield about 3,000 samples, so 15% is over 8 standard deviations.
    recording = record(KNOWN_BYTES, options=["--heap", mode, "--heap-interval", "32k"])
    truths = {name: tuple(map(int, figures)) for name, *figures in map(str.split, recording.stdout.splitlines())}
    assert len(truths) == 8
    for name, (count, allocated, live) in truths.items():
        totals = recording.report.totals(name)
        assert (totals.allocated_bytes, totals.live_bytes) == pytest.approx((allocated, live), rel=0.15), name
        # Its 16-byte blocks are many, and hardly ever sampled.
        if name != "site_mixed":
            assert totals.allocations == pytest.approx(count, rel=0.15), name
        for site in recording.report.sites(name):
            assert site["stack"][0].startswith((name, "operator new")) and "main" in site["stack"], site
    quality = recording.report["quality"]
    assert (quality["heap_mode"], quality["exact"], quality["complete"]) == (mode, False, True)
    assert quality["lost_events"] == 0
    assert "±" in recording.stderr


@pytest.mark.parametrize("mode", ["sampled", "auto", "preload"])
def test_a_programs_own_probes_are_preferred(mode):
    report = record_live(OWN_SAMPLER, options=["--heap", mode]).report
    assert report.totals("site_pool") == (100 * 50, 100 * 50_000, 30 * 50_000)
    assert report.sites("site_malloc") == []


def test_exact_ignores_a_programs_own_probes():
    report = record_live(OWN_SAMPLER).report
    assert report.totals("site_malloc") == (1, 50_000_000, 50_000_000)
    assert report.sites("site_pool") == []


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def record_hot_loop(kind, *options):
    target = start_waiting(HOT_LOOPS, kind)
    recording = attach(target.pid, options)
    target.send()
    wait_until(lambda: cpu_seconds(target.pid) > 1, "the target to work")
    target.send()
    target.wait_for("done\n")
    recording.stop()
    target.wait()
    return recording


def test_auto_stays_exact_within_its_budget():
    report = record_hot_loop("calm").report
    report.assert_exact()
    assert report.totals("site_grow") == (1, 64 << 20, 64 << 20)


def test_auto_steps_down_says_so_and_still_shows_growth():
    recording = record_hot_loop("malloc")
    report = recording.report
    assert not report["quality"]["exact"]
    assert "--heap preload" in recording.stderr
    assert report.totals("site_hot").allocations > 0
    assert report.sites("site_grow") == []
    faults = sum(site["faults"] for site in report.sites("site_grow", "page_faults"))
    assert faults == pytest.approx((64 << 20) / os.sysconf("SC_PAGE_SIZE"), rel=0.5)
    assert "site_grow" in recording.stderr


def test_a_step_that_fires_too_often_is_dropped():
    recording = record_hot_loop("step", "--step", "hot_step", "--step", "site_grow")
    assert any("hot_step" in warning for warning in recording.report["quality"]["warnings"])
    assert recording.report.step("site_grow")["count"] == 1


def test_the_host_stops_paying_for_scheduler_tracing_that_was_dropped():
    target = start_waiting(HOT_LOOPS, "sleep")
    recording = attach(target.pid, ["--max-overhead", "0.1"])
    assert recording.tracepoints() >= SCHEDULER_HOOKS
    target.send()
    wait_until(lambda: not recording.tracepoints() & SCHEDULER_HOOKS, "the scheduler's hooks to go")
    assert "sched_process_exit" in recording.tracepoints()
    (warning,) = (text for text in recording.stop().report["quality"]["warnings"] if "scheduler tracing was" in text)
    assert warning.endswith("raise --max-overhead, or use --heap off, to keep it.")
    assert "scheduler tracing was dropped" in recording.stderr
