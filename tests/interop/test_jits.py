"""Stacks go through the code that Node and the JVM generate, or else a warning names the option that they lack."""

import contextlib
import re
from pathlib import Path

import pytest
from harness import WORKLOADS, attach, run, start_waiting
from toolchains import toolchain

SIZE = 20008
NODE_OPTIONS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]


@contextlib.contextmanager
def waiting(*command):
    target = start_waiting(*command)
    try:
        yield target
    finally:
        Path(f"/tmp/perf-{target.pid}.map").unlink(missing_ok=True)


def trace(target, count):
    """The sites of the program's buffers, and the warnings about stacks."""
    recording = attach(target.pid, ["--heap", "exact", "--heap-via", "uprobes"])
    target.send()
    target.wait_for("done\n")
    report = recording.stop().report
    sites = [site for site in report["heap"]["sites"] if site["allocated_bytes"] == SIZE * site["allocations"] > 0]
    assert sum(site["allocations"] for site in sites) == count
    return sites, [text for text in report["quality"]["warnings"] if text.startswith("Stacks lack")]


def test_node_with_a_perf_map_has_javascript_frames_on_allocations():
    with waiting(toolchain("node"), *NODE_OPTIONS, "--no-turbo-inlining", WORKLOADS / "jit/buffers.js") as target:
        sites, advice = trace(target, 5000)
    assert not advice
    # A stack is cut if it leads to a page of code so new that the memory map has not been read since.
    assert not all(site["truncated"] for site in sites)
    for site in sites:
        own = re.findall(r":[~^+*]?(\w*) \S*buffers\.js", "\n".join(site["stack"]))
        assert own == ["makeBuffer", "serve", ""][: len(own) if site["truncated"] else None], site
        assert site["truncated"] == (site["stack"][-1] != "_start"), site


def test_node_without_one_gets_advice():
    with waiting(toolchain("node"), WORKLOADS / "jit/buffers.js") as target:
        sites, (advice,) = trace(target, 5000)
    assert " ".join(NODE_OPTIONS) in advice
    assert all(site["truncated"] == (site["stack"][-1] != "_start") for site in sites)


@pytest.mark.parametrize("sign", "+-")
def test_a_jvm_is_followed_only_if_it_keeps_frame_pointers(sign):
    tools = toolchain("java").resolve().parent
    run(tools / "javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", WORKLOADS / "jit/Buffers.java")
    options = ["-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:-Inline", f"-XX:{sign}PreserveFramePointer"]
    with waiting(tools / "java", *options, "Buffers") as target:
        run(tools / "jcmd", target.pid, "Compiler.perfmap")
        sites, advice = trace(target, 100)
    for site in sites:
        own = re.findall(r"Buffers\.(\w+)", "\n".join(site["stack"]))
        assert (own, site["truncated"]) == ((["makeBuffer", "serve"], False) if sign == "+" else ([], True)), site
    # With frame pointers too there is advice, if a method that was compiled after the map has allocated.
    assert all("-XX:+PreserveFramePointer" in text for text in advice) and (advice or sign == "+")
