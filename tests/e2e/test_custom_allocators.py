"""Allocators of a program's own, and --allocator."""

import pytest
from harness import Workload, heapstep, record, report

ARENA = Workload("custom_arena.cpp")
YIELDING_POOL = Workload("yielding_pool.c")
UNPROBED_NEW = Workload("unprobed_new.cpp")


def record_with(*specs, **keywords):
    return record(ARENA, options=[word for spec in specs for word in ("--allocator", spec)], **keywords)


@pytest.mark.vm
def test_an_arena_is_counted_by_its_places_and_can_still_throw():
    recording = record_with(
        "malloc:arena_alloc,size=arg1",
        "free:arena_release,ptr=arg1",
        "calloc:arena_alloc_array,out=arg1,count=(int32)arg2,size=(int32)arg3",
    )
    assert recording.stdout == "caught\n"
    result = recording.report
    assert result.totals("use_arena") == (100, 100 * 64, 75 * 64)
    assert result.totals("use_arrays") == (10, 10 * 120, 10 * 120)
    assert result.totals("use_too_much") == (1, 8, 8)
    assert (result["heap"]["allocations"], result["heap"]["failed"]) == (111, 1)
    assert (result["heap"]["name"], result["domains"]) == ("arena_alloc", [])


def test_allocators_beside_the_standard_ones_are_domains():
    wrappers = (f"{role}:wrapped_{role},domain=wrapped" for role in ("malloc", "realloc", "free"))
    recording = record_with("malloc:arena_alloc,size=arg1", "free:arena_release,ptr=arg1", *wrappers, "standard")
    recording.report.assert_exact()
    assert recording.report.totals("use_wrappers") == (20, 4000 + 20 * 16, 3 * 316)
    assert recording.report.totals("use_arena") == (0, 0, 0)
    keys = "name", "backed_by", "allocations", "allocated_bytes", "live_bytes"
    assert [[domain[key] for key in keys] for domain in recording.report["domains"]] == [
        ["arena_alloc", None, 111, 6400 + 1200 + 8, 4800 + 1200 + 8],
        ["wrapped", "malloc", 20, 4000, 900],
    ]
    assert "--domain wrapped (inside malloc): live 900 B" in heapstep("report", recording.trace).stdout

    wrapped = report(recording.trace, "--domain", "wrapped")
    assert wrapped.totals("main") == (20, 4000, 900)
    assert [row["allocated_bytes"] for row in wrapped["threads"] + wrapped["processes"]] == [4000, 4000]
    lines = heapstep("export", recording.trace, "--domain", "wrapped", "--to", "ndjson", "-o", "-").stdout
    assert (lines.count('"event":"alloc"'), lines.count('"event":"free"')) == (20, 17)
    assert "malloc, arena_alloc, wrapped" in heapstep("report", recording.trace, "--domain", "x", status=1).stderr


@pytest.mark.vm
def test_a_call_survives_other_fibers_other_threads_and_signal_handlers():
    specs = "malloc:pool_alloc", "realloc:pool_realloc", "free:pool_free", "standard"
    recording = record(YIELDING_POOL, options=[word for spec in specs for word in ("--allocator", spec)])
    assert recording.report.totals("pool_alloc") == (1, 1 << 20, 1 << 20)
    pool = report(recording.trace, "--domain", "pool_alloc")
    pool.assert_exact()
    assert pool.totals("use_yielder") == (20, 10 * 400, 10 * 300)
    assert pool.totals("use_other") == (30, 10 * 23, 10 * 11)
    assert pool.totals("use_handler") == (2, 26, 26)
    assert [pool["heap"][key] for key in ("allocations", "unknown_frees", "backed_by")] == [54, 0, "malloc"]


def test_wrappers_count_once_with_the_size_that_was_asked_for():
    wrappers = "malloc:wrapped_malloc", "realloc:wrapped_realloc", "free:wrapped_free"
    in_malloc = (f"{spec},domain=malloc" for spec in wrappers)
    alone, with_malloc = record_with(*wrappers).report, record_with(*in_malloc, "standard").report
    assert alone.totals("use_wrappers") == with_malloc.totals("use_wrappers") == (20, 4000, 3 * 300)
    assert alone["heap"]["unknown_frees"] == 0
    assert (alone.totals("use_malloc"), with_malloc.totals("use_malloc")) == ((0, 0, 0), (1, 777, 777))


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("arena_alloc", "malloc, calloc, realloc or free"),
        ("malloc:arena_aloc", "did you mean arena_alloc"),
        ("malloc:arena_alloc,bytes=arg1", "size, count, ptr and out"),
        ("free:arena_release", "add the function that allocates"),
    ],
)
def test_a_mistake_is_explained_before_the_command_runs(spec, advice):
    refusal = record_with(spec, status=125)
    assert advice in refusal.stderr
    assert refusal.stdout == ""


def test_a_function_that_cannot_be_probed_makes_the_heap_inexact():
    quality = record(UNPROBED_NEW).report["quality"]
    assert not quality["exact"]
    assert any("Cannot probe the allocator function operator new" in warning for warning in quality["warnings"])


@pytest.mark.parametrize("mode", ["off", "preload"])
def test_a_function_that_would_not_be_probed_gets_no_warning(mode):
    warnings = record(UNPROBED_NEW, options=["--heap", mode]).report["quality"]["warnings"]
    assert not [warning for warning in warnings if "Cannot probe" in warning]
