"""A real CpuPlan of the crate kime-cpu, against what the crate itself says about it."""

import json

import pinned
import pytest
from harness import record, report, run


@pytest.fixture(scope="module")
def programs():
    return pinned.kime_plans()


def steps_of(recording):
    return {step["kind"]: step for step in recording.report["steps"] if step["kind"] != "(no step)"}


def errors_of(recording):
    own, steps = json.loads(recording.stdout), steps_of(recording)
    assert {kind: step["count"] for kind, step in steps.items()} == {
        kind: own["runs"] * (3 if kind == "gemm" else 1) for kind in own["timings"]
    }
    assert next(iter(steps)) == next(iter(own["timings"]))
    errors = {kind: 1 - steps[kind]["wall_ns"] / nanoseconds for kind, nanoseconds in own["timings"].items()}
    assert min(errors.values()) > 0, "the crate reads the same clock, before and after our probes"
    return errors


@pytest.mark.parametrize("build", pinned.KIME_BUILDS)
def test_every_kind_s_time_is_within_5_percent_of_the_crate_s(programs, build):
    # The crate's clock also counts a wait for a CPU that falls between it and our probe, which spoils a rare run.
    least = {}
    for _ in range(3):
        errors = errors_of(record(programs / build))
        least = {kind: min(error, least.get(kind, error)) for kind, error in errors.items()}
        if max(least.values()) < 0.05:
            break
    assert max(least.values()) < 0.05, least


@pytest.mark.parametrize("build", pinned.KIME_BUILDS)
def test_the_plan_is_the_crate_s_or_the_setting_that_would_show_it_is_named(programs, build):
    recording = record(programs / build)
    own, plans = json.loads(recording.stdout), recording.report["plans"]
    plan = {"name": "CpuPlan", "bucket": own["bucket"], "arena_bytes": own["arena_bytes"], "runs": own["runs"]}
    is_known = "rustc version 1.95." in run("readelf", "-p", ".comment", programs / build).stdout
    if build == "debug_info" or (build == "release" and is_known):
        assert [{key: row[key] for key in plan} for row in plans] == [plan]
    else:
        assert plans == []
        assert ("lto = false" if is_known else "debug = true") in str(recording.report["quality"]["warnings"])


@pytest.mark.parametrize(
    ("removal", "advice"),
    [(["--strip-all"], "strip = false"), (["--wildcard", "--strip-symbol=*8kime_cpu4plan3Ctx4step*"], "lto = false")],
)
def test_a_build_with_nothing_to_probe_is_told_what_would_help(programs, tmp_path, removal, advice):
    run("objcopy", *removal, programs / "release", tmp_path / "bare")
    recording = record(tmp_path / "bare")
    assert steps_of(recording) == {}
    (warning,) = (text for text in recording.report["quality"]["warnings"] if "steps" in text)
    assert advice in warning and "heapstep.rs" in warning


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
