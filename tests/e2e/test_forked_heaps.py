"""A block counts once for as long as any process has it, and what exited workers left is not live."""

import pytest
from harness import Recording, Workload, heapstep, record, report, wait_until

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
    recording = Recording("--", FORKED_HEAP, "worker", env={"CASE_WAIT": 1}).wait_for("ready\n")
    recording.send()
    recording.wait_for("done\n")
    wait_until(lambda: report(recording.trace)["heap"]["left_at_exit_bytes"], "the worker's exit to be in the trace")
    wait_until(lambda: report(recording.trace).sites("site_worker"), "the names, which follow the events")
    running = report(recording.trace)
    assert (running["heap"]["live_bytes"], running["heap"]["left_at_exit_bytes"]) == (20 * MIB, 3 * MIB)
    assert running.totals("site_worker") == (1, 3 * MIB, 0)
    assert "site_worker" not in heapstep("report", recording.trace).stdout.partition("Not counted")[0]
    assert "LEFT AT EXIT" in heapstep("report", recording.trace, "--view", "heap").stdout

    heap = recording.wait().report["heap"]
    assert (heap["peak_bytes"], heap["live_bytes"], heap["left_at_exit_bytes"]) == (73 * MIB, 23 * MIB, 23 * MIB)
