"""Builds tests/workloads/go_stacks with some version of Go, and checks its stacks."""

import re
from pathlib import Path

from harness import SYSTEM_PATH, WORKLOADS, record, run
from inspecting import frames_at

SOURCE = WORKLOADS / "go_stacks"
TO_C = ["c_allocate", "runtime.asmcgocall", "runtime.cgocall", "main._Cfunc_c_allocate", "main.allocate"]
FROM_MAIN = ["main.main", "runtime.main", "runtime.goexit"]


def build(go, name, *flags):
    settings = {"GOCACHE": Path("cache").resolve(), "GOPATH": Path("path").resolve(), "PATH": SYSTEM_PATH}
    settings |= {"GOROOT": "", "GOFLAGS": "", "GOTOOLCHAIN": "local", "CGO_ENABLED": 1}
    run(go, "build", "-buildvcs=false", "-o", Path(name).resolve(), *flags, ".", cwd=SOURCE, env=settings)
    return Path(name).resolve()


def stack_of(report, size):
    (site,) = (site for site in report["heap"]["sites"] if site["allocated_bytes"] == size)
    assert not site["truncated"], site
    return site["stack"]


def has_in_order(stack, frames):
    rest = iter(stack)
    return all(frame in rest for frame in frames)


def check_allocations(report, has_c_names):
    def named(frames):
        return [frame for frame in frames if has_c_names or "." in frame]

    direct, nested, threaded = (stack_of(report, size) for size in (1001, 1002, 1003))
    assert direct[1:] == [*TO_C[1:], "main.inlinedInner", "main.inlinedOuter", *FROM_MAIN]
    from_c = [*TO_C, "main.calledBack", "runtime.cgocallback", "crosscall2", "calledBack", "c_calls_back"]
    assert has_in_order(nested, named(from_c)) and has_in_order(threaded, named([*from_c, "c_thread"]))
    assert nested[-7:] == [*TO_C[1:3], "main._Cfunc_c_calls_back", "main.roundTrip", *FROM_MAIN]
    assert "start_thread" in threaded and "main.main" not in threaded


def check_samples_and_waits(report):
    """Which instructions the samples hit is chance, but each stack must be right or marked."""

    def whole(frame):
        return [site for site in report.sites(frame, "cpu") if not site["truncated"]]

    in_leaf = whole("main.frameless")
    assert in_leaf
    for site in in_leaf:
        stack = site["stack"]
        assert stack[stack.index("main.frameless") + 1 :] == ["main.inLeaf", "main.burn", *FROM_MAIN], stack
    on_system_stack = whole("runtime.callers.func1")
    assert on_system_stack
    for site in on_system_stack:
        assert has_in_order(site["stack"], ["runtime.systemstack", "runtime.callers", "runtime.goexit"]), site
    for site in whole("runtime.copystack"):
        assert site["stack"][-1] != "runtime.morestack", site
    (wait,) = {tuple(site["stack"]) for site in report.sites("syscall.Nanosleep", "off_cpu")}
    assert list(wait[-5:]) == ["syscall.Nanosleep", "main.asleep", *FROM_MAIN]


def check_lines(program):
    """The table of a stripped copy gives the lines and inlined calls that LLVM reads in the DWARF."""
    run("objcopy", "--strip-all", program, "stripped")
    symbols = re.findall(r"^(\w+) (\w+) [Tt] (?:runtime|main)\.[a-m]\w*$", run("nm", "-S", program).stdout, re.M)
    addresses = [int(start, 16) + int(size, 16) // 2 for start, size in symbols[::3]]
    theirs = run("llvm-addr2line", "-fiae", program, *map(hex, addresses)).stdout
    frame = re.compile(r"^(.+)\n.*?([^/\n]+):(\d+)", re.M)
    expected = [
        [(name, file, int(line)) for name, file, line in frame.findall(block)]
        for block in re.split("^0x.*", theirs, flags=re.M)[1:]
    ]
    assert len(expected) > 100 and sum(len(frames) > 1 for frames in expected) > 10
    assert frames_at(Path("stripped").resolve(), addresses) == expected


def check_stacks(program, has_c_names=True):
    # A preempting signal's handler rewrites the interrupted registers, and a sample could catch it halfway.
    report = record(program, options=["--heap", "exact"], env={"GODEBUG": "asyncpreemptoff=1"}).report
    check_allocations(report, has_c_names)
    check_samples_and_waits(report)
