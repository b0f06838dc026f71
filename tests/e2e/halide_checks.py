"""Tests that hold for every Halide. A subclass gives the fixture `halide`, which says where one is."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import WORKLOADS, Process, attach, heapstep, record, run, wait_until

PIPELINES = WORKLOADS / "halide_pipelines.py"
STAGES = ["light", "heavy", "result"]
# Each stage is a float for each pixel of its consumer, and one more column or row.
PEAK_BYTES = {"light": 4 * 1025 * 1025, "heavy": 4 * 1024 * 1025, "result": 0}
KEEP = ["--halide-thread", "keep"]


class Halide(NamedTuple):
    python: Path
    include: Path
    has_instances: bool


def own_report(text):
    """Halide's own figures for each Func: milliseconds, peak bytes and allocations."""
    rows = re.findall(r"^ +(\w[\w ]*): +([\d.]+)ms(?:.* peak: (\d+) +num: (\d+))?", text, re.MULTILINE)
    return {name: (float(time), int(peak or 0), int(count or 0)) for name, time, peak, count in rows}


def only_pipeline(recording, name="stages"):
    (pipeline,) = recording.report["halide"]
    assert pipeline["pipeline"] == name
    return pipeline["runs"], {func["name"]: func for func in pipeline["funcs"]}


def assert_stages_are_sampled(funcs):
    samples = {name: funcs[name]["samples"] for name in STAGES}
    assert min(samples.values()) > 0 and max(samples, key=samples.get) == "heavy", samples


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
        folder = tmp_path_factory.mktemp("halide")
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

    def test_shares_and_memory_are_those_of_halide_s_own_report(self, programs):
        recording = record_runs(programs / "serial", 120, KEEP)
        runs, funcs = only_pipeline(recording)
        own = own_report(recording.stdout + recording.stderr)
        assert runs == recording.report.step("stages")["count"] == 120
        own_total, our_total = sum(own[name][0] for name in STAGES), sum(funcs[name]["cpu_ns"] for name in STAGES)
        for name in STAGES:
            milliseconds, peak, allocations = own[name]
            assert funcs[name]["cpu_ns"] / our_total == pytest.approx(milliseconds / own_total, abs=0.03)
            assert (funcs[name]["peak_bytes"], funcs[name]["allocations"]) == (peak, allocations)
        assert "heavy" in heapstep("report", recording.trace, "--view", "halide").stdout

    @pytest.mark.parametrize("name", ["serial", "collected", "in_library"])
    def test_the_sampling_thread_is_removed_and_nothing_else_changes(self, programs, name):
        untraced = run(programs / name, input="20\n").stdout.splitlines()[0]
        recording = record_runs(programs / name, 20)
        assert untraced.endswith("threads 2")
        assert recording.stdout.splitlines()[0] == untraced.replace("threads 2", "threads 1")
        runs, funcs = only_pipeline(recording)
        assert runs == recording.report.step("stages")["count"] == 20
        assert {name: funcs[name]["peak_bytes"] for name in STAGES} == PEAK_BYTES
        assert_stages_are_sampled(funcs)

    def test_workers_are_billed_to_their_func(self, programs):
        recording = record_runs(programs / "parallel", 20)
        _, funcs = only_pipeline(recording)
        assert_stages_are_sampled(funcs)
        assert sum(func["samples"] for func in funcs.values()) > 0.9 * recording.report["cpu"]["samples"]

    def test_without_the_profile_feature_samples_go_by_symbol(self, programs):
        recording = record_runs(programs / "plain", 20)
        runs, funcs = only_pipeline(recording)
        assert runs == 20
        assert funcs.keys() == {"parallel loop heavy", "(serial code)"}
        assert all(func["samples"] > 0 and func["peak_bytes"] is None for func in funcs.values())
        assert "profile" in heapstep("report", recording.trace, "--view", "halide").stdout

    @pytest.mark.parametrize("name", ["serial", "parallel"])
    def test_runs_at_the_same_time_are_told_apart_or_warned_of(self, halide, programs, name):
        recording = record_runs(programs / name, 20, arguments=["twice"])
        runs, funcs = only_pipeline(recording)
        assert runs == recording.report.step("stages")["count"] == 40
        can_be_told_apart = halide.has_instances and name == "serial"
        assert ("at the same time" not in warnings_of(recording)) == can_be_told_apart
        if can_be_told_apart:
            assert {stage: funcs[stage]["peak_bytes"] for stage in STAGES} == PEAK_BYTES
            assert funcs["heavy"]["allocations"] == 40
            assert_stages_are_sampled(funcs)

    def test_an_unknown_layout_gets_a_message_and_no_func_names(self, halide, programs):
        # The layouts are told by where the sampling period stands. Here it stands nowhere.
        program = Path(shutil.copy(programs / "serial", "altered"))
        with program.open("r+b") as file:
            file.seek(state_offset(program) + (40 if halide.has_instances else 8))
            file.write(b"\x07")
        recording = record_runs(program.resolve(), 5)
        runs, funcs = only_pipeline(recording)
        assert (runs, list(funcs)) == (5, ["(serial code)"])
        assert "a layout that heapstep does not know" in warnings_of(recording)
        assert "threads 2" in recording.stdout

    def test_a_stripped_program_is_told_what_would_help(self, programs):
        recording = record_runs(programs / "stripped", 1)
        assert recording.report["halide"] == []
        assert "seems to use halide, but its symbols are stripped" in warnings_of(recording)

    @pytest.mark.parametrize(("options", "threads"), [([], 2), (["--halide-thread", "stop"], 1)])
    def test_a_live_target_keeps_its_thread_unless_asked(self, programs, options, threads):
        target = Process(programs / "serial")
        target.send("3\n")
        target.wait_for("threads 2")
        recording = attach(target.pid, ["-F", "997", *options])
        wait_until(lambda: thread_count(target) == threads, f"{threads} threads")
        target.send("20\n")
        target.wait_for("value", count=2)
        runs, funcs = only_pipeline(recording.stop())
        assert (runs, funcs["heavy"]["allocations"], funcs["heavy"]["peak_bytes"]) == (20, 20, PEAK_BYTES["heavy"])
        assert_stages_are_sampled(funcs)
        assert thread_count(target) == threads
        target.wait()

    def test_jit_pipelines_of_the_python_package(self, halide):
        recording = record(
            halide.python, "-B", PIPELINES, "jit", options=["--heap", "off"], env={"OPENBLAS_NUM_THREADS": 1}
        )
        runs, funcs = only_pipeline(recording, "result")
        assert runs == 20
        assert {name: funcs[name]["peak_bytes"] for name in STAGES} == PEAK_BYTES
        assert funcs["heavy"]["allocations"] == 20
        assert_stages_are_sampled(funcs)
        step = recording.report.step("Halide JIT call")
        assert step["count"] == 20 and step["on_cpu_ns"] > funcs["heavy"]["cpu_ns"]
        assert "value 1.6192" in recording.stdout
        assert "threads 1" in recording.stdout
