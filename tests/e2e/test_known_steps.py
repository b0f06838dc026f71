"""Steps have exact counts and bytes, and times that agree with the program's own clocks."""

import pytest
from harness import IN_VM, Totals, Workload, record, record_live

TIMED_STEPS = Workload("cases/timed_steps.c")
OPTIONS = ["--heap", "exact", "--step", "function_step", "--step", "usdt:shop:order_start..order_done"]
# Long enough that the program's readings inside and around a step are usually within 1% of each other.
UNIT_MS = 1000 if IN_VM else 300


def check_allocations(report):
    (usdt_kind,) = (step["kind"] for step in report["steps"] if "order" in step["kind"])
    expected = {
        "function_step": (3, (15, 4500, 900)),
        "outer": (3, (6, 6000, 6000)),
        "sleep": (3, (21, 1050, 0)),
        usdt_kind: (3, (12, 300, 225)),
        "contended": (1, (0, 0, 0)),
    }
    assert {kind: (report.step(kind)["count"], Totals.of(report.step(kind))) for kind in expected} == expected
    assert Totals.of(*report["steps"]) == Totals.of(report["heap"])
    plans = [(plan["name"], plan["bucket"], plan["arena_bytes"], plan["runs"]) for plan in report["plans"]]
    assert plans == [("encoder", "128x4", 65536, 3)]


def check_times(report, output):
    readings = [line.split() for line in output.splitlines()]
    for kind in ("function_step", "contended", "sleep"):
        step = report.step(kind)
        wall, cpu, runnable, around = (
            sum(int(words[i]) for words in readings if words[0] == kind) for i in range(1, 5)
        )
        assert wall <= step["wall_ns"] <= around, kind
        # A thread's CPU clock stands still while a hypervisor has its CPU, so a loop is on CPU for all the rest.
        on_cpu, blocked = (cpu, wall - runnable - cpu) if kind == "sleep" else (wall - runnable, 0)
        # Between its two readings the program cannot tell what it was doing, so any part may hold that time too.
        unseen, tolerance = around - wall, 0.03 * wall
        for part, inside in {"on_cpu_ns": on_cpu, "runnable_ns": runnable, "blocked_ns": blocked}.items():
            assert inside - tolerance <= step[part] <= inside + unseen + tolerance, (kind, part)
        assert step["wall_ns"] == step["on_cpu_ns"] + step["runnable_ns"] + step["blocked_ns"]
        assert step["on_cpu_ns"] <= cpu + report["quality"]["stolen_ns"] + unseen + tolerance, kind
    assert report.step("outer")["wall_ns"] >= report.step("sleep")["wall_ns"]
    walls = [step["wall_ns"] for step in report["steps"] if step["kind"] != "(no step)"]
    assert walls == sorted(walls, reverse=True)


@pytest.mark.vm
def test_steps_of_a_command():
    recording = record(TIMED_STEPS, UNIT_MS, options=OPTIONS + (["-F", "99"] if IN_VM else []))
    recording.report.assert_exact()
    check_allocations(recording.report)
    check_times(recording.report, recording.stdout)
    # An emulated timer drops ticks, and all of them while the guest has no CPU of the host's.
    share = recording.report.samples("function_step") / (3 * UNIT_MS * (0.099 if IN_VM else 0.997))
    assert (0.25 if IN_VM else 0.85) < share < 1.15


def test_steps_of_a_live_target():
    recording = record_live(TIMED_STEPS, 1, options=OPTIONS)
    recording.report.assert_exact()
    check_allocations(recording.report)
