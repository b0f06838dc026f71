"""Any function as a step. Counts and sizes come from tests/workloads/custom_steps.cpp, which loops 100 times."""

import os

import pytest
from harness import WORKLOADS, Process, Workload, attach, heapstep, installed, record, run
from step_events import step_ids

STEPS = Workload("custom_steps.cpp")
RUST = Workload("rust_steps.rs")


def record_case(case, *options, steps=()):
    recording = record(STEPS, case, options=[word for step in steps for word in ("--step", step)] + list(options))
    assert recording.stdout == run(STEPS, case).stdout
    return recording


def figures(recording, kind):
    step = recording.report.step(kind)
    return step["count"], step["abnormal"], step["allocated_bytes"]


def test_each_level_of_a_recursion_is_a_step():
    assert figures(record_case("recursion", steps=["recurse"]), "recurse") == (500, 0, 500 * 100)


def test_allocations_go_to_the_innermost_step_and_time_to_both():
    recording = record_case("nesting", steps=["outer", "custom_steps:inner"])
    assert figures(recording, "outer") == (100, 0, 100 * 2000)
    assert figures(recording, "inner") == (200, 0, 200 * 10)
    assert recording.report.step("outer")["wall_ns"] > recording.report.step("inner")["wall_ns"]


def test_a_direct_tail_call_stays_in_the_step_and_an_indirect_one_ends_it():
    recording = record_case("tail", steps=["tail_caller", "tail_indirect"])
    assert figures(recording, "tail_caller") == (100, 0, 100 * 37)
    assert figures(recording, "tail_indirect")[::2] == (100, 100 * 7)


def test_a_tail_call_from_one_step_to_another_ends_both():
    recording = record_case("tail", steps=["tail_[ct]*"])
    assert figures(recording, "tail_caller") == (100, 0, 100 * 7)
    assert figures(recording, "tail_target") == (200, 0, 200 * 30)


def test_a_cold_part_belongs_to_its_function():
    assert "with_cold_part.cold" in run("nm", STEPS).stdout
    recording = record_case("cold", steps=["with_cold*"])
    assert figures(recording, "with_cold_part") == (100, 0, 10 * 500)
    assert len(recording.report["steps"]) == 2


@pytest.mark.vm
def test_an_exception_is_still_caught_and_ends_the_step():
    count, abnormal, allocated = figures(record_case("throw", steps=["may_throw"]), "may_throw")
    assert (count, abnormal) == (100, 25)
    # The exceptions themselves are allocated in the step; the handler's megabytes are not.
    assert 100 * 40 < allocated < 100 * 40 + 25 * 1000


def test_a_longjmp_ends_the_step():
    assert figures(record_case("longjmp", steps=["may_jump"]), "may_jump") == (100, 25, 100 * 40)


def test_a_rust_panic_is_still_caught_and_the_rust_markers_work():
    recording = record(RUST, options=["--step", "rust_steps::may_panic"])
    assert recording.stdout == "25\n"
    count, abnormal, allocated = figures(recording, "rust_steps::may_panic")
    assert (count, abnormal) == (100, 25)
    assert 100 * 40 < allocated < 100 * 40 + 25 * 1000
    assert figures(recording, "attempt") == (100, 0, 25 * 1_000_000)
    assert step_ids(recording.trace)["attempt", "attempt 99"] == 1
    (plan,) = recording.report["plans"]
    assert (plan["name"], plan["bucket"], plan["arena_bytes"], plan["runs"]) == ("attempt", "small", 4096, 100)


def test_steps_on_fibers_interleave():
    assert figures(record_case("fibers", steps=["yielding"]), "yielding") == (20, 0, 20 * 50)


def test_a_step_that_is_open_at_attach_is_not_counted():
    target = Process(STEPS, "open").wait_for("reading")
    recording = attach(target.pid, ["--heap", "exact", "--step", "read_line"])
    target.send("\n\n\n")
    target.wait()
    assert figures(recording.wait(), "read_line")[:2] == (2, 0)


def test_names_and_ids_come_from_arguments():
    recording = record_case("names", "--step-name", "str(*(arg0+8))", "--step-id", "str(arg0+16)", steps=["serve"])
    assert step_ids(recording.trace) == {("/search", "ada"): 75, ("/login", "ada"): 25}

    recording = record_case("names", "--step-name", "(int32)arg1", "--step-id", "*arg0", steps=["serve"])
    assert step_ids(recording.trace) == {(str(-(i % 2)), str(1000 + i)): 1 for i in range(100)}


def test_a_template_goes_by_its_name_alone():
    recording = record_case("templates", steps=["shop::Cart::add"])
    assert figures(recording, "shop::Cart::add<char>") == (100, 0, 100)
    assert figures(recording, "shop::Cart::add<double>") == (100, 0, 800)


def test_unbounded_names_fall_into_one_kind():
    steps = record_case("unbounded", "--step-name", "(int32)arg1", "--heap", "off", steps=["serve"]).report["steps"]
    assert len({step["kind"] for step in steps} - {"(no step)", "(other steps)"}) == 16384
    assert sum(step["count"] for step in steps if step["kind"] != "(no step)") == 20000


@pytest.mark.parametrize(("scope", "megabytes"), [("thread", 0), ("process", 1)])
def test_process_scope_takes_in_other_threads(scope, megabytes):
    _, _, allocated = figures(record_case("workers", "--step-scope", scope, steps=["farm_out"]), "farm_out")
    assert allocated // 1_000_000 == megabytes


def test_a_go_function_is_refused_with_the_reason():
    build = [installed("/usr/lib/go-*/bin/go"), "build", "-o", "program", WORKLOADS / "go_function.go"]
    run(
        *build,
        env={"GOCACHE": os.path.abspath("cache"), "GOPATH": os.path.abspath("path"), "GOROOT": "", "GOFLAGS": ""},
    )
    refusal = record("./program", options=["--step", "main.work"], status=125)
    assert "goroutines" in refusal.stderr
    assert "42" not in refusal.stderr.splitlines()


def test_list_prints_steps_that_record_accepts():
    lines = heapstep("list", STEPS, "*tail_*").stdout.splitlines()
    assert sorted(lines) == [f"uprobe:{STEPS}:tail_{name}" for name in ("caller", "indirect", "target")]
    assert figures(record_case("tail", steps=[sorted(lines)[0]]), "tail_caller")[0] == 100
    assert "did you mean recurse" in heapstep("-l", STEPS, "recruse", status=1).stderr
    heapstep("list", status=2)


def test_list_shows_a_process_s_libraries_allocator_and_usdts():
    target = Process(STEPS, "open").wait_for("reading")
    listing = heapstep("list", "-p", target.pid).stdout
    for ending in "libc.so.6:malloc  # glibc\n", ":libstdcxx:throw\n", ":shop::Cart::add<char>\n", "libc.so.6:fopen\n":
        assert ending in listing
    assert heapstep("list", installed("/usr/lib/postgresql/*/bin/postgres"), "preset:*").stdout.startswith(
        "preset:postgres "
    )
