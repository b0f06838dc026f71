"""heapstep-agent samples waits by their length: the long ones count exactly, and the rest without bias."""

import re
import time
from pathlib import Path

import pytest
from fleet import Agent, Service, read_folder, rule, total, write_config
from harness import Workload, wait_until

RARE_WAITS = Workload("rare_waits.c")
MOST_PATIENCE_NS = 1.1e9  # the longest that a wait must last before it is looked for, and a margin


def switches_of(service):
    statuses = "".join(path.read_text() for path in Path(f"/proc/{service.pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", statuses)))


def stall(service, exchanges):
    """Returns once its main thread sleeps in stalled(), at the very place of all its short waits."""
    service.send(f"stall {exchanges}\n")
    service.wait_for("stalling\n")
    wait_until(lambda: Path(f"/proc/{service.pid}/syscall").read_text().split()[1:2] == ["0x0"], "a read of stdin")


@pytest.mark.vm
def test_rare_waits_count_once_with_their_own_stacks(cgroup):
    write_config(rule("web", cgroup))
    service = Service(cgroup, RARE_WAITS)
    agent = Agent().wait_processes(1)
    has_slept, most_napped = service.do("nap 5")
    switches = switches_of(service)
    sent = time.monotonic_ns()
    stall(service, 20000)
    seen_blocked = time.monotonic_ns()
    looked_for = (seen_blocked - sent + MOST_PATIENCE_NS) / 1e9
    agent.wait_metric("heapstep_oldest_open_step_seconds", lambda age: age > looked_for)
    counted = agent.metric("heapstep_run_queue_delay_seconds_count")
    switches = switches_of(service) - switches
    least_stalled = time.monotonic_ns() - seen_blocked
    _, most_stalled = service.do("")
    agent.stop()

    samples = read_folder()
    assert least_stalled - 1000 <= total(samples, "off_cpu", "stalled", step="stall") <= most_stalled
    assert has_slept <= total(samples, "off_cpu", "napping") <= most_napped
    assert all("main" in sample.stack for sample in samples if sample.type == "off_cpu" and "stalled" in sample.stack)
    # Each switch counts with a chance of at least 1 in 100, so this is 8 standard deviations.
    assert abs(counted - switches) <= 80 * switches**0.5


def test_a_long_wait_counts_once_in_each_interval(cgroup):
    write_config(rule("all", cgroup, service="{unit}"), interval="1s", wait_period=1000000)
    early, late = (Service(cgroup / f"{name}.service", RARE_WAITS) for name in ("early", "late"))
    stall(early, 0)
    agent = Agent().wait_processes(2)
    stall(late, 2000)
    blocked = time.time_ns()

    def later_samples():
        stalls = [sample for sample in read_folder() if sample.type == "off_cpu" and "stalled" in sample.stack]
        found = [sample for sample in stalls if sample.start_ns > blocked]
        return len(found) >= 4 and found

    samples = wait_until(later_samples, "two whole intervals of each")
    agent.stop()
    assert {sample.labels["service_name"] for sample in samples} == {"early.service", "late.service"}
    last = max(sample.start_ns for sample in samples)
    assert all(sample.value == sample.duration_ns for sample in samples if sample.start_ns == last)
