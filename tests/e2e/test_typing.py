"""Options as people type them, and what a typo gets."""

import functools
import os
import re

import pytest
from harness import Recording, Workload, heapstep, record, report, start_waiting
from viewing import HOSTILE_NAMES, export, read_ndjson, two_phases

REQUESTS = Workload("two_builds.c")


@functools.cache
def requests(count):
    return record(REQUESTS, count).trace


def test_sizes_and_ways_to_give_a_value():
    for spelling in (["--heap-interval", "256k"], ["--heap-interval=256KiB"]):
        trace = record("true", options=["--heap=sampled", "-F0", *spelling]).trace
        events = read_ndjson(export(trace, "ndjson").read_text())
        assert {event["interval"] for event in events if event["event"] == "heap_mode"} == {256 * 1024}


def test_durations():
    trace = two_phases().trace
    spellings = [["--until", time] for time in ("0.1", "0.1s", "100ms", "100000us")] + [["--until=100ms"]]
    assert {report(trace, *spelling)["duration_ns"] for spelling in spellings} == {100_000_000}


@pytest.mark.parametrize("limit, status", [("50", 1), ("50%", 1), ("100", 0), ("100%", 0)])
def test_percentages(limit, status):
    old, new = requests(100), requests(175)
    heapstep("check", "--baseline", old, "--max-increase", f"live_bytes={limit}", new, status=status)


@pytest.mark.parametrize("form", ["{},{}", "{} {}", None], ids=["commas", "quoted pidof", "bare pidof"])
def test_lists_of_pids(form):
    pids = [start_waiting(HOSTILE_NAMES, "worker", "job").pid for _ in range(2)]
    recording = Recording("-p", *([form.format(*pids)] if form else pids), "-d", "100ms", "--max-overhead", "5%").wait()
    assert {process["pid"] for process in recording.report["processes"]} == set(pids)


def test_record_is_the_default_and_c_takes_a_command_line():
    assert heapstep("-q", "-c", "echo 'one  word' two").stdout == "one  word two\n"
    assert heapstep("report").stdout.startswith("echo")


@pytest.mark.parametrize(
    "typed, meant",
    [
        ("recrod", "record"),
        ("exprot", "export"),
        ("tpo", "top"),
        ("report --veiw heap", "--view"),
        ("report --view hep", "heap"),
        ("report -f jsno", "json"),
        ("export --to perfeto -o -", "perfetto"),
        ("export --to html --thred main -o -", "--thread"),
        ("trace --event heap", "--events"),
        ("trace -e haep", "heap"),
        ("top --intreval 1", "--interval"),
        ("--haep exact", "--heap"),
        ("--heap exakt", "exact"),
        ("--preset halid -- true", "halide"),
        ("--export htlm=x", "html"),
        ("check --max live_byte=1 x", "live_bytes"),
    ],
)
def test_a_typo_suggests_the_nearest(typed, meant):
    done = heapstep(*typed.split(), status=125 if typed.startswith("-") else 2)
    assert re.search(rf"(?i)did you mean '?{meant}\b", done.stderr), done.stderr
    assert os.listdir() == []


@pytest.mark.parametrize(
    "option, value", [("--buffer", "12q"), ("-d", "1fortnight"), ("--max-overhead", "%"), ("-p", "x")]
)
def test_a_bad_value_is_quoted(option, value):
    assert f"'{value}'" in heapstep("trace", option, value, status=2).stderr
