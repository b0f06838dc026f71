"""Commands are followed through every way of starting a process; live targets through their changes."""

import re
import signal
import time
from pathlib import Path

import cases
import pytest
from cases import LATECOMERS, await_beacon
from harness import (
    ROOT,
    TIMEOUT,
    Recording,
    Workload,
    attach,
    heapstep,
    record,
    record_live,
    report,
    run,
    start_waiting,
)

TWIN_IDS = Workload("twin_ids.c")
SHORT_LIVED = cases.SHORT_LIVED
LEADER_EXIT = pytest.param("leader_exit", marks=pytest.mark.alone)


def test_through_shell_wrappers():
    Path("wrapper").write_text('#!/bin/bash\n(exec env nice "$@") | cat\n"$@" &\nwait\nexec "$@"\n')
    Path("wrapper").chmod(0o755)
    result = record("./wrapper", SHORT_LIVED.program).report
    cases.merged([SHORT_LIVED] * 3).check(result)
    assert sorted(thread["tid"] for thread in result["threads"]) == sorted(each["pid"] for each in result["processes"])
    for memory in (process["memory"] for process in result["processes"]):
        assert 0 < memory["resident"] <= memory["high_water_mark"] <= memory["peak"] < 1 << 20, str(memory)


def test_an_exit_does_not_hide_a_thread_whose_id_ends_in_the_same_bits():
    shift = re.search(r"THREAD_FILTER_SIZE = 1 << (\d+)", (ROOT / "bpf/shared.bpf.h").read_text())[1]
    assert record(TWIN_IDS, 1 << int(shift)).report.totals("site_survivor") == (100, 7000, 7000)


def test_the_short_forms_of_record():
    heapstep("--", SHORT_LIVED.program)
    SHORT_LIVED.check(report("heapstep.data"))
    heapstep("-c", f"{SHORT_LIVED.program} && {SHORT_LIVED.program}")
    cases.merged([SHORT_LIVED] * 2).check(report("heapstep.data"))
    SHORT_LIVED.check(report("heapstep.data.old"))


# Four processes for each: more in all than the 256 whose allocators can be probed at once.
@pytest.mark.parametrize("files", [70, pytest.param(200, marks=pytest.mark.soak)])
def test_make_over_many_files(files):
    for number in range(files):
        Path(f"f{number}.c").write_text(f"int f{number}(void) {{ return {number}; }}\n")
    Path("Makefile").write_text(
        f"all: $(patsubst %.c,%.o,$(wildcard *.c))\n%.o: %.c\n\t@gcc -c $<\n\t@{SHORT_LIVED.program}\n"
    )
    result = record("make", "-j2").report
    assert len(list(Path().glob("*.o"))) == files
    cases.merged([SHORT_LIVED] * files).check(result)
    names = [process["name"] for process in result["processes"]]
    assert [names.count(name) for name in ("gcc", "cc1", "as", "short_lived")] == [files] * 4


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", 143), ("kill -KILL $$", 137)]
)
def test_the_commands_status_and_streams_are_its_own(script, status):
    recording = Recording("--", "sh", "-c", f"cat; {script}")
    recording.send("through\n")
    assert recording.wait(status).stdout == "through\n"
    assert recording.stderr.startswith("Attached")
    recording.report.assert_exact()


def test_the_command_inherits_only_what_it_would_untraced():
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -a; umask; env | sort; nice"
    assert record("sh", "-c", script).stdout == run("sh", "-c", script).stdout


def test_threads_that_start_later_are_exact():
    result = record_live(LATECOMERS, "threads").report
    result.assert_exact()
    assert result.totals("site_at_once") == (400, 36400, 36400)
    assert len(result["threads"]) == 5


@pytest.mark.parametrize("way", ["fork", "fork_exec", "exec", "thread_exec", LEADER_EXIT])
def test_a_live_target_is_followed_through(way):
    target = start_waiting(LATECOMERS, way)
    recording = attach(target.pid, ["--heap", "exact"])
    target.send()
    await_beacon(recording)
    target.wait()
    result = recording.wait().report
    assert result.totals("site_late") == (100, 9000, 9000)
    # A live target's child is not held, so it may allocate before it is probed.
    seen = result.totals("site_at_once")
    assert seen.allocations <= 100 and seen.allocated_bytes == seen.live_bytes == 91 * seen.allocations
    if way.startswith("fork") and seen.allocations != 100:
        assert not result["quality"]["exact"] and result["quality"]["gaps"]


@pytest.mark.alone
def test_a_command_is_exact_after_its_leader_exits():
    recording = Recording("--", LATECOMERS, "leader_exit").wait()
    recording.report.assert_exact()
    assert recording.report.totals("site_late") == (100, 9000, 9000)


def test_only_the_targets_named_are_traced():
    first, second, bystander = (start_waiting(cases.CHURN, pairs) for pairs in (1, 20, 300))
    recording = attach(f"{first.pid},{second.pid}", ["--heap", "exact"])
    for process in (bystander, first, second):
        process.wait()
    result = recording.wait().report
    assert result.totals("site_pair").allocations == 21
    assert {process["pid"] for process in result["processes"]} == {first.pid, second.pid}


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "exit"])
def test_each_ending_leaves_a_finished_trace(ending):
    target = start_waiting(cases.CHURN, 100)
    recording = attach(target.pid, ["--heap", "exact"])
    target.send()
    target.wait_for("done\n")
    if ending == "exit":
        target.wait()
    else:
        recording.signal(signal.Signals[ending])
    result = recording.wait().report
    result.assert_exact()
    assert result.totals("site_pair") == (100, 4000, 0)
    assert "Saved" in recording.stderr and recording.stdout == ""
    assert ending == "exit" or target.returncode is None
    target.wait()


def test_a_duration_ends_the_trace_and_not_the_target():
    target = start_waiting(cases.CHURN, 100)
    began = time.monotonic_ns()
    recording = attach(target.pid, ["--heap", "exact", "-d", "300ms"]).wait()
    assert 300e6 <= recording.report["duration_ns"] <= time.monotonic_ns() - began
    recording.report.assert_exact()
    assert "Saved" in recording.stderr and target.returncode is None
    target.wait()


def test_sigterm_reaches_the_command_and_leaves_a_finished_trace():
    recording = Recording("--", "sh", "-c", f"{SHORT_LIVED.program}; exec cat")
    recording.send("started\n")
    recording.wait_for("started").signal(signal.SIGTERM)
    recording.popen.wait(TIMEOUT)
    SHORT_LIVED.check(recording.wait(128 + signal.SIGTERM).report)
