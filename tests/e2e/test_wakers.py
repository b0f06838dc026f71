"""What is said to have ended a wait. Each thread of wakers.c is named after the way in which its waits end."""

import os
import shutil

import pytest
from harness import HEAPSTEP, Process, Workload, heapstep, process_scope, record_live
from viewing import read_ndjson

WAKERS = Workload("wakers.c")
ROUNDS = 4
STRANGER = f"stranger{os.getpid()}"  # another test worker may be running its own
REASONS_OF_TIMEOUTS = {
    "futex timeout": "futex",
    "poll timeout": "poll",
    "epoll timeout": "poll",
    "sleep timeout": "sleep",
    "socket timeout": "network",
}
REASONS_OF_WAKES = {"semaphore": "futex", "tcp": "network", "udp": "network"}

pytestmark = pytest.mark.vm


@pytest.fixture(scope="module", params=["idle", "busy"])
def recording(request, tmp_path_factory):
    """When busy, a stranger runs on the target's CPU, so that the interrupts land on it."""
    pinned = ["taskset", "-c", max(os.sched_getaffinity(0))]
    stranger = shutil.copy("/bin/sh", tmp_path_factory.mktemp("wakers") / STRANGER)
    with process_scope():
        spinner = Process(*pinned, stranger, "-c", "while :; do :; done") if request.param == "busy" else None
        result = record_live(*pinned, WAKERS, HEAPSTEP, options=["--heap", "off", "--step", "request"])
        result.stranger_pid = spinner and spinner.pid
        result.events = read_ndjson(heapstep("export", result.trace, "--to", "ndjson", "-o", "-").stdout)
        yield result


def wakes_of(recording, name, reason):
    """The events that ended the thread's waits of this reason inside the step."""
    tid, is_awaited, wakes = recording.report.thread(name)["tid"], False, []
    for event in (event for event in recording.events if event.get("tid") == tid):
        if event["event"] == "wake" and is_awaited:
            wakes.append(event)
        if event["event"] in ("switch_out", "wake"):
            is_awaited = event.get("reason") == reason and event["step"] == "request"
    return wakes


def test_a_timeout_or_an_interrupt_names_nobody(recording):
    def causes(name, reason):
        return {(wake["cause"], wake["other"], wake["other_pid"]) for wake in wakes_of(recording, name, reason)}

    # A timer may expire before a preempted thread has begun to wait, so a thread need not have any wake-up.
    timeouts = {name: causes(name, reason) for name, reason in REASONS_OF_TIMEOUTS.items()}
    assert set().union(*timeouts.values()) == {("timeout", None, None)}, timeouts
    assert causes("timerfd", "other") <= {("interrupt", None, None)}
    # Some file systems finish a read in a kernel thread, which is then rightly named.
    assert STRANGER not in {name for _, name, _ in causes("disk", "disk")}


def test_a_waker_is_named_even_through_the_loopback_device(recording):
    pid = recording.target.pid
    for name, reason in REASONS_OF_WAKES.items():
        wakes = wakes_of(recording, name, reason)
        wakers = [(w["cause"], w["other"], w["other_pid"], w["other_tid"], w["other_traced"]) for w in wakes]
        # A kernel that is behind with soft interrupts leaves the packet to ksoftirqd.
        deferred = wakers.count(("interrupt", None, None, None, False)) if reason == "network" else 0
        assert wakers.count(("task", "wakers", pid, pid, True)) == ROUNDS - deferred > 0, (name, wakers)


def test_the_reports_say_the_same(recording):
    names = {thread["tid"]: thread["name"] for thread in recording.report["threads"]}
    pid, keys = recording.target.pid, ("wake_cause", "woken_by", "waker_pid", "waker_tid", "waker_traced")
    found, unexplained = set(), 0
    for step in recording.report["slow_steps"]:
        name = names[step["tid"]]
        for wait in step["waits"]:
            if not any(wait[key] for key in keys):
                unexplained += 1
            elif wait["reason"] == REASONS_OF_TIMEOUTS.get(name):
                found.add(("timeout", *(wait[key] for key in keys)))
            elif name == "semaphore" and wait["reason"] == "futex":
                found.add(("post", *(wait[key] for key in keys)))
        for rival in step["rivals"]:
            assert rival["name"] != STRANGER or (rival["pid"], rival["traced"]) == (recording.stranger_pid, False)
    assert found <= {("timeout", "timeout", None, None, None, None), ("post", "task", "wakers", pid, pid, True)}
    # The kernel may skip a tracepoint's programs. Only a wake-up that the report counts as unseen may lack a cause.
    assert unexplained <= recording.report["quality"]["missed_switches"]
    if recording.stranger_pid:
        text = heapstep("report", recording.trace, "--view", "sched", "--top", "100").stdout
        assert f"{STRANGER} (pid {recording.stranger_pid}" in text
