"""Names from a target break no output, and never reach a terminal raw. test_top.py and tests/interop have more."""

import re
import unicodedata

import pytest
from harness import heapstep
from viewing import (
    SHOWN_FUNCTION,
    SHOWN_STEP,
    SHOWN_THREAD,
    export,
    formats,
    hostile,
    hostile_command,
    read_folded,
    read_ndjson,
    read_page_data,
    two_phases,
)


def harmless(data):
    """The text, once it is known to be UTF-8 with no control character but newline."""
    text = data.decode()
    raw = {character for character in text if unicodedata.category(character) in ("Cc", "Cf")} - {"\n"}
    assert not raw
    return text


def shown(*arguments, status=0):
    """All that heapstep prints, on either stream."""
    process = heapstep(*arguments, status=status)
    assert "\ufffd" not in process.stderr
    return harmless(process.stdout_bytes + process.stderr.encode())


def test_the_summary_after_recording():
    text = harmless(hostile().stderr.encode())
    assert "\ufffd" not in text and r"\x1b" in text


@pytest.mark.parametrize("view", ["summary", "heap", "growth", "steps", "slow", "sched", "cpu", "rss", "halide"])
def test_views(view):
    assert r"\x1b" in shown("report", hostile().trace, "--view", view)


def test_json_reports():
    shown("report", hostile().trace, "-f", "json")
    shown("diff", two_phases().trace, hostile().trace, "-f", "json")
    assert [step["count"] for step in hostile().report["steps"] if "<img" in step["kind"]] == [3]


def test_diff_check_and_list():
    old, new = two_phases().trace, hostile().trace
    assert r"\x1b" in shown("diff", old, new)
    assert r"\x1b" in shown("check", "--max", "live_bytes=1", new, status=1)
    assert SHOWN_STEP in shown("check", "--baseline", new, "--max-increase", "live_bytes=1%", old, status=2)
    assert SHOWN_FUNCTION in shown("list", hostile_command()[0], "f*")


@pytest.mark.parametrize(("option", "warning"), [("--step", "No kind of step"), ("--thread", "No thread")])
def test_filters_that_match_nothing(option, warning):
    assert f"{warning} matches the filter" in shown("report", hostile().trace, option, "script")


@pytest.mark.parametrize("options", [["--stacks"], [], ["-f", "json"]], ids=str)
def test_trace(options):
    assert (
        shown("trace", *options, "--", *hostile_command()).count("x1b[1m<i>" if "json" not in options else "x1b[2J")
        >= 3
    )


def test_every_export_is_written():
    for name in formats():
        assert export(hostile().trace, name).stat().st_size
        shown("export", hostile().trace, "--to", name, "-o", "/dev/null")


def test_folded():
    for name in (name for name in formats() if name.startswith("folded")):
        path = export(hostile().trace, name)
        harmless(path.read_bytes())
        stacks = [[frame.replace(r"\x3b", ";") for frame in frames] for frames, _ in read_folded(path)]
        assert any(frames[:2] == [SHOWN_THREAD, SHOWN_STEP] and SHOWN_FUNCTION in frames for frames in stacks)


def test_ndjson():
    events = read_ndjson(harmless(export(hostile().trace, "ndjson").read_bytes()))
    names = [(event["thread"], event["step"], event["stack"][0]) for event in events if event.get("size") == 123456]
    assert names == [(SHOWN_THREAD, SHOWN_STEP, SHOWN_FUNCTION)] * 3


def test_html():
    path = export(hostile().trace, "html")
    assert re.findall("</script|<!--|<img", harmless(path.read_bytes())) == ["</script"] * 2
    assert read_page_data(path)["steps"][0]["kind"] == SHOWN_STEP
