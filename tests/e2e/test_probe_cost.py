"""The time that tracing takes is billed to the probes, not to the code under them. tests/accuracy has the shares."""

import pytest
from cases import CHURN
from harness import BUILD, KERNEL_VERSION, Workload, attach, record, report, start_waiting, wait_until
from test_heap_modes import HOT_LOOPS
from viewing import export, read_ndjson

EMPTY_STEPS = Workload("empty_steps.c")


@pytest.mark.parametrize("program", [CHURN, EMPTY_STEPS], ids=["allocator", "markers"])
def test_a_loop_of_nothing_but_probes_is_sampled_as_probes(program):
    result = record(program, 50_000).report
    assert result.samples("[heapstep's probes]") > 0
    assert result["quality"]["overhead_percent"] > 0


def test_the_hits_that_are_timed_stand_for_the_unsampled_calls():
    trace = record(CHURN, 500_000, options=["--heap", "sampled", "--heap-via", "uprobes"]).trace
    costs = [event for event in read_ndjson(export(trace, "ndjson").read_text()) if event["event"] == "cost"]
    traps_for_a_pair = 2 if KERNEL_VERSION >= (6, 13) else 3
    # About 8,000 hits are timed, so 10% is 9 standard deviations.
    assert costs[-1]["probe_hits"] == pytest.approx(500_000 * traps_for_a_pair, rel=0.1)


def test_time_in_the_preload_library_is_sampled_as_its_own():
    target = start_waiting(HOT_LOOPS, "malloc", env={"LD_PRELOAD": BUILD / "libheapstep-preload.so"})
    recording = attach(target.pid, ["--heap", "preload", "-F", "997"])
    target.send()

    # Every function of the library goes through handle().
    wait_until(lambda: report(recording.trace).samples("handle"), "a sample in the library")
    wait_until(lambda: report(recording.trace).sites("site_hot"), "a sampled block")
    assert not recording.stop().report.sites("handle")
