"""`heapstep trace`: a line for each event, as it happens."""

import re
import signal
import subprocess
from pathlib import Path

from harness import HEAPSTEP, Process, heapstep, start_waiting
from viewing import HOSTILE_NAMES, TWO_PHASES, filters, own_sites, read_ndjson


def test_json_has_every_allocation_and_step():
    events = read_ndjson(heapstep("trace", "-f", "json", "--", TWO_PHASES).stdout)
    allocations = [(event["stack"], event["size"]) for event in events if event["event"] == "alloc"]
    assert own_sites(allocations) == filters()["none"][1]
    frees = [event for event in events if event["event"] == "free" and event.get("step") == "query"]
    assert [event["size"] for event in frees] == [64] * 200
    ends = [event for event in events if event["event"] == "step_end"]
    assert [(event["thread"], event["step"]) for event in ends] == [
        (thread, step) for thread in ("early", "late") for step in ("query", "request") * 5
    ]
    assert all(event["wall_ns"] == event["on_cpu_ns"] + event["runnable_ns"] + event["blocked_ns"] for event in ends)
    assert (events[0]["event"], events[-1]["event"]) == ("start", "end")


def test_text_can_be_narrowed_and_sent_to_a_file():
    done = heapstep("trace", "-e", "heap", "--stacks", "-o", "events", "--", TWO_PHASES)
    text = Path("events").read_text()
    assert done.stdout == "" and "0 events lost" in done.stderr
    line = r"^ +\d+\.\d{6} +\d+ late +request +alloc +size=3000 address=0x\w+\n +keep_late  two_phases.c:\d+\n +work "
    assert len(re.findall(line, text, re.MULTILINE)) == 35
    assert "step_end" not in text and "switch_in" not in text


def test_lines_appear_while_the_target_runs():
    target = start_waiting(HOSTILE_NAMES, "worker", "job")
    tracer = Process(HEAPSTEP, "trace", "-p", target.pid, "--heap", "exact").wait_for("Attached", "stderr")
    target.send()
    tracer.wait_for("step_end      id=job wall=", count=3)
    tracer.signal(signal.SIGINT)
    assert tracer.wait().stdout.count("size=123456") == 3
    target.wait()


def test_a_closed_pipe_ends_it_quietly_even_if_the_target_is_idle():
    target = start_waiting(HOSTILE_NAMES, "worker", "job")
    tracer = Process(HEAPSTEP, "trace", "-p", target.pid, "-e", "process", stdout=subprocess.PIPE)
    tracer.wait_for("Attached", "stderr")
    tracer.popen.stdout.close()
    assert len(tracer.wait().stderr.splitlines()) == 1
    target.wait()


def test_a_full_disk_is_a_failure():
    assert "No space left" in heapstep("trace", "-o", "/dev/full", "--", TWO_PHASES, status=1).stderr
