"""Comparing traces, and holding them to budgets."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, HEAPSTEP, ROOT, SYSTEM_PATH, Process, Workload, heapstep, record, run

FIRST = Workload("two_builds.c")
SECOND = Workload("two_builds.c", "-DSECOND", "-O1")
STEP = ["--step", "handle"]


@pytest.fixture(scope="module")
def old():
    return record(FIRST, options=STEP).trace


@pytest.fixture(scope="module")
def new():
    return record(SECOND, options=STEP).trace


def test_diff_finds_the_one_change_across_a_rebuild(old, new):
    result = json.loads(heapstep("diff", old, new, "-f", "json").stdout)
    [site] = result["sites"]
    assert site["stack"][:3] == ["cache_put", "handle", "main"]
    assert site["live_bytes"] == {"old": 10000, "new": 30000, "change": 20000}
    assert result["steps"][0]["kind"] == "handle"
    assert result["steps"][0]["allocated_bytes"]["change"] == 20000
    assert "+19.5 KiB" in heapstep("diff", old, new).stdout


def test_check_against_a_baseline(old, new):
    assert heapstep("check", "--baseline", old, "--max-increase", "allocations=0%", new).stderr == ""
    assert "do nothing to a saved trace" in heapstep("check", *STEP, "--max", "allocations=1000000", new).stderr
    text = heapstep("check", "--baseline", old, "--max-increase", "handle:live_bytes=50", new, status=1).stdout
    assert "cache_put" in text
    assert "parse" not in text


def test_check_runs_a_command():
    heapstep("check", *STEP, "--max", "handle:allocations=200", "--", FIRST)
    heapstep("check", *STEP, "--max", "handle:allocations=199", "--", FIRST, status=1)
    heapstep("check", "--max", "allocations=1000", "--", FIRST, 100, 7, status=3)
    heapstep("check", "--max", "allocations=1000", "--", "/no/such/program", status=3)
    assert os.listdir() == []


def test_check_fails_closed(old):
    generous = ["--max", "allocated_bytes=1T"]
    Path("cut.data").write_bytes(old.read_bytes()[:-20])
    assert "damaged or unfinished" in heapstep("check", *generous, "cut.data", status=2).stdout
    assert "no allocator was seen" in heapstep("check", *generous, "--heap", "off", "--", FIRST, status=2).stdout
    assert "vanished" in heapstep("check", *generous, "--baseline", old, *STEP, "--", FIRST, 0, status=2).stdout
    heapstep("check", *generous, "missing.data", status=2)
    heapstep("check", old, status=2)
    heapstep("check", "--max-increase", "allocations=5", old, status=2)


def test_a_cut_trace_is_reported_as_far_as_it_goes(old):
    Path("heapstep.data").write_bytes(old.read_bytes()[:-20])
    quality = json.loads(heapstep("report", "-f", "json").stdout)["quality"]
    assert (quality["complete"], quality["exact"]) == (False, False)
    assert re.search("unfinished|damaged", quality["warnings"][0]), quality


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_closed_pipe_is_no_error(old, form):
    reader, writer = os.pipe()
    os.close(reader)
    assert heapstep("report", old, "-f", form, stdout=writer).stderr == ""
    os.close(writer)


@pytest.mark.parametrize(("no_colour", "is_coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(old, no_colour, is_coloured):
    ours, theirs = pty.openpty()
    environment = {"NO_COLOR": no_colour, "TERM": "xterm"}
    Process(HEAPSTEP, "report", old, stdout=theirs, stdin=subprocess.DEVNULL, env=environment).wait()
    os.close(theirs)
    assert (b"\033[" in os.read(ours, 65536)) == is_coloured
    os.close(ours)


@pytest.mark.parametrize("page", ["ci.md", "reports.md"])
def test_the_commands_in_the_docs_work(old, new, page):
    Path("bench").symlink_to(FIRST)
    shutil.copy(old, "heapstep.data.old")
    shutil.copy(new, "heapstep.data")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert len(blocks) >= 3
    run("sh", "-ec", "".join(blocks).replace("sudo ", ""), env={"PATH": f"{BUILD}:{SYSTEM_PATH}"})
