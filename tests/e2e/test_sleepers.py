"""Threads that were blocked before heapstep attached. Each thread of sleepers.c is named after how it waits."""

from pathlib import Path

import pytest
from harness import Workload, attach, has_frame, heapstep, process_scope, start_waiting, wait_until

SLEEPERS = Workload("sleepers.c")
POOL = 200  # more than one read of the iterator returns
STEPS = ["--step", "handle", "--step", "forward"]

pytestmark = pytest.mark.vm


def wait_until_asleep(target):
    tasks = list(Path(f"/proc/{target.pid}/task").iterdir())
    wait_until(lambda: all((task / "syscall").read_text() != "running\n" for task in tasks), "its threads to block")


def switches_of(target, name):
    tasks = [task for task in Path(f"/proc/{target.pid}/task").iterdir() if (task / "comm").read_text() == name + "\n"]
    return [line for task in tasks for line in (task / "status").read_text().splitlines() if "ctxt_switches" in line]


def record_sleepers(*arguments, options=()):
    target = start_waiting(SLEEPERS, POOL, *arguments)
    wait_until_asleep(target)
    before = switches_of(target, "deep")
    recording = attach(target.pid, ["--heap", "exact", *options])
    target.send()
    target.wait_for("done\n")
    wait_until_asleep(target)
    recording.stop()
    assert switches_of(target, "deep") == before, "a sleeping thread was made to run"
    return recording


@pytest.fixture(scope="module")
def hung():
    with process_scope():
        yield record_sleepers(options=STEPS)


def by_thread_name(result, section):
    names = {thread["tid"]: thread["name"] for thread in result["threads"]}
    rows = {}
    for row in result[section]:
        rows.setdefault(names[row["tid"]], []).append(row)
    return rows


def test_each_has_its_whole_stack_and_its_reason(hung):
    result = hung.report
    blocked = by_thread_name(result, "still_blocked")
    for name, count, reason, frame in [
        ("forwards", 1, "futex", "take_forwards"),
        ("backwards", 1, "futex", "take_backwards"),
        ("idle", POOL, "futex", "wait_for_work"),
        ("deep", 1, "poll", "descend"),
    ]:
        assert len(blocked[name]) == count
        for wait in blocked[name]:
            assert wait["reason"] == reason and has_frame(wait["stack"], frame), wait
            assert has_frame(wait["stack"], "play"), wait
            assert wait["blocked_ns"] == result["duration_ns"]
    assert blocked["deep"][0]["stack"].count("descend") == 100
    assert sorted(wait["reason"] for wait in blocked["turns"]) == ["futex"] * 3 + ["pipe"]
    assert sum(site["waits"] for site in result.sites("wait_for_work", "off_cpu")) == POOL


def test_only_the_deadlock_is_said_to_wait_for_a_lock(hung):
    blocked = by_thread_name(hung.report, "still_blocked")
    assert {name for name, waits in blocked.items() if any(w["on_lock"] for w in waits)} == {"forwards", "backwards"}
    text = heapstep("report", hung.trace, "--view", "sched").stdout
    section = text.partition("STILL WAITING FOR A LOCK WHEN TRACING ENDED: 2 threads\n")[2].partition("\n\n")[0]
    assert sorted(line.split()[0] for line in section.splitlines()) == ["backwards", "forwards"], text
    assert text.count("wait_for_work") == 1 and f"and {POOL - 1} more" in text, text


def test_a_step_that_had_hung_is_open_and_fails_the_gate(hung):
    result = hung.report
    found = {
        name: (step["kind"], step["began_earlier"], step["age_ns"], step["blocked_on"], step["id"])
        for name, [step] in by_thread_name(result, "open_steps").items()
    }
    assert found == {
        "forwards": ("handle", True, result["duration_ns"], "futex", None),
        "forwarded": ("forward", True, result["duration_ns"], "futex", None),
    }
    handle = result.step("handle")
    assert (handle["count"], handle["cut"], handle["unopened"], handle["abnormal"]) == (20, 1, 2, 0)
    text = heapstep("report", hung.trace, "--view", "slow").stdout
    assert "open for at least" in text and "blocked on futex in take_both" in text, text
    heapstep("check", hung.trace, "--max", f"handle:max_ns={result['duration_ns'] - 1}", status=1)
    heapstep("check", hung.trace, "--max", f"handle:max_ns={10**15}", status=2)


def test_a_hung_step_is_found_without_the_scheduler():
    result = record_sleepers(options=[*STEPS, "--sched", "off"]).report
    assert "forwards" in by_thread_name(result, "open_steps")
    assert result["still_blocked"] == []


def test_idle_pools_raise_no_alarm():
    recording = record_sleepers("healthy", options=["--step", "handle"])
    assert recording.report["open_steps"] == []
    assert {wait["on_lock"] for wait in recording.report["still_blocked"]} == {False}
    assert "FOR A LOCK" not in heapstep("report", recording.trace, "--view", "sched").stdout
