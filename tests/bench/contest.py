"""Times several tracers at once, each on its own copy of a workload. The copies take short turns."""

import shutil
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack

from harness import process_scope
from slowdown import SLICE_SECONDS, WARM_UP_SECONDS, Cell
from targets import Target, Workload
from tracers import Tracer


def _start_with_own_allocator(workload: Workload, original: Target) -> Target:
    """The kernel keeps one probe for each instruction of a file, so tracers of one file pay for each other."""
    folder = tempfile.mkdtemp(dir=".")
    shutil.copy(original.allocator(), folder)
    return workload.start(env={"LD_LIBRARY_PATH": folder})


def hold_contest(cells: dict[str, Cell], workload: Workload, entrants: Sequence[Tracer], seconds: float) -> None:
    """Adds one repeat to each tracer's cell. The machine's drift falls on all of them alike."""
    with process_scope():
        baseline = workload.start()
        targets = [_start_with_own_allocator(workload, baseline) for _ in entrants]
        for target in baseline, *targets:
            target.time_round(WARM_UP_SECONDS)
        with ExitStack() as running:
            outcomes = [
                running.enter_context(each.trace(target)) for each, target in zip(entrants, targets, strict=True)
            ]
            turns = [
                [target.time_round(SLICE_SECONDS) for target in (baseline, *targets)]
                for _ in range(round(seconds / SLICE_SECONDS))
            ]
        untraced, *traced = map(statistics.harmonic_mean, zip(*turns, strict=True))
        for tracer, round_seconds, outcome in zip(entrants, traced, outcomes, strict=True):
            cells[tracer.name].add(round_seconds, untraced, outcome)
