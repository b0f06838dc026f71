"""Who held the GIL, and which task blocked an event loop. The answers follow from the two programs."""

import json
import re

from harness import PYTHON, WORKLOADS, heapstep, record

GIL = WORKLOADS / "python/gil.py"
LOOP = WORKLOADS / "python/blocked_loop.py"
MS = 1_000_000


def view(recording, name):
    return heapstep("report", recording.trace, "--view", name).stdout


def line_of(script, text):
    return f"{script}:{[line.strip() for line in script.read_text().splitlines()].index(text) + 1}"


def slow_step(result, kind, number):
    (step,) = (step for step in result["slow_steps"] if (step["kind"], step["number"]) == (kind, number))
    return step


def check_gil(python):
    recording = record(python, "-S", GIL, options=["--heap", "off", "--step", "py:handle"])
    result = recording.report
    waiter, holder = map(int, recording.stdout.split())

    (row,) = (row for row in result["gil_holders"] if row["stack"][:2] == ["hoard", "work"])
    assert (row["tid"], row["threads"], row["truncated"]) == (holder, 1, False)
    assert row["source"].startswith(f"{GIL}:")
    assert row["blocked_ns"] >= 50 * MS
    step = slow_step(result, "handle", 20)
    (wait,) = (wait for wait in step["waits"] if wait["holder"] and wait["holder"]["stack"][:1] == ["hoard"])
    assert (wait["reason"], wait["holder"]["tid"], wait["woken_by"]) == ("GIL", holder, None)
    assert wait["blocked_ns"] == row["blocked_ns"] <= step["gil_ns"] <= step["blocked_ns"]
    assert "handle" in wait["stack"]

    sites = result["off_cpu"]["sites"]
    assert {site["reason"] for site in sites if "wait_for_a_lock" in site["stack"]} == {"futex"}
    waited = sum(site["blocked_ns"] for site in sites if site["reason"] == "GIL")
    assert waited == sum(row["blocked_ns"] for row in result["gil_holders"])

    events = map(json.loads, heapstep("export", recording.trace, "--to", "ndjson", "-o", "-").stdout.splitlines())
    pairs = {(event["tid"], event["holder_tid"]) for event in events if event.get("holder_tid")}
    assert {(waiter, holder)} <= pairs <= {(waiter, holder), (holder, waiter)}

    assert f"({holder}) in hoard  gil.py:" in view(recording, "slow")
    assert re.search(rf"\({holder}\) +hoard  gil.py:", view(recording, "sched").split("WHO HELD IT")[1])


def test_a_wait_for_the_gil_names_the_thread_and_function_that_held_it():
    check_gil(PYTHON)


def check_loop(python):
    recording = record(python, "-S", LOOP, options=["--heap", "off", "--step", "py:request", "--step", "py:sleeper"])
    result = recording.report
    requests = result.step("request")
    assert (requests["count"], requests["abnormal"]) == (23, 0)
    parts = ("on_cpu_ns", "runnable_ns", "blocked_ns", "queued_ns")
    assert sum(requests[part] for part in parts) == requests["wall_ns"]
    assert requests["queued_ns"] >= 400 * MS

    # Only the first is a step itself. The second polls, as the loop does when it has nothing to do.
    for number, task, reason, named in (
        (21, "sleeper", "sleep", ("sleeper", 1)),
        (22, "poller", "poll", (None, None)),
        (23, "cruncher", "CPU", (None, None)),
    ):
        step = slow_step(result, "request", number)
        (blocker,) = (
            blocker for blocker in step["loop_blockers"] if blocker["reason"] == reason and blocker["task"] == task
        )
        assert (blocker["step"], blocker["step_number"]) == named
        assert 50 * MS <= blocker["blocked_ns"] <= step["queued_ns"]
        assert f"by task {task}" in view(recording, "slow")

    rows = {
        (row["task"], row["reason"]): row
        for row in result["loop_blockers"]
        if row["reason"] in ("sleep", "poll", "CPU")
    }
    assert set(rows) == {("sleeper", "sleep"), ("poller", "poll"), ("cruncher", "CPU")}
    assert rows["sleeper", "sleep"]["source"] == line_of(LOOP, "time.sleep(0.1)")
    assert (rows["sleeper", "sleep"]["waits"], rows["cruncher", "CPU"]["waits"]) == (1, None)
    for name in ("summary", "sched"):
        assert "save  blocked_loop.py:" in view(recording, name).split("BLOCKED THE EVENT LOOP")[1]


def test_a_blocked_event_loop_names_the_task_that_blocked_it():
    check_loop(PYTHON)
