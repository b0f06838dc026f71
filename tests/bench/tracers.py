"""heapstep's modes and its peers. Each is aimed at the one process that the benchmark started."""

import functools
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from harness import BUILD, HEAPSTEP, TIMEOUT, Process, Report, attach, report, run, wait_until
from targets import Command, Environment, Target

PRELOAD = {"LD_PRELOAD": str(BUILD / "libheapstep-preload.so")}
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
SETTLING_SECONDS = 0.5
LAUNCHED_TRACE = Path("launched.data")


class CannotRun(Exception):
    """Its message goes in the table, in place of a figure."""


@dataclass
class Outcome:
    """What a tracer had to say once it had stopped."""

    flaws: list[str] = field(default_factory=list)
    # The overhead as heapstep stated it, with the low and the high end of its range.
    claimed_percents: tuple[float, ...] = ()
    recorder_cpu_percent: float | None = None


@dataclass
class Tracer:
    name: str
    wrapper: Command = ()
    env: Environment = field(default_factory=dict)
    baseline_env: Environment = field(default_factory=dict)
    # For one that adapts: how long it must run.
    least_seconds: float = 0
    # Its cost is near the machine's noise, and it leaves no backlog to work off in a pause.
    is_cheap: bool = False

    def trace(self, target: Target) -> AbstractContextManager[Outcome]:
        return nullcontext(Outcome())

    def check_output(self, outcome: Outcome) -> None:
        """Called after the target's exit: fails unless the tracer really traced."""


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def flaws_of(result: Report) -> list[str]:
    flaws = []
    if result["quality"]["lost_events"]:
        flaws.append("lost events")
    if result["quality"]["heap_dropped_at_ns"] is not None:
        flaws.append("dropped the heap")
    if any(site["truncated"] for site in (result["heap"] or {}).get("sites") or ()):
        flaws.append("truncated heap stacks")
    return flaws


def read_outcome(trace: Path, outcome: Outcome) -> None:
    result = report(trace)
    trace.unlink()
    outcome.flaws = flaws_of(result)
    outcome.claimed_percents = tuple(result["quality"][f"overhead{end}_percent"] for end in ("", "_low", "_high"))


@contextmanager
def timing_recorder(pid: int) -> Iterator[Outcome]:
    outcome = Outcome()
    start, cpu = time.perf_counter(), cpu_seconds(pid)
    yield outcome
    outcome.recorder_cpu_percent = 100 * (cpu_seconds(pid) - cpu) / (time.perf_counter() - start)


@dataclass
class Heapstep(Tracer):
    options: Command = ()
    # It is timed only once the budget has made its first moves.
    settles: bool = False

    @contextmanager
    def trace(self, target: Target) -> Iterator[Outcome]:
        recording = attach(target.pid, self.options)
        if self.settles:
            target.time_round(SETTLING_SECONDS)
        with timing_recorder(recording.pid) as outcome:
            yield outcome
        read_outcome(recording.stop().trace, outcome)


@dataclass
class Launched(Tracer):
    """heapstep with the workload as its command."""

    wrapper: Command = (HEAPSTEP, "record", "-o", LAUNCHED_TRACE, "--")

    def trace(self, target: Target) -> AbstractContextManager[Outcome]:
        return timing_recorder(target.process.pid)

    def check_output(self, outcome: Outcome) -> None:
        read_outcome(LAUNCHED_TRACE, outcome)


@dataclass
class Launcher(Tracer):
    """A peer that starts with its target, and leaves a file."""

    output: str = ""

    def check_output(self, outcome: Outcome) -> None:
        for path in wait_until(lambda: list(Path().glob(self.output)), f"the output of {self.name}", timeout=5):
            path.unlink()


@functools.cache
def peers_root() -> Path:
    script = Path(__file__).with_name("fetch-peers.sh")
    return Path(subprocess.run([script], check=True, stdout=subprocess.PIPE, text=True, timeout=900).stdout.strip())


@contextmanager
def peer(program: str, *arguments: str | int, ready: str, proof: str) -> Iterator[None]:
    """Runs a tool of Debian 13 on that suite's own libraries. Its output must end up matching `proof`."""
    libraries = next(peers_root().glob("usr/lib/*-linux-gnu"))
    loader = [next(libraries.glob("ld-linux*")), "--library-path", libraries]
    # On a terminal, these tools print each line at once.
    reading, writing = os.openpty()
    process = Process(*loader, peers_root() / "usr" / program, *arguments, stdout=writing)
    os.close(writing)
    with open(reading, "rb", buffering=0) as terminal:
        _read_terminal(terminal, process, until=ready)
        yield
        process.signal(signal.SIGINT)
        if not re.search(proof, output := _read_terminal(terminal, process)):
            raise RuntimeError(f"it traced nothing: {output[-1000:]}\n{process}")
    process.wait()


def _read_terminal(terminal: BinaryIO, process: Process, until: str | None = None) -> str:
    output = ""
    while until is None or until not in output:
        if not select.select([terminal], [], [], TIMEOUT)[0]:
            raise RuntimeError(f"no output for {TIMEOUT} s: {process}")
        try:
            output += terminal.read(65536).decode(errors="replace")
        except OSError:  # it has exited
            if until is None:
                break
            reason = process.wait(status=None).stderr.partition("\n")[0]
            raise CannotRun(f"it failed to start: `{reason}`") from None
    return output


class Memleak(Tracer):
    """Its uprobes are scoped by -p, and use at most 48 bytes of stack, so they never get a per-CPU one."""

    @contextmanager
    def trace(self, target: Target) -> Iterator[Outcome]:
        # It keeps only 31 characters of the path.
        library = target.allocator()
        short_path = library.relative_to(Path.cwd()) if library.is_relative_to(Path.cwd()) else library.name
        options = ["-p", target.pid, "-O", short_path, "-T", 1, 3600]
        with peer("sbin/memleak-libbpf", *options, ready="Tracing outstanding", proof=r"Top \d+ stacks"):
            yield Outcome()


class Bpftrace(Tracer):
    """The least that gives bytes by stack, and live bytes. It leaves out calloc and realloc."""

    SCRIPT = """
        BEGIN { printf("attached\\n"); }
        uprobe:LIB:malloc { @size[tid] = arg0; }
        uretprobe:LIB:malloc { @live[retval] = @size[tid]; @bytes[ustack(raw)] = sum(@size[tid]); }
        uprobe:LIB:free /@live[arg0]/ { delete(@live, arg0); }
        END { clear(@live); clear(@size); }
    """

    @contextmanager
    def trace(self, target: Target) -> Iterator[Outcome]:
        # A uprobe program with a large stack may get a per-CPU one. Two threads that preempt each other in it
        # can crash the kernel.
        if not target.has_a_cpu_for_each_thread():
            raise CannotRun("unsafe, since probed threads would share a CPU")
        script = self.SCRIPT.replace("LIB", str(target.allocator()))
        with peer("bin/bpftrace", "-p", target.pid, "-e", script, ready="attached", proof=r"@bytes\["):
            yield Outcome()


@dataclass
class EmptyProbes(Tracer):
    """The kernel's traps alone: programs that do nothing, on the instructions that heapstep picks."""

    has_return_probe: bool = False

    @contextmanager
    def trace(self, target: Target) -> Iterator[Outcome]:
        library = target.allocator()
        listing = run(BUILD / "inspect-binary", "placements", library).stdout
        places = re.findall(r"^(?:emulated|stepped) (malloc|calloc|realloc|free) \w+ (\w+)$", listing, re.MULTILINE)
        assert len(places) == 4, places
        # In glibc's code, an address is also the offset in the file.
        offsets = [at + "+return" * (self.has_return_probe and name != "free") for name, at in places]
        process = Process(BUILD / "bench/hooks", "uprobes", target.pid, library, *offsets).wait_for("attached")
        yield Outcome()
        process.wait()


@dataclass
class SchedulerTools(Tracer):
    """Tools of libbpf-tools, all at once."""

    tools: Command = ()
    USAGE = {
        "runqlat": ([], "Tracing", r"-> \d+ +: [1-9]"),
        "offcputime": ([], "Tracing", r"\(\d+\)"),
        "profile": (["-F", "997"], "Sampling", r"\(\d+\)"),
    }

    @contextmanager
    def trace(self, target: Target) -> Iterator[Outcome]:
        with ExitStack() as running:
            for tool in self.tools:
                options, ready, proof = self.USAGE[tool]
                running.enter_context(peer(f"sbin/{tool}-libbpf", "-p", target.pid, *options, ready=ready, proof=proof))
            yield Outcome()


EXACT = Heapstep("`exact` by uprobes", options=["--heap", "exact", "--heap-via", "uprobes"])
SAMPLED = Heapstep("`sampled` by uprobes", options=["--heap", "sampled", "--heap-via", "uprobes"])
AUTO = Heapstep("the default, live", options=[], is_cheap=True, settles=True)
LAUNCHED = Launched("the default, launched")
AUTO_FROM_START = Heapstep("the default, live, its first 2 s", options=[], least_seconds=2)
HEAPTRACK = Launcher("heaptrack", wrapper=["heaptrack", "-o", "heaptrack"], output="heaptrack.*")
PRELOADED = Heapstep("`preload`", options=["--heap", "preload"], env=PRELOAD, is_cheap=True)
SCHEDULER = Heapstep("heapstep, scheduler", options=["--heap", "off", "-F", "0"])
MEMLEAK = Memleak("memleak")
TRAPS_OF_EXACT = EmptyProbes("the traps of `exact` alone", has_return_probe=True)
TRAPS_OF_SAMPLED = EmptyProbes("the traps of `sampled` alone")
BOTH_SCHEDULER_TOOLS = SchedulerTools("runqlat and offcputime", tools=["runqlat", "offcputime"])

HEAP_TRACERS = [
    AUTO,
    AUTO_FROM_START,
    LAUNCHED,
    EXACT,
    SAMPLED,
    PRELOADED,
    Tracer("`preload`, untraced", env=PRELOAD, is_cheap=True),
    MEMLEAK,
    Bpftrace("bpftrace"),
    HEAPTRACK,
    Launcher(
        "jemalloc's sampling",
        env=JEMALLOC | {"MALLOC_CONF": "prof:true,prof_final:true,prof_prefix:jeprof"},
        baseline_env=JEMALLOC,
        output="jeprof.*",
        is_cheap=True,
    ),
]
SCHEDULER_TRACERS = [
    SCHEDULER,
    SchedulerTools("runqlat", tools=["runqlat"]),
    SchedulerTools("offcputime", tools=["offcputime"]),
    BOTH_SCHEDULER_TOOLS,
]
CPU_TRACERS = [
    Heapstep("heapstep, 997 Hz", options=["--heap", "off", "--sched", "off", "-F", "997"], is_cheap=True),
    SchedulerTools("profile, 997 Hz", tools=["profile"], is_cheap=True),
]
