"""Times a workload under a tracer against an untraced copy, at nearly the same moment."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from harness import process_scope
from targets import Target, Workload
from tracers import CannotRun, Outcome, Tracer

WARM_UP_SECONDS = 0.05
SLICE_SECONDS = 0.05
ADAPTING_SECONDS = 0.3


@dataclass
class Cell:
    """All the repeats of one tracer on one workload."""

    ratios: list[float] = field(default_factory=list)
    added_seconds: list[float] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    obstacle: str | None = None

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def flaws(self) -> list[str]:
        return sorted({flaw for outcome in self.outcomes for flaw in outcome.flaws})

    def add(self, traced: float, untraced: float, outcome: Outcome) -> None:
        self.ratios.append(traced / untraced)
        self.added_seconds.append(traced - untraced)
        self.outcomes.append(outcome)


def _alternate(tracer: Tracer, target: Target, baseline: Target, seconds: float) -> tuple[float, float, Outcome]:
    """Short slices of each in turn, so that the machine's drift cancels. The median pair counts."""
    with tracer.trace(target) as outcome:
        pairs = [
            (target.time_round(SLICE_SECONDS), baseline.time_round(SLICE_SECONDS))
            for _ in range(round(seconds / SLICE_SECONDS) | 1)
        ]
    pairs.sort(key=lambda pair: pair[0] / pair[1])
    return *pairs[len(pairs) // 2], outcome


def _alternate_from_start(
    tracer: Tracer, target: Target, baseline: Target, seconds: float
) -> tuple[float, float, Outcome]:
    """For a tracer that adapts, every slice counts. The first is long, so that no pause hides its delay."""
    rest = max(seconds, tracer.least_seconds) - ADAPTING_SECONDS
    lengths = [ADAPTING_SECONDS] + [SLICE_SECONDS] * round(rest / SLICE_SECONDS)
    with tracer.trace(target) as outcome:
        pairs = [(target.time_round(length), baseline.time_round(length)) for length in lengths]
    traced, untraced = (statistics.harmonic_mean(each, lengths) for each in zip(*pairs, strict=True))
    return traced, untraced, outcome


def _bracket(tracer: Tracer, target: Target, baseline: Target, seconds: float) -> tuple[float, float, Outcome]:
    """One unbroken run, between two untraced runs with no tracer on the machine."""
    before = baseline.time_round(seconds / 2)
    with tracer.trace(target) as outcome:
        traced = target.time_round(max(seconds, tracer.least_seconds))
    return traced, (before + baseline.time_round(seconds / 2)) / 2, outcome


def _method_for(tracer: Tracer, workload: Workload) -> Callable[..., tuple[float, float, Outcome]]:
    if workload.switches_often and not tracer.is_cheap:
        return _bracket
    if tracer.least_seconds:
        return _alternate_from_start
    return _alternate if tracer.is_cheap else _bracket


def measure(cell: Cell, workload: Workload, tracer: Tracer, seconds: float) -> None:
    """Adds one repeat."""
    if cell.obstacle:
        return
    with process_scope():
        baseline = workload.start(env=tracer.baseline_env)
        target = workload.start(tracer.wrapper, tracer.env)
        baseline.time_round(WARM_UP_SECONDS)
        target.time_round(WARM_UP_SECONDS)
        try:
            cell.add(*_method_for(tracer, workload)(tracer, target, baseline, seconds))
        except CannotRun as obstacle:
            cell.obstacle = str(obstacle)
            return
        target.finish()
        tracer.check_output(cell.outcomes[-1])
