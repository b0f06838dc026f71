"""Allocators of a program's own, and --allocator."""

import pytest
from harness import Workload, record

ARENA = Workload("custom_arena.cpp")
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
    report = recording.report
    assert report.totals("use_arena") == (100, 100 * 64, 75 * 64)
    assert report.totals("use_arrays") == (10, 10 * 120, 10 * 120)
    assert report.totals("use_too_much") == (1, 8, 8)
    assert report["heap"]["allocations"] == 111


def test_wrappers_count_once_with_the_size_that_was_asked_for():
    wrappers = "malloc:wrapped_malloc", "realloc:wrapped_realloc", "free:wrapped_free"
    alone, with_malloc = record_with(*wrappers).report, record_with(*wrappers, "standard").report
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
