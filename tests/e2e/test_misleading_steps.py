"""A step that is inlined, folded or async says so, in each way of building it; an ordinary step does not."""

import re
import shutil

import pytest
from harness import Workload, heapstep, record, run

SOURCE = "misleading_steps.c"
FOLD = ["-ffunction-sections", "-Wl,--icf=all"]
GCC = Workload(SOURCE, "-D_FORTIFY_SOURCE=2")
BUILDS = {
    "gcc": GCC,
    "lto_compressed": Workload(SOURCE, "-flto", "-gz"),
    "cxx_dwarf_4": Workload(SOURCE, "-gdwarf-4", compiler="g++"),
    "gold": Workload(SOURCE, "-fno-ipa-icf", "-fuse-ld=gold", *FOLD),
    "clang_lld": Workload(SOURCE, "-D_FORTIFY_SOURCE=2", "-fuse-ld=lld", *FOLD, compiler="clang"),
}
LIBRARY = Workload(SOURCE, "-shared", "-fPIC", "-Dmain=unused", "-Wl,-soname,libsteps.so", name="libsteps.so")
UNDESCRIBED = Workload(SOURCE, "-g0")
ASYNC = {"full": Workload("async_steps.rs"), "none": Workload("async_steps.rs", "-Cstrip=debuginfo")}
COROUTINES = {name: Workload("coroutine_steps.cpp", "-std=c++20", compiler=name) for name in ("g++", "clang++")}
STEPS = ["*_inlined", "private_json", "public_*", "ordinary", "wrapper", "cloned", "rejoined", "read"]
DOUBTS = {
    "half_inlined": "is inlined into",
    "all_inlined": "is only inlined",
    "private_json": "and private_yaml were folded",
    "public_json": "and public_yaml were folded",
    "public_yaml": "and public_json were folded",
}


def record_steps(program, steps, *options, **keywords):
    return record(program, options=[word for step in steps for word in ("--step", step)] + list(options), **keywords)


def assert_doubts(recording, expected):
    """Each of these functions has its warning, and no other has any."""
    warnings = [
        text for text in recording.report["quality"]["warnings"] if re.search("inlined|folded|async|corou", text)
    ]
    found = dict(
        re.sub(r"^shop::\(anonymous namespace\)::|^async_steps::", "", text).split(" ", 1) for text in warnings
    )
    assert found.keys() == expected.keys(), warnings
    for name, words in expected.items():
        assert words in found[name]


@pytest.mark.parametrize("build", BUILDS)
def test_inlined_and_folded_functions_are_named_and_no_others(build):
    recording = record_steps(BUILDS[build], STEPS)
    assert_doubts(recording, DOUBTS)
    assert [recording.report.step(kind)["count"] for kind in ("ordinary", "wrapper", "cloned")] == [20, 10, 10]
    heapstep("check", "--max", "private_json:allocated_bytes=1M", recording.trace, status=2)


def test_debug_information_in_other_files():
    shutil.copy(GCC, "program")
    shutil.copy(GCC, "sibling")
    run("dwz", "-m", "shared.debug", "program", "sibling")
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", "program", "program.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")
    assert_doubts(record_steps("./program", STEPS), DOUBTS)

    run("gcc", "-O2", "-gdwarf-4", "-gsplit-dwarf", GCC.source, "-o", "split")
    assert_doubts(record_steps("./split", STEPS), DOUBTS)
    run("dwp", "-e", "split")
    run("sh", "-c", "rm *.dwo")
    assert_doubts(record_steps("./split", STEPS), DOUBTS)


def test_ordinary_steps_pass_a_gate_and_so_do_twins_once_the_advice_is_followed():
    recording = record_steps(BUILDS["gcc"], ["second_name", "wrapper", "cloned"])
    assert_doubts(recording, {})
    heapstep("check", "--max", "second_name:allocated_bytes=1M", recording.trace)

    run("gcc", "-O2", "-g", "-fno-ipa-icf", GCC.source, "-o", "unfolded")
    recording = record_steps("./unfolded", ["*_json"])
    assert_doubts(recording, {})
    assert [recording.report.step(kind)["count"] for kind in ("private_json", "public_json")] == [10, 10]


def test_twins_are_harmless_if_the_step_names_both_and_an_argument_gives_the_kind():
    recording = record_steps(GCC, ["private_*"], "--step-name", "(int32)arg0")
    assert_doubts(recording, {})
    assert recording.report.step("1")["count"] == 20


def test_twins_and_split_functions_show_in_the_symbols_alone():
    recording = record_steps(UNDESCRIBED, ["private_json", "split_up", "ordinary", "wrapper", "rejoined"])
    assert_doubts(recording, {"private_json": "and private_yaml may have been folded", "split_up": "is partly inlined"})


def test_a_function_that_is_only_inlined_is_refused_as_such():
    message = record_steps(GCC, ["all_inlined"], status=125).stderr
    assert "only inlined" in message and "noinline" in message and "--allow-unmatched" not in message
    assert "only inlined" in record_steps("/bin/true", ["all_inlined"], status=125, env={"LD_PRELOAD": LIBRARY}).stderr


@pytest.mark.parametrize("information", ASYNC)
def test_rust_async_functions(information):
    expected = {"handle": "is async", "boxed": "is async", "half_inlined": "is inlined into"}
    if information == "none":
        expected = {"handle": "seems to be async"}
    recording = record_steps(ASYNC[information], [f"async_steps::{name}" for name in (*expected, "waits", "block_on")])
    assert_doubts(recording, expected)
    heapstep("check", "--max", "async_steps::handle:p99=1000s", recording.trace, status=2)


def test_the_poll_function_of_an_async_function():
    # Where the compiler has inlined it, the step is refused with the same words.
    recording = record_steps(ASYNC["full"], ["async_steps::handle::{{closure}}"], status=None)
    assert "is the body of an async function" in " ".join(recording.stderr.split())


@pytest.mark.parametrize("compiler", COROUTINES)
def test_a_coroutine_is_named_and_a_constructor_s_aliases_are_not(compiler):
    recording = record_steps(COROUTINES[compiler], ["serve", "Cart::*"])
    assert_doubts(recording, {"serve": "is a coroutine"})
    assert [recording.report.step(kind)["count"] for kind in ("serve", "Cart::Cart", "Cart::~Cart")] == [10, 10, 10]
