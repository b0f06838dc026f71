"""What a target that forks all the time pays for tracing, and what it makes other processes pay."""

import statistics
import time
from collections.abc import Callable

from harness import HEAPSTEP, Recording, attach, process_scope, run
from targets import LOOPS, Workload

FORKS = Workload("fork", [LOOPS, "fork"])
AS_A_COMMAND = [HEAPSTEP, "record", "-q", "-o", "forks.data", "--"]
ENDLESS = f"{10**9}\n"


def seconds_per_fork(count: int, is_traced: bool) -> float:
    with process_scope():
        target = FORKS.start(AS_A_COMMAND if is_traced else ())
        seconds = target.perform(count)
        target.finish()
    return seconds / count


def bystanders_fork_seconds() -> float:
    return int(run(LOOPS, "timed-fork", input="400\n").stdout.split("mean ")[1].split()[0]) / 1e9


def beside_an_untraced_target() -> float:
    FORKS.start().process.send(ENDLESS)
    return bystanders_fork_seconds()


def beside_a_command() -> float:
    FORKS.start(AS_A_COMMAND).process.send(ENDLESS)
    return bystanders_fork_seconds()


def start_live() -> Recording:
    target = FORKS.start()
    target.process.send(ENDLESS)
    return attach(target.pid)


def beside_a_live_target() -> float:
    start_live()
    return bystanders_fork_seconds()


def seconds_to_leave() -> float:
    recording = start_live()
    time.sleep(2)
    began = time.perf_counter()
    recording.stop()
    return time.perf_counter() - began


def medians(measurements: list[Callable[[], float]], passes: int) -> list[float]:
    """Each pass takes every measurement once, so that a slow minute does not fall on one of them."""

    def alone(measurement: Callable[[], float]) -> float:
        with process_scope():
            return measurement()

    rows = [[alone(each) for each in measurements] for _ in range(passes)]
    return [statistics.median(column) for column in zip(*rows, strict=True)]
