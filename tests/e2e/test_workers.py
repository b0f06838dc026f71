"""The time of a step's workers, and spinning. worker_pool.c fixes its CPU times, however busy the machine is."""

import os

from harness import Workload, record

POOL = Workload("worker_pool.c")


def test_a_pool_works_for_its_step_and_a_pause_is_spinning():
    options = ["--heap", "off", "--step", "multiply", "--step-scope", "process", "--step", "spin"]
    report = record("taskset", "-c", max(os.sched_getaffinity(0)), POOL, options=options).report
    multiply, spin = report.step("multiply"), report.step("spin")
    # Four threads use 40 ms each, on one CPU. The margin is for a switch that the kernel does not report.
    assert multiply["worker_cpu_ns"] >= 120e6 and multiply["shared_worker_cpu_ns"] == 0
    assert multiply["self_ns"] == multiply["wall_ns"]
    assert multiply["spinning_ns"] == 0 and multiply["samples"] > 0
    assert spin["spinning_ns"] > 0 and spin["worker_cpu_ns"] is None
