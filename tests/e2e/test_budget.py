"""The overhead budget on real programs: what goes, in which order, and how it comes back.

tests/unit/test_governor.c has the governor's rules, and tests/unit/test_resumed_signals.c the figures.
"""

import pytest
from harness import Workload, attach, heapstep, report, start_waiting, wait_until
from test_heap_modes import TIGHT_BUDGET

PHASES = Workload("phases.cpp", "-ldl")
UPROBES = ["--heap-via", "uprobes"]


class Session:
    def __init__(self, *options):
        self.target = start_waiting(PHASES)
        self.recording = attach(self.target.pid, options)

    def do(self, job):
        self.target.send(job + "\n")
        self.target.wait_for(f"{job} done\n")

    def quality(self):
        return report(self.recording.trace)["quality"]

    def overload(self, job, *warnings):
        """The loop goes on until the next job."""
        self.target.send(f"hot {job}\n")
        for text in warnings:
            wait_until(lambda text=text: any(text in each for each in self.quality()["warnings"]), text)

    def latest(self, signal):
        return [each for each in self.quality()["coverage"] if each["signal"] == signal][-1]


def test_a_named_step_outlasts_the_heap():
    session = Session(*UPROBES, "--step", "request")
    session.do("requests")
    result = session.recording.stop().report
    assert result["quality"]["heap_dropped_at_ns"]
    assert result.step("request")["count"] == 20
    assert "steps" not in result.step("request")["partial"]


def test_what_was_dropped_comes_back_and_blocks_that_were_freed_meanwhile_are_not_live():
    session = Session(*UPROBES, "--step", "tick")
    session.do("early")
    session.overload("malloc tick", "dropped heap tracing", "dropped the steps of tick")
    session.do("release")
    calm_from = report(session.recording.trace)["duration_ns"]

    def is_back():
        # The trace is written a little late, so its end may still lie in a window of the loop.
        heap, tick = session.latest("heap"), session.latest("tick")
        return heap["how"] == tick["how"] == "exact" and tick["until_ns"] > max(tick["from_ns"], calm_from) + 1e9

    wait_until(is_back, "both to come back")
    since = max(session.latest(signal)["from_ns"] for signal in ("heap", "tick"))
    session.do("late")
    session.do("ticks")
    recording = session.recording.stop()
    whole, later = recording.report, report(recording.trace, "--since", f"{since}ns")
    assert whole.totals("site_early") == (1, 5_000_000, 0)
    assert whole.totals("site_late") == (10, 10_000, 10_000)
    assert whole["heap"]["live_bytes"] == 10_000
    assert "live since" in whole["heap"]["partial"]["heap"]
    assert "came back at" in recording.stderr
    assert later["quality"]["exact"]
    assert later.step("tick")["count"] == 10
    heapstep("check", "--max", "tick:max_ns=1000s", recording.trace, status=2)


def test_a_parent_learns_from_its_brief_children():
    session = Session(*TIGHT_BUDGET, "--sched", "off")
    session.overload("fork")
    parent = session.target.pid

    def heaps():
        return {each["pid"]: each["how"] for each in session.quality()["coverage"] if each["signal"] == "heap"}

    wait_until(lambda: heaps().get(parent) == "none", "the parent's heap to go")
    session.do("child")
    last_child = session.recording.stop().report["processes"][-1]
    assert last_child["pid"] != parent
    assert last_child["allocations"] is None


@pytest.mark.parametrize(
    "mode, job, what",
    [
        ("exact", "malloc", "heap tracing"),
        ("sampled", "throw", "the probes on the loader and on catch"),
        ("off", "load", "the probes on the loader and on catch"),
    ],
)
def test_a_budget_that_is_given_holds_in_every_heap_mode_and_for_every_probe(mode, job, what):
    session = Session(*TIGHT_BUDGET, "--heap", mode)
    session.overload(job, f"dropped {what}")
    session.do("ticks")
    assert session.recording.stop().report["quality"]["complete"]
