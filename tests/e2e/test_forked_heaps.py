"""A block counts once for as long as any process has it, and what exited workers left is not live."""

import json

import pytest
from harness import Workload, heapstep, record, report

FORKED_HEAP = Workload("forked_heap.c")
MIB = 1 << 20


# A block this large is always sampled, and weighs just its size.
@pytest.mark.parametrize("mode", ["exact", "sampled"])
def test_a_daemon_has_its_parents_blocks_until_it_frees_them(mode):
    result = record(FORKED_HEAP, "daemon", options=["--heap", mode]).report
    assert result["heap"]["peak_bytes"] == 70 * MIB
    assert result.totals("site_inherited") == (1, 50 * MIB, 0)
    assert result.totals("site_later") == (1, 20 * MIB, 20 * MIB)


def test_a_workers_blocks_are_live_only_once_the_service_has_gone_too():
    recording = record(FORKED_HEAP, "worker")
    heap = recording.report["heap"]
    assert (heap["peak_bytes"], heap["live_bytes"], heap["left_at_exit_bytes"]) == (73 * MIB, 23 * MIB, 23 * MIB)

    events = heapstep("export", recording.trace, "--to", "ndjson", "-o", "-").stdout.splitlines()
    last_exit = [json.loads(line) for line in events if '"process_exit"' in line][-1]
    until = ["--until", f"{last_exit['time_ns'] - 1}ns"]
    running = report(recording.trace, *until)
    assert (running["heap"]["live_bytes"], running["heap"]["left_at_exit_bytes"]) == (20 * MIB, 3 * MIB)
    assert running.totals("site_worker") == (1, 3 * MIB, 0)
    assert "site_worker" not in heapstep("report", recording.trace, *until).stdout.partition("Not counted")[0]
    assert "LEFT AT EXIT" in heapstep("report", recording.trace, "--view", "heap", *until).stdout
