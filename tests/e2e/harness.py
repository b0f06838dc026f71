"""Builds workloads, runs heapstep on them, and reads its reports. docs/testing.md has examples."""

import contextlib
import functools
import glob
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("HEAPSTEP_BUILD", "build")
HEAPSTEP = BUILD / "heapstep"
WORKLOADS = ROOT / "tests/workloads"
# The path that the first release gave, and which must go on working.
MARKER_HEADER_FOLDER = ROOT / "user/preload"
PYTHON = "/usr/bin/python3"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
IN_VM = "HEAPSTEP_IN_VM" in os.environ
KERNEL_VERSION = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
# Only to end a test that hangs. The slowest wait takes a twentieth of it on an idle machine.
TIMEOUT = 900 if IN_VM else 450


def installed(pattern):
    """The newest match, for a path that has a package's version in it."""
    found = glob.glob(pattern)
    assert found, f"nothing matches {pattern}; run: sudo packaging/setup.sh install test"
    return Path(max(found, key=lambda path: [int(number) for number in re.findall(r"\d+", path)]))


def wait_until(condition, what, timeout=TIMEOUT):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.05 if IN_VM else 0.01)
    return value


# Processes

_processes = []


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="heapstep-scratch-")


def _new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def stat_fields(pid):
    """Those of /proc/PID/stat, from the state on; empty once the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def state_of(pid):
    return "".join(stat_fields(pid)[:1])


def _kill_session(leader):
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(pid) == leader:
                os.killpg(os.getpgid(pid), signal.SIGKILL)


class Process:
    """A child in a session of its own, which is killed when the test ends.

    `env` adds to the environment; other keywords go to subprocess.Popen.
    """

    def __init__(self, *command, env=None, **popen):
        self.command = [str(word) for word in command]
        environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
        # The files are not kept open, since a test that polls on a slow machine may start any number of processes.
        self._outputs = _new_folder()
        with open(self._outputs / "out", "ab") as stdout, open(self._outputs / "err", "ab") as stderr:
            defaults = dict(stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, start_new_session=True)
            self.popen = subprocess.Popen(self.command, env=environment, **defaults | popen)
        self.pid = self.popen.pid
        _processes.append(self)

    @property
    def stdout_bytes(self):
        return (self._outputs / "out").read_bytes()

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self):
        return (self._outputs / "err").read_bytes().decode(errors="replace")

    @property
    def returncode(self):
        """None while it runs."""
        return self.popen.poll()

    def __repr__(self):
        return (
            f"{shlex.join(self.command)}\nstatus: {self.returncode}\n"
            f"stdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-4000:]}"
        )

    def wait_for(self, text, stream="stdout", count=1, timeout=TIMEOUT):
        """Waits until the stream has shown `text` `count` times; fails at once if the process ends first."""

        def seen():
            ended = self.returncode is not None
            found = getattr(self, stream).count(text) >= count
            assert found or not ended, f"ended before printing {text!r}: {self}"
            return found

        try:
            wait_until(seen, repr(text), timeout)
        except AssertionError:
            raise AssertionError(f"never printed {text!r}: {self}") from None
        return self

    def send(self, text="\n"):
        self.popen.stdin.write(text.encode() if isinstance(text, str) else text)
        self.popen.stdin.flush()

    def signal(self, number):
        self.popen.send_signal(number)

    def freeze(self):
        """Sends SIGSTOP, and returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        wait_until(lambda: os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT), "it to stop")

    def wait(self, status=0, timeout=TIMEOUT):
        """Closes its input, waits for its end, and checks its status unless that is None."""
        if self.popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.popen.stdin.close()
        try:
            self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running after {timeout} s: {self}") from None
        assert status is None or self.returncode == status, f"expected status {status}: {self}"
        return self

    def close(self):
        pid_was_reused = self.popen.returncode is not None and Path(f"/proc/{self.pid}").exists()
        if not pid_was_reused:
            _kill_session(self.pid)
        self.popen.kill()
        self.wait(status=None)
        shutil.rmtree(self._outputs)


@contextlib.contextmanager
def process_scope():
    """Ends every process started inside it."""
    earlier = len(_processes)
    try:
        yield
    finally:
        while len(_processes) > earlier:
            _processes.pop().close()


@contextlib.contextmanager
def public_folder():
    with tempfile.TemporaryDirectory(prefix="heapstep-") as name:
        os.chmod(name, 0o777)
        yield Path(name)


def run(*command, status=0, input=None, timeout=TIMEOUT, **keywords):
    """Runs a command to its end and returns the Process."""
    if input is None:
        return Process(*command, **keywords).wait(status, timeout)
    with tempfile.TemporaryFile() as file:
        file.write(input.encode() if isinstance(input, str) else input)
        file.seek(0)
        return Process(*command, stdin=file, **keywords).wait(status, timeout)


def heapstep(*arguments, **keywords):
    return run(HEAPSTEP, *arguments, **keywords)


# Workloads

_declared = []
_ARM64_ROOT = os.environ.get("HEAPSTEP_ARM64_ROOT")  # set while cross-building for the arm64 guest
_COMPILERS = {".c": "gcc", ".cc": "g++", ".cpp": "g++", ".S": "gcc", ".rs": "rustc"}
_C_FLAGS = ["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-D_GNU_SOURCE", "-Wall"]


@functools.cache
def _headers_digest():
    headers = sorted([*WORKLOADS.rglob("*.h"), *MARKER_HEADER_FOLDER.glob("heapstep.*")])
    return hashlib.sha256(b"".join(header.read_bytes() for header in headers)).digest()


def _for_target(command):
    if not _ARM64_ROOT:
        return command
    libraries = [f"-Wl,--sysroot={_ARM64_ROOT}", f"-L{_ARM64_ROOT}/usr/lib/aarch64-linux-gnu"]
    return [f"aarch64-linux-gnu-{command[0]}", *command[1:], *libraries]


class Workload(os.PathLike):
    """A program or library built from tests/workloads on first use, and cached under build/.

    Use it wherever a path goes. Flags follow the source, and may be other Workloads or source Paths.
    Declare it at a module's top level, so that `make vmtest` builds it before a guest boots.
    """

    def __init__(self, source, *flags, compiler=None, name=None):
        self.source = WORKLOADS / source
        self.flags = flags
        self.compiler = compiler or _COMPILERS[self.source.suffix]
        self.name = name or self.source.stem
        _declared.append(self)

    def _command(self):
        includes = [f"-I{WORKLOADS}", f"-I{MARKER_HEADER_FOLDER}"]
        defaults = ["-O", "-g", "--edition=2021"] if self.source.suffix == ".rs" else _C_FLAGS + includes
        return [str(word) for word in (self.compiler, *defaults, self.source, *self.flags)]

    @functools.cached_property
    def path(self):
        command = self._command()
        digest = hashlib.sha256(_headers_digest() + shlex.join([*command, self.name]).encode())
        for file in (self.source, *(flag for flag in self.flags if isinstance(flag, Path) and flag.is_file())):
            digest.update(file.read_bytes())
        path = BUILD / "workloads" / digest.hexdigest()[:16] / self.name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                run(*_for_target(command), "-o", Path(folder, self.name), env={"PATH": SYSTEM_PATH})
                # Another worker may have built it meanwhile, and be running it.
                with contextlib.suppress(FileExistsError):
                    os.link(Path(folder, self.name), path)
        return path

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self):
        return f"Workload({self.name})"


def build_declared_workloads():
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(os.fspath, (each for each in _declared if not _ARM64_ROOT or each.compiler in ("gcc", "g++"))))


# Recordings


class Totals(NamedTuple):
    allocations: int
    allocated_bytes: int
    live_bytes: int

    @classmethod
    def of(cls, *rows):
        return cls(*(sum(row[field] for row in rows) for field in cls._fields))


def has_frame(stack, frame):
    """True if the stack holds the function, named with or without its C++ parameters."""
    return any(name == frame or name.startswith(frame + "(") for name in stack)


class Report(dict):
    """The output of `heapstep report -f json`."""

    def sites(self, frame, section="heap"):
        return [site for site in self[section]["sites"] if has_frame(site["stack"], frame)]

    def totals(self, frame):
        """Sums over every allocation stack that holds the frame."""
        return Totals.of(*self.sites(frame))

    def heap_calls(self):
        """The allocations and frees that were seen. A missed free is in `frees`, but no event showed it."""
        heap = self["heap"]
        return heap["allocations"] + heap["frees"] - heap["missed_frees"] + heap["unknown_frees"]

    def samples(self, frame):
        return sum(site["samples"] for site in self.sites(frame, "cpu"))

    def step(self, kind):
        return self._only("steps", "kind", kind)

    def thread(self, name):
        return self._only("threads", "name", name)

    def process(self, pid):
        return self._only("processes", "pid", pid)

    def _only(self, section, key, value):
        rows = [row for row in self[section] if row[key] == value]
        assert len(rows) == 1, f"{len(rows)} of {section} have {key} {value!r}: {self[section]}"
        return rows[0]

    def assert_exact(self):
        quality = self["quality"]
        assert (quality["complete"], quality["exact"], quality["lost_events"]) == (True, True, 0), str(quality)


def report(trace, *options):
    return Report(json.loads(heapstep("report", trace, "-f", "json", *options).stdout))


class Recording(Process):
    """A running or finished `heapstep record`. `wrapper` is a command to run it under."""

    def __init__(self, *arguments, trace=None, wrapper=(), **keywords):
        self.trace = Path(trace or _new_folder() / "heapstep.data")
        super().__init__(*wrapper, HEAPSTEP, "record", "-o", self.trace, *arguments, **keywords)

    def wait_attached(self):
        return self.wait_for("Attached", "stderr")

    def tracepoints(self):
        """Those that it has a program attached to, as the kernel lists them."""
        names = set()
        for path in Path(f"/proc/{self.pid}/fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                names.update(re.findall(r"^tp_name:\t(.*)", path.read_text(), re.MULTILINE))
        return names

    def stop(self, number=signal.SIGINT):
        self.signal(number)
        return self.wait()

    @functools.cached_property
    def report(self):
        assert self.returncode is not None, "the recording has not ended"
        return report(self.trace)


def record(*command, options=(), status=0, timeout=TIMEOUT, **keywords):
    """Records a command to its end."""
    return Recording(*options, "--", *command, **keywords).wait(status, timeout)


def attach(pid, options=(), **keywords):
    """Starts recording a live process, and returns once every probe is in place."""
    return Recording(*options, "-p", pid, **keywords).wait_attached()


def start_waiting(*command, env=None, **keywords):
    """Starts a workload that uses case.h, and returns it held at case_begin(). send() lets it go on."""
    return Process(*command, env={"CASE_WAIT": 1} | (env or {}), **keywords).wait_for("ready\n")


def record_live(*command, options=("--heap", "exact"), timeout=TIMEOUT, **keywords):
    """Records a running workload from its case_begin() to its case_end(). The result's `target` is its Process."""
    target = start_waiting(*command, **keywords)
    recording = attach(target.pid, options)
    target.send()
    target.wait_for("done\n", timeout=timeout)
    recording.stop()
    recording.target = target.wait()
    return recording
