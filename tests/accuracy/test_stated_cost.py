"""The overhead that heapstep states is what the program's own clock shows, within a factor of 1.5 or 5 points."""

import statistics

import pytest
from harness import Workload, record, run

SELF_TIMED = Workload("self_timed.c")


@pytest.mark.parametrize("job", ["malloc", "signal", "thread", "fork"])
def test_stated_overhead(figure, job):
    def measure():
        untraced = float(run(SELF_TIMED, job).stdout)
        recording = record(SELF_TIMED, job)
        return recording.report["quality"]["overhead_percent"], 100 * (float(recording.stdout) / untraced - 1)

    stated, true = map(statistics.median, zip(*(measure() for _ in range(3)), strict=True))
    low, high = min(true / 1.5, true - 5), max(true * 1.5, true + 5)
    figure(f"{job} loop: stated overhead, for a true {true:.0f}%", stated, at_least=low, at_most=high, unit="%")
