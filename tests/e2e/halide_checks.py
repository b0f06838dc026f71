"""Tests that hold for every Halide. A subclass gives the fixture `halide`, which says where one is."""

import re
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


def record_runs(program, runs, options=()):
    Path("runs").write_text(f"{runs}\n")
    with open("runs") as file:
        return record(program, options=options, stdin=file)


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
