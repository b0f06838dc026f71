"""Resident memory: PAPI's fields, and what its growth is put down to."""

import pytest
from harness import Workload, has_frame, heapstep, record, record_live, report

PAPI = Workload("papi_memory.c", "-lpapi")
FRAGMENT = Workload("fragment.c")
RESIDENT = Workload("resident.c", "-pthread")
MIB = 2**20


def assert_estimate(figures, key, truth, context=None):
    """A CPU samples the faults of all its processes together, so allow three times the stated error: six sigma."""
    assert figures[key] == pytest.approx(truth, abs=3 * figures.get(f"{key}_error", 0)), (context, figures)


def test_memory_fields_equal_papis():
    recording = record(PAPI, options=["--step", "touch", "--heap-via", "uprobes"])
    [process] = recording.report["processes"]
    memory = process["memory"]
    papi = {name: int(value) for name, value in map(str.split, recording.stdout.splitlines())}
    assert len(papi) == 10
    for name, value in papi.items():
        tolerance = 1024 if name in ("resident", "high_water_mark", "shared") else 0
        assert memory[name] == pytest.approx(value, abs=tolerance), name
    assert memory["peak"] > memory["size"] + 20 * 1024
    assert memory["pte"] > 0

    assert recording.report.step("touch")["resident_growth_bytes"] == pytest.approx(68 * MIB, abs=2 * MIB)
    assert_estimate(process["growth"], "mappings", 16 * MIB)
    assert any("--allocator" in warning for warning in recording.report["quality"]["warnings"])


@pytest.mark.parametrize(("way", "live", "pinned"), [("holes", 4 * MIB, 296 * MIB), ("pages", MIB, 63 * MIB)])
def test_shrunk_buffers_are_fragmentation(way, live, pinned):
    recording = record(FRAGMENT, way)
    [process] = recording.report["processes"]
    site = process["fragmentation"]["sites"][0]
    assert has_frame(site["stack"], "shrink_to_fit")
    # The last search can come when four fifths of the space are pinned.
    assert site["pinned_bytes"] == pytest.approx(pinned, rel=0.25)
    assert process["growth"]["live_heap"] == pytest.approx(live, rel=0.05)
    assert process["growth"]["free_heap"] == pytest.approx(pinned, rel=0.05)
    assert recording.report["quality"]["warnings"] == []
    assert "FRAGMENTATION" in recording.stderr
    assert "shrink_to_fit" in heapstep("report", recording.trace, "--view", "rss").stdout.split("FRAGMENTATION")[1]


def test_a_live_heap_is_not_fragmentation():
    [process] = record(FRAGMENT, "honest").report["processes"]
    assert process["fragmentation"] is None
    assert process["growth"]["live_heap"] == pytest.approx(64 * MIB, rel=0.02)
    assert abs(process["growth"]["unexplained"]) < MIB


def record_ways(*ways):
    """Runs each of resident.c's ways in a process of its own, and gives a report of each."""
    recording = record(RESIDENT, *ways)
    return {way: report(recording.trace, "--pid", pid) for way, pid in map(str.split, recording.stdout.splitlines())}


def growth_of(result):
    [process] = result["processes"]
    return process["growth"]


def assert_faulted_in(result, frame, truth):
    sites = result.sites(frame, "page_faults")
    assert sites, frame
    assert_estimate({key: sum(site[key] for site in sites) for key in ("bytes", "bytes_error")}, "bytes", truth, frame)


def test_memory_that_was_given_back_is_not_blamed():
    gone = ["released", "raw", "by_page", "paged_out", "removed", "shared", "replaced", "replaced_by_file"]
    left = dict.fromkeys(gone, 0) | {"part": 8, "again": 8, "moved": 8, "lazy": 32, "small": 32}
    results = record_ways(*left, "reclaimed", "trimmed")
    for way, mappings in left.items():
        growth = growth_of(results[way])
        assert_estimate(growth, "mappings", mappings * MIB, way)
        assert growth["mappings_error"] < 7 * MIB if mappings else growth["live_heap"] > 15 * MIB, way
    assert growth_of(results["shared"])["files"] >= 32 * MIB
    # The kernel does not say which pages it has reclaimed, so the mappings only get what the heap has left.
    assert growth_of(results["reclaimed"])["live_heap"] > 15 * MIB
    # After malloc_trim, the growth is that of static data.
    assert growth_of(results["trimmed"])["free_heap"] < 2 * MIB
    assert growth_of(results["trimmed"])["unexplained"] > 13 * MIB


@pytest.mark.vm
def test_pages_that_take_no_fault_each_count_in_full():
    frames = {"huge": "site_fill", "populated": "site_populate", "mapped_locked": "site_populate"}
    frames |= {"locked": "mlock", "advised": "madvise", "file": "read_file", "huge_part": "site_fill"}
    for way, result in record_ways(*frames).items():
        assert_faulted_in(result, frames[way], 32 * MIB)
        assert_estimate(growth_of(result), "mappings", {"file": 0, "huge_part": 8}.get(way, 32) * MIB, way)


def test_huge_pages_of_a_live_target_count_in_full():
    result = record_live(RESIDENT, "huge").report
    assert_faulted_in(result, "site_fill", 32 * MIB)
    assert_estimate(growth_of(result), "mappings", 32 * MIB)


def test_mappings_without_probes_are_not_zero():
    recording = record(RESIDENT, "populated", options=["--heap", "off"])
    assert recording.report["regions"] is None
    assert growth_of(recording.report)["mappings"] is None
    assert growth_of(recording.report)["unexplained"] > 47 * MIB
    assert_faulted_in(recording.report, "site_populate", 32 * MIB)
    view = heapstep("report", recording.trace, "--view", "rss").stdout
    [row] = [line.split() for line in view.splitlines() if "direct mappings" in line]
    assert row[2:] == ["-", "-", "not", "measured"]
    assert "MAPPINGS not measured" in view


def test_a_small_arena_is_noticed_but_stacks_static_data_and_scratch_space_are_not():
    recording = record(RESIDENT, "arena")
    assert recording.report["quality"]["heap_unseen"]
    assert any("--allocator" in warning for warning in recording.report["quality"]["warnings"])
    assert record(RESIDENT, "ordinary", "scratch").report["quality"]["warnings"] == []
