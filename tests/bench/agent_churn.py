"""Runs heapstep-agent over 50 processes that come and go, and through an outage with a restart in its middle."""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import fleet
from cgroups import move, own_cgroup
from harness import process_scope, run, wait_until

TARGETS = 50
SERVICES = 10
OUTAGE_S = 120
READING_GAP_S = 10
MB = 1e6


class Reading(NamedTuple):
    time: float
    cpu_s: float
    resident: int
    descriptors: int
    maps: int
    map_bytes: int
    map_entries: int


class Churn(threading.Thread):
    """Keeps TARGETS processes running. One service in five has the otel_memory USDTs."""

    def __init__(self, cgroup: Path, lifetime_s: float) -> None:
        super().__init__(daemon=True)
        self.cgroup, self.lifetime_s = cgroup, lifetime_s
        self.program = shutil.copy(fleet.SERVICE, Path.cwd())
        self.preload = {"LD_PRELOAD": shutil.copy(fleet.PRELOAD["LD_PRELOAD"], Path.cwd())}
        self.started = 0
        self.stopping = threading.Event()

    def spawn(self, slot: int) -> subprocess.Popen[bytes]:
        milliseconds = round(self.lifetime_s * random.uniform(500, 1500))
        child = subprocess.Popen([self.program, str(milliseconds)], env={} if slot % 5 else self.preload)
        move(child.pid, self.cgroup / f"s{slot % SERVICES}.service")
        self.started += 1
        return child

    def run(self) -> None:
        children = [self.spawn(slot) for slot in range(TARGETS)]
        while not self.stopping.wait(0.1):
            children = [child if child.poll() is None else self.spawn(slot) for slot, child in enumerate(children)]
        for child in children:
            child.kill()
            child.wait()


def field(text: str, name: str) -> int:
    found = re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def read_maps(proc: Path) -> dict[int, str]:
    maps = {}
    for file in (proc / "fdinfo").iterdir():
        try:
            text = file.read_text()
        except OSError:
            continue
        if "map_type:" in text:
            maps[field(text, "map_id")] = text
    return maps


def read_agent(pid: int) -> Reading:
    proc = Path(f"/proc/{pid}")
    maps = read_maps(proc)
    plain_hashes = [number for number, text in maps.items() if field(text, "map_type") == 1]
    dumps = (run("/usr/sbin/bpftool", "map", "dump", "id", number) for number in plain_hashes)
    with process_scope():
        texts = [dump.stdout for dump in dumps]
    entries = sum(len(json.loads(text)) if text.startswith("[") else text.count("key:") for text in texts)
    process_clock = ~pid << 3 | 2  # as clock_getcpuclockid() makes it
    return Reading(
        time.monotonic(),
        time.clock_gettime(process_clock),
        field((proc / "status").read_text(), "VmRSS") * 1024,
        len(os.listdir(proc / "fd")),
        len(maps),
        sum(field(text, "memlock") for text in maps.values()),
        entries,
    )


def verdict(is_met: bool, text: str) -> bool:
    print(f"{'met   ' if is_met else 'MISSED'}  {text}", flush=True)
    return is_met


def measure_cost(agent: fleet.Agent, churn: Churn, minutes: float) -> list[bool]:
    readings = [read_agent(agent.pid)]
    while readings[-1].time - readings[0].time < minutes * 60:
        time.sleep(READING_GAP_S)
        readings.append(read_agent(agent.pid))
    seconds = readings[-1].time - readings[0].time
    cpu_percent = 100 * (readings[-1].cpu_s - readings[0].cpu_s) / seconds
    peak = field(Path(f"/proc/{agent.pid}/status").read_text(), "VmHWM") * 1024
    map_bytes = max(reading.map_bytes for reading in readings)
    print(f"{seconds:.0f} s; {churn.started} processes started; load average {os.getloadavg()[2]:.1f}")
    for name in ("attached_total", "attach_failures_total", "lost_events_total", "capture_restarts_total"):
        print(f"{name}: {agent.metric('heapstep_agent_' + name):.0f}")
    for name in ("probe_seconds_total", "target_cpu_seconds_total"):
        print(f"{name}: {agent.metric('heapstep_agent_' + name):.2f}")
    for name in ("otlp", "pyroscope"):
        rate = agent.metric("heapstep_agent_sent_bytes_total", destination=name) / seconds
        print(f"{name}: {rate:.0f} bytes a second")
    results = [
        verdict(cpu_percent < 1, f"CPU: {cpu_percent:.2f}% of a core (under 1%)"),
        verdict(peak + map_bytes < 150 * MB, f"memory: {peak / MB:.1f} + {map_bytes / MB:.1f} MB of maps (under 150)"),
    ]
    quarter = len(readings) // 4
    for name in ("resident", "descriptors", "maps", "map_bytes", "map_entries"):
        values = [getattr(reading, name) for reading in readings]
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        results.append(
            verdict(late <= early * 1.1, f"{name}: {early:.0f} in the second quarter, {late:.0f} in the last")
        )
    return results


def essence(samples: list[fleet.Sample]) -> Counter[tuple[object, ...]]:
    return Counter((item.start_ns, item.type, tuple(item.stack), item.value) for item in samples if item.value)


def measure_delivery(agent: fleet.Agent, program: str, receivers: list[fleet.Receiver]) -> list[bool]:
    for receiver in receivers:
        receiver.default = fleet.RESET
    time.sleep(OUTAGE_S / 2)
    agent.stop()
    agent = fleet.Agent(program=program)
    time.sleep(OUTAGE_S / 2)
    for receiver in receivers:
        receiver.default = fleet.Reply()
    agent.wait_metric("heapstep_agent_spool_requests", lambda waiting: waiting == 0)
    agent.stop()
    written = essence(fleet.read_folder("copy"))
    results = []
    for name, receiver in zip(("otlp", "pyroscope"), receivers, strict=True):
        arrived = essence(receiver.samples())
        text = f"{name}, through a {OUTAGE_S} s outage: {arrived.total()} of {written.total()} samples arrived"
        results.append(verdict(arrived == written and arrived.total() > 0, text))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--lifetime", type=float, default=11.5, help="of a target, on average, in seconds")
    parser.add_argument("--no-outage", action="store_true")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        own_cgroup() as cgroup,
        fleet.Receiver() as otlp,
        fleet.Receiver() as pyroscope,
    ):
        os.chdir(folder)
        program = shutil.copy(fleet.AGENT, folder)
        fleet.write_config(
            fleet.section("rule all", cgroup=cgroup, service="{unit}"),
            fleet.section("destination otlp", type="otlp", url=otlp.url),
            fleet.section("destination pyroscope", type="pyroscope", url=pyroscope.url),
            fleet.section("destination copy", type="files", directory="copy"),
            interval="15s",
            scan_interval="2s",
        )
        churn = Churn(cgroup, options.lifetime)
        churn.start()
        try:
            wait_until(lambda: churn.started >= TARGETS, "the targets")
            agent = fleet.Agent(program=program)
            results = measure_cost(agent, churn, options.minutes)
            if not options.no_outage:
                results += measure_delivery(agent, program, [otlp, pyroscope])
        finally:
            churn.stopping.set()
            churn.join()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
