"""Why a thread is said to be blocked. Each thread of waits.c waits in one known way, and is named after it."""

import itertools
import json
import signal
from pathlib import Path

import cgroups
import pytest
from harness import (
    WORKLOADS,
    Process,
    Workload,
    attach,
    heapstep,
    record_live,
    run,
    start_waiting,
    state_of,
    wait_until,
)

WAITS = Workload("waits.c")
OPTIONS = ["--heap", "off", "-F", "0"]
THREADS_BY_REASON = {
    "page fault": ["fault"],
    "network": ["preadv2 socket"],
    "futex": ["futex_wait"],
    "pipe": [
        "preadv2 pipe", "pwritev2 pipe", "splice file", "tee", "vmsplice",
        "msgrcv", "msgsnd", "mq_timedreceive", "mq_timedsend",
    ],
    "disk": [
        "pwritev2 file", "copy_file_range", "sync_file_range", "fallocate", "ftruncate", "getdents64", "readahead",
        "io_submit", "io_pgetevents",
    ],
    "other": ["read eventfd"],
    "lock": ["flock", "fcntl", "semop", "semtimedop"],
}  # fmt: skip


def reasons_by_thread(recording):
    """The reasons of each new thread's waits, in order, with repeats left out."""
    lines = heapstep("export", recording.trace, "--to", "ndjson", "-o", "-").stdout.splitlines()
    waits = [event for event in map(json.loads, lines) if event.get("reason") and event["event"] == "switch_out"]
    return {
        thread["name"]: [key for key, _ in itertools.groupby(w["reason"] for w in waits if w["tid"] == thread["tid"])]
        for thread in recording.report["threads"]
        if thread["name"] != WAITS.name
    }


def test_each_call_has_its_reason():
    reasons = reasons_by_thread(record_live(WAITS, options=OPTIONS))
    expected = {name: reason for reason, names in THREADS_BY_REASON.items() for name in names}
    assert {name: waits[-1] for name, waits in reasons.items()} == expected


def wait_until_blocked(target, but=None):
    """A thread's `syscall` file says "running" from the moment that it is woken until it has left its CPU again."""
    tasks = [task for task in Path(f"/proc/{target.pid}/task").iterdir() if (task / "comm").read_text().strip() != but]
    wait_until(lambda: all((task / "syscall").read_text() != "running\n" for task in tasks), "its threads to block")


def stop_and_continue(target):
    target.freeze()
    wait_until_blocked(target)
    target.signal(signal.SIGCONT)
    wait_until_blocked(target, but="spin")


def freeze_and_thaw(target, cgroup):
    (cgroup / "cgroup.freeze").write_text("1")
    wait_until(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text(), "a frozen cgroup")
    wait_until_blocked(target)
    (cgroup / "cgroup.freeze").write_text("0")
    wait_until_blocked(target, but="spin")


@pytest.mark.vm
def test_a_stop_or_a_freeze_is_a_stop_and_the_restarted_call_keeps_its_reason(cgroup):
    target = start_waiting(WAITS, "restartable")
    cgroups.move(target.pid, cgroup)
    target.send()
    target.wait_for("done\n")
    # The trace begins after the first restart, so it never shows the calls themselves.
    stop_and_continue(target)
    recording = attach(target.pid, OPTIONS)
    stop_and_continue(target)
    freeze_and_thaw(target, cgroup)
    assert reasons_by_thread(recording.stop()) == {
        "poll": ["poll"] + ["stopped", "poll"] * 2,
        "futex": ["futex"] + ["stopped", "futex"] * 2,
        "nanosleep": ["sleep"] + ["stopped", "sleep"] * 2,
        "spin": ["stopped"],
    }


def test_a_32_bit_program_is_not_read_by_the_64_bit_numbers():
    run("gcc", "-m32", "-nostdlib", "-static", WORKLOADS / "sleep_32.S", "-o", "narrow")
    target = Process("./narrow")
    wait_until(lambda: state_of(target.pid) == "S", "it to sleep")
    sites = attach(target.pid, OPTIONS).stop().report["off_cpu"]["sites"]
    assert {site["reason"] for site in sites} == {"other"}
