"""Go's pprof reads the three profiles."""

import re

import pinned
import pytest
from harness import record, report, run
from viewing import (
    FILTER_NAMES,
    SHOWN_FUNCTION,
    SHOWN_STEP,
    SHOWN_THREAD,
    TWO_PHASES,
    export,
    filters,
    hostile,
    two_phases,
)


@pytest.fixture(scope="module")
def pprof():
    program = pinned.pprof()
    return lambda *arguments: run(program, "-symbolize=none", *arguments).stdout


def cumulative(pprof, profile, sample_type, *options):
    """The profile's total, and each function's value with its callees'."""
    unit = {"space": "B", "cpu": "ns"}.get(sample_type.rpartition("_")[2], "minimum")
    table = pprof("-top", "-nodefraction=0", f"-unit={unit}", f"-sample_index={sample_type}", *options, profile)
    rows = re.findall(r"^ *\S+ +\S+% +\S+% +(\d+)\D* +\S+% +(.*?)(?: \(inline\))?$", table, re.MULTILINE)
    return int(re.search(r"accounting for (\d+)", table)[1]), {name: int(value) for value, name in rows}


@pytest.mark.parametrize("name", FILTER_NAMES)
def test_finds_the_reports_totals(pprof, name):
    options, sites = filters()[name]
    trace = two_phases().trace
    expected = report(trace, *options)
    heap = export(trace, "pprof-heap", *options)
    live, functions = cumulative(pprof, heap, "inuse_space")
    assert live == expected["heap"]["live_bytes"]
    assert {name: value for name, value in functions.items() if name.startswith("keep_")} == sites
    assert cumulative(pprof, heap, "alloc_space")[0] == expected["heap"]["allocated_bytes"]
    assert cumulative(pprof, heap, "alloc_objects")[0] == expected["heap"]["allocations"]
    samples, functions = cumulative(pprof, export(trace, "pprof-cpu", *options), "samples")
    assert (samples, functions["spin"]) == (expected["cpu"]["samples"], expected.samples("spin"))
    if name != "step":
        blocked = cumulative(pprof, export(trace, "pprof-offcpu", *options), "off_cpu")[0]
        assert blocked == sum(thread["blocked_ns"] for thread in expected["threads"])


def test_selects_by_step_and_thread(pprof):
    recording = two_phases()
    heap, waits = export(recording.trace, "pprof-heap"), export(recording.trace, "pprof-offcpu")
    assert cumulative(pprof, heap, "alloc_space", "-tagfocus=step=query")[0] == 10 * 20 * 64
    assert cumulative(pprof, heap, "inuse_space", "-tagfocus=thread=late")[0] == 105_000
    assert (
        cumulative(pprof, waits, "off_cpu", "-tagfocus=step=query")[0] == recording.report.step("query")["blocked_ns"]
    )


def test_has_mappings_build_ids_lines_and_inlined_frames(pprof):
    raw = pprof("-raw", export(two_phases().trace, "pprof-heap"))
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", TWO_PHASES).stdout)[1]
    assert f"{TWO_PHASES} {build_id} [FN][FL][LN][IN]" in raw.partition("Mappings\n")[2].splitlines()[0]
    lines = [line.strip() for line in TWO_PHASES.source.read_text().splitlines()]
    inner, outer = lines.index("return keep(malloc(size));") + 1, lines.index("inlined_helper(1000);") + 1
    assert re.search(rf"inlined_helper \S*two_phases.c:{inner}\b.*\n +keep_early \S*two_phases.c:{outer}\b", raw)


def test_a_sampled_heap_is_weighted_and_says_so(pprof):
    recording = record(TWO_PHASES, options=["--heap", "sampled", "--heap-interval", "4k"])
    heap = export(recording.trace, "pprof-heap")
    assert cumulative(pprof, heap, "inuse_space")[0] == recording.report["heap"]["live_bytes"] > 0
    assert "sampled" in pprof("-comments", heap).lower()


def test_hostile_names_stay_text(pprof):
    for name in ("pprof-heap", "pprof-cpu", "pprof-offcpu"):
        raw = pprof("-raw", export(hostile().trace, name))
        assert SHOWN_FUNCTION in raw and SHOWN_STEP in raw and SHOWN_THREAD in raw
        assert "\x1b" not in raw
