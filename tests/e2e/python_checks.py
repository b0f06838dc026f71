"""What must hold for every CPython. The programs are in tests/workloads/python."""

import ast
import signal
from collections import Counter

from harness import WORKLOADS, Process, Totals, attach, record, state_of, wait_until
from hooks import guardian_of

FRAMES = WORKLOADS / "python/frames.py"
SERVICE = WORKLOADS / "python/service.py"
STEPS = [f"--step=py:{name}" for name in ("service.*add_a?l", "tally", "page*", "__main__.fetch")]
MOST_FRAMES = 200


def line_of(script, text):
    (number,) = (index for index, line in enumerate(script.read_text().splitlines(), 1) if line.strip() == text)
    return f"{script}:{number}"


def check_frames(python, via):
    """Every function, file and line is the one that Python itself gives."""
    recording = record(python, "-S", FRAMES, options=["--heap-via", via])
    result, expected = recording.report, ast.literal_eval(recording.stdout)
    result.assert_exact()
    functions = {frame[0] for stack in expected.values() for frame in stack}
    sites = {site["allocated_bytes"]: site for site in result["heap"]["sites"]}
    assert len(expected) == 49
    for size, stack in expected.items():
        site = sites[size]
        seen = [name for name in site["stack"] if name in functions]
        assert seen == [frame[0] for frame in stack][: MOST_FRAMES - 1], size
        assert site["source"] == f"{stack[0][1]}:{stack[0][2]}" or "/lib/python3" in stack[0][1]
        assert "_PyEval_EvalFrameDefault" not in site["stack"][: site["stack"].index(seen[-1])]
        assert site["truncated"] == (len(stack) >= MOST_FRAMES)
    through_native = sites[700_005]["stack"]
    assert through_native.index("<module>") - through_native.index("compare") > 1
    assert through_native.index("take") < through_native.index("Py_BytesMain")
    counts = Counter()
    for site in result["heap"]["sites"]:
        counts[site["source"]] += site["allocations"]
    lines = [line_of(FRAMES, text) for text in ("return bytes(3001)", "bytes(3002)", "bytes(3003)")]
    return [counts[line] for line in lines]


class Service:
    def __init__(self, python, *flags, env=None):
        self.process = Process(python, "-S", *flags, SERVICE, env=env).wait_for("ready\n")
        self.pid = self.process.pid

    def do(self, job):
        count = self.process.stdout.count("\n")
        self.process.send(job + "\n")
        self.process.wait_for("\n", count=count + 1)
        return ast.literal_eval(self.process.stdout.splitlines()[-1].removeprefix(job + " "))

    def wait_for_hooks(self, *kinds):
        wait_until(lambda: self.do("hooks") == list(kinds), f"the hooks to be {kinds}")


def record_jobs(python, *jobs, options=(), flags=(), env=None):
    """Returns the recording, and the result of each job."""
    command = [python, "-S", *flags, SERVICE]
    with open("jobs", "w+") as file:
        file.write("".join(job + "\n" for job in jobs))
        file.seek(0)
        recording = record(*command, options=options, env=env, stdin=file)
    return recording, [ast.literal_eval(line.split(" ", 1)[1]) for line in recording.stdout.splitlines()[1:]]


def objects_at(result, text, size):
    """The sums of those of this size. The line's other objects, such as numbers, come by other native frames."""
    (domain,) = (domain for domain in result["domains"] if domain["name"] == "pymalloc")
    sites = [site for site in domain["sites"] if site["source"] == line_of(SERVICE, text)]
    return Totals.of(*(site for site in sites if round(site["allocated_bytes"] / site["allocations"]) == size))


def check_steps(result, children=0):
    counts = {step["kind"].rpartition(".")[2]: Counter() for step in result["steps"]}
    for step in result["steps"]:
        counts[step["kind"].rpartition(".")[2]].update(count=step["count"], abnormal=step["abnormal"])
    totals = {kind: (each["count"], each["abnormal"]) for kind, each in counts.items() if each["count"]}
    carts = 1 + children
    assert totals == {"add_all": (carts, 0), "tally": (100 * carts + 7, 10 * carts), "pages": (3, 0), "fetch": (20, 2)}


def check_command(python):
    """Exact objects and steps, in a child too, and the program's own results unchanged."""
    options = ["--heap", "exact", *STEPS]
    recording, (size, results, status) = record_jobs(python, "objects", "steps", "fork", options=options)
    result = recording.report
    assert (results, status) == ([4490, 21, 9, 2], 0)
    result.assert_exact()
    check_steps(result, children=1)
    assert objects_at(result, "kept.append(bytes(size))", size) == (2000, 2000 * size, 2000 * size)
    assert objects_at(result, "bytes(size)", size - 100) == (500, 500 * (size - 100), 0)
    return result, size


def check_live(python):
    """With no option but the steps. A second heapstep follows the first, and is killed."""
    service = Service(python)
    sleeper = service.do("start_sleeper")
    wait_until(lambda: state_of(sleeper) == "S", "the thread to sleep")
    assert service.do("hooks") == []
    recording = attach(service.pid, ["--step=py:add_all", "--max-overhead", "100000"])
    service.wait_for_hooks("objects", "steps")
    size = service.do("many_objects")
    for job in "steps", "burn", "touch":
        service.do(job)
    result = recording.stop().report
    assert [step["count"] for step in result["steps"] if step["kind"].endswith("add_all")] == [1]
    # 200 samples are expected, and these bounds are over six standard deviations away.
    assert 0.5 < objects_at(result, "kept.append(bytes(size))", size).live_bytes / (300_000 * size) < 1.6
    assert result["domains"][0]["live_bytes_error"] > 0
    assert result.sites("burn", "cpu")
    assert result.sites("touch", "page_faults")
    assert result.sites("wait_for_ever", "off_cpu")
    service.wait_for_hooks()

    recording = attach(service.pid, ["--step=py:pages", "--max-overhead", "100000"])
    service.wait_for_hooks("objects", "steps")
    assert guardian_of(recording)
    recording.signal(signal.SIGKILL)
    service.wait_for_hooks()
    assert service.do("steps") == [4490, 21, 9, 2]
