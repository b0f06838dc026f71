"""Tests that hold for every Halide. A subclass gives the fixture `halide`, which says where one is."""

import itertools
import json
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import PYTHON, WORKLOADS, Process, Recording, attach, heapstep, record, report, run, wait_until

PIPELINES = WORKLOADS / "halide_pipelines.py"
STAGES = ["light", "heavy", "result"]
# Each stage is a float for each pixel of its consumer, and one more column or row.
PEAK_BYTES = {"light": 4 * 1025 * 1025, "heavy": 4 * 1024 * 1025, "result": 0}
JIT_THREADS = 3
KEEP = ["--halide-thread", "keep"]
UNKNOWN_LAYOUT = "a layout that heapstep does not know"
FIND_PIPELINE = "_ZN6Halide7Runtime8Internal23find_or_create_pipelineE"


class Halide(NamedTuple):
    python: Path
    include: Path

    @property
    def has_instances(self):
        """From Halide 18, the profiler has an instance for each call."""
        return "halide_profiler_instance_state" in (self.include / "HalideRuntime.h").read_text()


def debian_halide():
    (header,) = Path("/usr/include").glob("halide*/HalideRuntime.h")
    return Halide(Path(PYTHON), header.parent)


def halide_in_virtualenv(folder):
    return Halide(folder / "bin/python", next(folder.glob("lib/*/site-packages/halide/include")))


def build_programs(halide, folder):
    run(halide.python, "-B", PIPELINES, "compile", folder)
    run("gcc", "-O2", "-c", f"-I{halide.include}", WORKLOADS / "halide_main.c", cwd=folder)
    run("gcc", "-shared", "-s", "serial.o", "-lm", "-o", "libstages.so", cwd=folder)
    for name, inputs in {
        "serial": ["serial.o"],
        "parallel": ["parallel.o"],
        "plain": ["plain.o"],
        "collected": ["serial.o", "-Wl,--gc-sections"],
        "stripped": ["serial.o", "-s"],
        "in_library": [folder / "libstages.so"],
    }.items():
        run("gcc", "halide_main.o", *inputs, "-lm", "-o", name, cwd=folder)
    return folder


def own_report(text):
    """Halide's own figures for each Func: milliseconds, peak bytes and allocations."""
    rows = re.findall(r"^ +(\w[\w ]*): +([\d.]+)ms(?:.* peak: (\d+) +num: (\d+))?", text, re.MULTILINE)
    return {name: (float(time), int(peak or 0), int(count or 0)) for name, time, peak, count in rows}


def only_pipeline(recording, name="stages"):
    (pipeline,) = recording.report["halide"]
    assert pipeline["pipeline"] == name
    return pipeline["runs"], {func["name"]: func for func in pipeline["funcs"]}


def run_until_sampled(target, recording, names=STAGES, also=lambda: True):
    """Asks for runs until the trace so far has samples of each name, and `also` holds. Returns how many it took."""
    earlier = target.stdout.count("value")
    batches = itertools.count(1)

    def run_a_batch():
        batch = next(batches)
        target.send("2\n")
        target.wait_for("value", count=earlier + batch)
        pipelines = report(recording.trace)["halide"] if recording.trace.exists() else []
        sampled = {func["name"] for pipeline in pipelines for func in pipeline["funcs"] if func["samples"]}
        return sampled.issuperset(names) and also() and 2 * batch

    return wait_until(run_a_batch, f"samples of {names}")


def record_until_sampled(*command, names=STAGES):
    """Returns the finished recording and the number of runs."""
    recording = Recording("--", *command)
    runs = run_until_sampled(recording, recording, names)
    return recording.wait(), runs


def events_of(recording):
    return [
        json.loads(line)
        for line in heapstep("export", recording.trace, "--to", "ndjson", "-o", "-").stdout.splitlines()
    ]


def start_jit(halide, *words, options=()):
    command = [halide.python, "-B", PIPELINES, "jit", *words]
    settings = {"OPENBLAS_NUM_THREADS": 1, "HL_NUM_THREADS": JIT_THREADS}
    return Recording("--heap", "off", *options, "--", *command, env=settings)


def jit_samples(recording):
    """The samples in generated code, on any thread, while a pipeline was being called."""
    samples, calls = [], 0
    for event in events_of(recording) if recording.trace.exists() else []:
        calls += {"step_begin": 1, "step_end": -1}.get(event["event"], 0)
        if calls and event["event"] == "sample" and "[jit:" in str(event.get("stack")):
            samples.append(event)
    return samples


def assert_stages_come_in_order(recording):
    """Within a thread's run, a sample with the wrong name would stand out of the order of the stages."""
    latest = {}
    for event in events_of(recording):
        if event["event"] == "step_begin":
            latest[event["tid"]] = 0
        elif event["event"] == "sample" and event.get("func") in STAGES:
            assert STAGES.index(event["func"]) >= latest[event["tid"]], event
            latest[event["tid"]] = STAGES.index(event["func"])


def record_runs(program, runs, options=(), arguments=()):
    Path("runs").write_text(f"{runs}\n")
    with open("runs") as file:
        return record(program, *arguments, options=options, stdin=file)


def warnings_of(recording):
    return " ".join(recording.report["quality"]["warnings"])


def state_offset(program):
    """Where the file holds the first values of the profiler's state."""
    listing = run("objdump", "-F", "-D", "-j", ".data", program).stdout
    return int(re.search(r"<_ZZ25halide_profiler_get_stateE1s> \(File Offset: (\w+)\)", listing)[1], 16)


def thread_count(process):
    return len(list(Path(f"/proc/{process.pid}/task").iterdir()))


class HalideChecks:
    @pytest.fixture(scope="class")
    def programs(self, halide, tmp_path_factory):
        return build_programs(halide, tmp_path_factory.mktemp("halide"))

    def test_memory_is_that_of_halide_s_own_report(self, programs):
        recording = record_runs(programs / "serial", 3, KEEP)
        runs, funcs = only_pipeline(recording)
        own = own_report(recording.stdout + recording.stderr)
        assert runs == recording.report.step("stages")["count"] == 3
        for name in ("light", "heavy"):
            assert (funcs[name]["peak_bytes"], funcs[name]["allocations"]) == own[name][1:] == (PEAK_BYTES[name], 3)
        assert "heavy" in heapstep("report", recording.trace, "--view", "halide").stdout

    @pytest.mark.parametrize("name", ["serial", "collected", "in_library"])
    def test_the_sampling_thread_is_removed_and_nothing_else_changes(self, programs, name):
        value, threads = run(programs / name, input="1\n").stdout.splitlines()[0].split(" threads ")
        assert threads == "2"
        recording = Recording("--", programs / name)
        # The thread is still started, and ends as soon as it gets a CPU.
        asked = run_until_sampled(recording, recording, also=lambda: recording.stdout.endswith("threads 1\n"))
        assert set(re.findall(r"value \S+", recording.wait().stdout)) == {value}
        runs, funcs = only_pipeline(recording)
        assert runs == recording.report.step("stages")["count"] == asked
        assert {name: funcs[name]["peak_bytes"] for name in STAGES} == PEAK_BYTES
        assert_stages_come_in_order(recording)

    def test_workers_are_billed_to_their_func(self, programs):
        recording = Recording("--", programs / "parallel", env={"HL_NUM_THREADS": 3})

        def funcs_of_workers():
            samples = (event for event in events_of(recording) if event["event"] == "sample")
            in_loop = (event for event in samples if "_par_for_heavy" in str(event.get("stack")))
            return {event.get("func") for event in in_loop if event["tid"] != event["pid"]}

        run_until_sampled(recording, recording, also=lambda: "heavy" in funcs_of_workers())
        recording.wait()
        # Halide names one worker's Func at a time, which may be its own bookkeeping, but never another stage.
        assert funcs_of_workers().isdisjoint([None, "light", "result"])

    def test_without_the_profile_feature_samples_go_by_symbol(self, programs):
        names = {"parallel loop heavy", "(serial code)"}
        recording, asked = record_until_sampled(programs / "plain", names=names)
        runs, funcs = only_pipeline(recording)
        assert (runs, funcs.keys()) == (asked, names)
        assert all(func["peak_bytes"] is None for func in funcs.values())
        assert "profile" in heapstep("report", recording.trace, "--view", "halide").stdout

    @pytest.mark.parametrize("name", ["serial", "parallel"])
    def test_runs_at_the_same_time_are_told_apart_or_warned_of(self, halide, programs, name):
        can_be_told_apart = halide.has_instances and name == "serial"
        recording = Recording("--", programs / name, "twice", env={"HL_NUM_THREADS": 3})

        def has_overlapped():
            if not can_be_told_apart:
                return "at the same time" in str(report(recording.trace)["quality"]["warnings"])
            running = 0
            for event in events_of(recording):
                running += {"step_begin": 1, "step_end": -1}.get(event["event"], 0)
                if running == 2 and event.get("func") in STAGES:
                    return True
            return False

        asked = 2 * run_until_sampled(recording, recording, also=has_overlapped)
        runs, funcs = only_pipeline(recording.wait())
        assert runs == recording.report.step("stages")["count"] == asked
        assert ("at the same time" not in warnings_of(recording)) == can_be_told_apart
        if can_be_told_apart:
            assert {stage: funcs[stage]["peak_bytes"] for stage in STAGES} == PEAK_BYTES
            assert funcs["heavy"]["allocations"] == asked
            assert_stages_come_in_order(recording)

    @pytest.mark.parametrize("change", ["state", "statistics"])
    def test_an_unknown_layout_gets_a_message_and_no_func_names(self, halide, programs, change):
        program = Path(shutil.copy(programs / "serial", "altered")).resolve()
        if change == "state":
            # Its layouts are told by where the sampling period stands. Here it stands nowhere.
            with program.open("r+b") as file:
                file.seek(state_offset(program) + (40 if halide.has_instances else 8))
                file.write(b"\x07")
        else:
            # The parameters that came with Halide's commit 10162e89df.
            old = re.search(rf"{FIND_PIPELINE}\w+", run("nm", program).stdout)[0]
            run("objcopy", f"--redefine-sym={old}={FIND_PIPELINE}PKciPKS3_PKiS7_S7_S7_", program)
        recording, asked = record_until_sampled(program, names=["(serial code)"])
        runs, funcs = only_pipeline(recording)
        assert (runs, list(funcs)) == (asked, ["(serial code)"])
        assert UNKNOWN_LAYOUT in warnings_of(recording)
        assert set(re.findall(r"threads \d+$", recording.stdout, re.MULTILINE)) == {"threads 2"}

    def test_a_stripped_program_is_told_what_would_help(self, programs):
        recording = record_runs(programs / "stripped", 1)
        assert recording.report["halide"] == []
        assert "seems to use halide, but its symbols are stripped" in warnings_of(recording)

    @pytest.mark.parametrize(("options", "threads"), [([], 2), (["--halide-thread", "stop"], 1)])
    def test_a_live_target_keeps_its_thread_unless_asked(self, programs, options, threads):
        target = Process(programs / "serial")
        target.send("3\n")
        target.wait_for("threads 2")
        recording = attach(target.pid, ["-F", "997", "--heap", "off", *options])
        wait_until(lambda: thread_count(target) == threads, f"{threads} threads")
        asked = run_until_sampled(target, recording)
        runs, funcs = only_pipeline(recording.stop())
        assert runs == funcs["heavy"]["allocations"] == asked
        assert funcs["heavy"]["peak_bytes"] == PEAK_BYTES["heavy"]
        assert_stages_come_in_order(recording)
        assert thread_count(target) == threads
        target.wait()

    def test_jit_pipelines_of_the_python_package(self, halide):
        recording = start_jit(halide)
        asked = run_until_sampled(recording, recording, also=lambda: recording.stdout.endswith("threads 1\n"))
        runs, funcs = only_pipeline(recording.wait(), "result")
        assert runs == funcs["heavy"]["allocations"] == recording.report.step("Halide JIT call")["count"] == asked
        assert {name: funcs[name]["peak_bytes"] for name in STAGES} == PEAK_BYTES
        assert_stages_come_in_order(recording)
        assert "value 1.6192" in recording.stdout

    def test_workers_of_a_jit_pipeline_are_billed_to_their_func(self, halide):
        recording = start_jit(halide, "parallel", options=KEEP)

        def threads_in_heavy():
            return {event["tid"] for event in jit_samples(recording) if event.get("func") == "heavy"}

        run_until_sampled(recording, recording, also=lambda: len(threads_in_heavy()) > 1)
        _, funcs = only_pipeline(recording.wait(), "result")
        workers = threads_in_heavy()
        # The profiler's own thread runs JIT code too, and is no worker.
        assert len(workers) <= JIT_THREADS
        assert all(event.get("func") for event in jit_samples(recording) if event["tid"] in workers)
        billed = Counter(event.get("func") for event in events_of(recording) if event["event"] == "sample")
        assert {name: funcs[name]["samples"] for name in STAGES} == {name: billed[name] for name in STAGES}

    def test_jit_time_that_has_no_func_is_stated(self, halide):
        recording = start_jit(halide, "parallel", "plain")
        run_until_sampled(recording, recording, names=[], also=lambda: jit_samples(recording))
        report = recording.wait().report
        period = report["cpu"]["sites"][0]["cpu_ns"] // report["cpu"]["sites"][0]["samples"]
        assert report["halide"] == []
        assert report["halide_unassigned_cpu_ns"] >= period * len(jit_samples(recording)) > 0
        view = heapstep("report", recording.trace, "--view", "halide").stdout
        assert "NOT IN ANY TABLE" in view and "No Halide pipeline ran" not in view
