"""The time that tracing takes is billed to the probes, not to the code that they sit on."""

import pytest
from harness import Workload, record

CHURN = Workload("cases/churn.c")
EMPTY_STEPS = Workload("empty_steps.c")


@pytest.mark.parametrize("program", [CHURN, EMPTY_STEPS], ids=["allocator", "markers"])
def test_a_loop_of_nothing_but_probes_is_sampled_as_probes(program):
    report = record(program, 500_000).report
    share = report.samples("[heapstep's probes]") / report["cpu"]["samples"]
    assert share > 0.88
    assert report["quality"]["overhead_percent"] > 500
