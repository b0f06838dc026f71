"""A real CpuPlan of the crate kime-cpu, against what the crate itself says about it."""

import json
import shutil

import pytest
from harness import WORKLOADS, record, report, run

PROJECT = WORKLOADS / "kime_plan"
BUILDS = {"release": [], "debug_info": ["--config", "profile.release.package.kime-cpu.debug=true"]}


@pytest.fixture(scope="module")
def programs(tools):
    cargo = tools.toolchain("cargo", (1, 90))

    def install(folder):
        target = folder / "target"
        for name, options in BUILDS.items():
            build = [cargo, "build", "--quiet", "--release", "--locked", "--target-dir", target, *options]
            run(*build, cwd=PROJECT, env={"RUSTC": cargo.with_name("rustc")}, timeout=tools.INSTALL_TIMEOUT)
            shutil.copy(target / "release/kime-plan", folder / name)
        shutil.rmtree(target)

    return tools.cached("kime", [PROJECT, run(cargo, "--version").stdout], install)


def steps_of(recording):
    return {step["kind"]: step for step in recording.report["steps"] if step["kind"] != "(no step)"}


@pytest.mark.parametrize("build", BUILDS)
def test_steps_and_plan_are_what_the_crate_reports(programs, build):
    recording = record(programs / build)
    own, steps = json.loads(recording.stdout), steps_of(recording)
    assert {kind: step["count"] for kind, step in steps.items()} == {
        kind: own["runs"] * (3 if kind == "gemm" else 1) for kind in own["timings"]
    }
    # The crate's clock also runs during our probes, and while the thread waits for a CPU around them.
    slack = 0.01 * sum(own["timings"].values())
    for kind, nanoseconds in own["timings"].items():
        assert steps[kind]["wall_ns"] == pytest.approx(nanoseconds, rel=0.05, abs=slack), kind
    assert next(iter(steps)) == next(iter(own["timings"]))

    plan = {"name": "CpuPlan", "bucket": own["bucket"], "arena_bytes": own["arena_bytes"], "runs": own["runs"]}
    if build == "debug_info" or "rustc version 1.95." in run("readelf", "-p", ".comment", programs / build).stdout:
        assert [{key: row[key] for key in plan} for row in recording.report["plans"]] == [plan]
    else:
        assert any("debug = true" in warning for warning in recording.report["quality"]["warnings"])


def test_the_pool_s_workers_are_billed_to_the_step(programs):
    recording = record(programs / "release")
    worker = next(thread for thread in recording.report["threads"] if thread["name"].startswith("kime-cpu"))
    own = report(recording.trace, "--thread", worker["tid"])["cpu"]["samples"]
    outside = report(recording.trace, "--thread", worker["tid"], "--step", "(no step)")["cpu"]["samples"]
    assert outside < own / 2


def test_a_warm_run_allocates_nothing(programs):
    recording = record(programs / "release", options=["--step", "kime_plan::warm_run"])
    recording.report.assert_exact()
    steps = steps_of(recording)
    assert steps["kime_plan::warm_run"]["count"] == json.loads(recording.stdout)["runs"] - 1
    assert {step["allocations"] for step in steps.values()} == {0}
    assert recording.report.step("(no step)")["allocations"] > 0
