"""Resident memory: PAPI's fields, and what its growth is put down to."""

import pytest
from harness import Workload, has_frame, heapstep, record

PAPI = Workload("papi_memory.c", "-lpapi")
FRAGMENT = Workload("fragment.c")
MIB = 2**20


def test_memory_fields_equal_papis():
    recording = record(PAPI, options=["--step", "touch"])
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
    # The shared mapping was touched too, which lets mappings claim the libraries' data.
    assert 15 * MIB < process["growth"]["mappings"] < 19 * MIB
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
