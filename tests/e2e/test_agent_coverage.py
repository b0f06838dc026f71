"""heapstep-agent's profiles, metrics and log say what was not measured."""

import gzip
import re
import signal
import time
from pathlib import Path

from fleet import (
    PRELOAD,
    Agent,
    Receiver,
    Service,
    destination,
    get,
    message,
    pprof_remarks,
    read_pprof,
    rule,
    section,
    write_config,
)
from harness import Workload, run, wait_until

MISLEADING = Workload("fleet_service.c", "-DMISLEADING", name="misleading")
COVERAGE = "heapstep_coverage_processes"
STEPS = "heapstep_step_duration_seconds_count"
DELAYS = "heapstep_run_queue_delay_seconds_count"
LIVE = "heapstep_heap_live_bytes"
ALLOCATED = "heapstep_heap_allocated_bytes_total"
OLDEST = "heapstep_oldest_open_step_seconds"
BLOCK = 65536
WHOLE = ()


def remarks_in_files(folder="state/profiles"):
    """By service and sample type, from the first profile that has that type."""
    found = {}
    for data in (file.read_bytes() for file in sorted(Path(folder).glob("*.pb.gz"), reverse=True)):
        service = next(read_pprof(data)).labels["service_name"]
        found |= {(service, kind): text for kind, text in pprof_remarks(data).items()}
    return found


def remarks_in_pyroscope(receiver):
    found = {}
    for request in receiver.requests:
        for series in message("pyroscope.Push").FromString(request.body).series:
            service = next(label.value for label in series.labels if label.name == "service_name")
            found |= {(service, kind): text for kind, text in pprof_remarks(series.profiles[0].gzipped_pprof).items()}
    return found


def attributes_in_otlp(receiver):
    found = {}
    for request in (message("otlp.Request").FromString(gzip.decompress(each.body)) for each in receiver.requests):
        tables = request.dictionary
        for source in request.sources:
            service = next(label.value.text for label in source.resource.labels if label.name == "service.name")
            for profile in source.groups[0].profiles:
                rows = [tables.attributes[index] for index in profile.attributes]
                kind = tables.strings[profile.sample_type.type]
                found[service, kind] = {tables.strings[row.name]: row.value.text for row in rows}
    return found


def wait_series(agent, name, expected, **labels):
    wait_until(lambda: agent.series(name, **labels) == expected or time.sleep(0.02), f"{name} {labels}: {expected}")


def overload(agent, service, job, what):
    """A little at a time, so that no events are lost however slowly the agent reads them."""

    def is_dropped():
        done = agent.metric(STEPS, step=job)
        service.do(f"{job} 1000")
        agent.wait_metric(STEPS, lambda value: value > done, step=job)
        return f"(pid {service.pid}): dropped {what}," in agent.stderr

    wait_until(is_dropped, f"a drop of {what}")


def test_every_output_says_what_the_budget_dropped(cgroup):
    keys = dict(service="{unit}", heap="sampled", heap_interval="1k", step="tick")
    settings = dict(wait_period=1, fault_period=1, cpu_hz=0)
    with Receiver() as otlp, Receiver() as pyroscope:
        sinks = [destination("o", "otlp", otlp.url), destination("p", "pyroscope", pyroscope.url)]
        sinks.append(section("destination f", type="files", directory="files"))
        write_config(rule("all", cgroup, max_overhead="2%", **keys), *sinks, **settings)
        alone, busy, idle, calm = (Service(cgroup / f"{name}.service") for name in ("one", "two", "two", "calm"))
        agent = Agent().wait_processes(4)
        for service in (alone, busy, idle, calm):
            service.do("hoard 2")
            service.do("ticks 1")
            service.do("nap 1")
        agent.wait_metric(STEPS, lambda value: value == 4, step="nap")
        assert agent.series(STEPS, step="tick") == {("one.service",): 1, ("two.service",): 2, ("calm.service",): 1}
        assert agent.metric(LIVE, service_name="one.service") >= BLOCK

        for service in (alone, busy):
            overload(agent, service, "churn", "heap tracing")
            overload(agent, service, "ticks", "the steps of tick")
            overload(agent, service, "fidget", "scheduler tracing")
        on = {("heap", "sampled", ""): 1, ("tick", "exact", ""): 1, ("sched", "exact", ""): 1}
        dropped = {(name, "none", "over budget"): 1 for name in ("heap", "tick", "sched")} | {
            ("faults", "exact", ""): 1
        }
        both = on | dropped | {("faults", "none", "off"): 1, ("cpu", "none", "off"): 2, ("markers", "exact", ""): 2}
        wait_series(agent, COVERAGE, both, service_name="two.service")
        assert dropped.items() <= agent.series(COVERAGE, service_name="one.service").items()
        idle.do("ticks 3")
        idle.do("nap 1")
        agent.wait_metric(STEPS, lambda value: value == 5, step="nap")
        for name, labels in [(LIVE, {}), (ALLOCATED, {}), (DELAYS, {}), (STEPS, {"step": "tick"})]:
            assert agent.series(name, **labels).keys() == {("two.service", "partial"), ("calm.service",)}, name
        assert agent.series(STEPS, service_name="one.service", step="hoard") == {WHOLE: 1}
        run("promtool", "check", "metrics", input=get(agent.url + "/metrics"))

        warnings = [line for line in agent.stderr.splitlines() if "warning" in line]
        drops = [re.search(r"service (\S+): \S+ \(pid (\d+)\): dropped ([^,]*)", line).groups() for line in warnings]
        assert len(set(drops)) == len(drops)
        assert {drop[:2] for drop in drops} == {("one.service", str(alone.pid)), ("two.service", str(busy.pid))}
        assert "--" not in "".join(warnings)

        # The advice is followed, which also ends the interval.
        advised = max(map(int, re.findall(r"In \[rule all\], after a reload, max_overhead=(\d+)%", agent.stderr)))
        write_config(rule("all", cgroup, max_overhead=advised, **keys), *sinks, **settings)
        agent.cut().wait_processes(4).wait_delivered()
        remarks, attributes = remarks_in_files("files"), attributes_in_otlp(otlp)
        assert remarks == remarks_in_pyroscope(pyroscope)
        before = agent.metric(STEPS, service_name="one.service", step="tick")
        alone.do("churn 20000")
        alone.do("fidget 500")
        alone.do("ticks 3000")
        wait_series(agent, STEPS, {WHOLE: before + 3000}, service_name="one.service", step="tick")
        assert agent.series(COVERAGE, why="over budget") == {}
        agent.stop()

    assert ("one.service", "inuse_space") not in remarks.keys() | attributes.keys()
    until = r"until \S+ m?s into the interval"
    expected = {
        ("one.service", "alloc_space"): rf"Heap {until}\..*known in 0 of 1 processes",
        ("one.service", "off_cpu"): rf"Waits {until}\. Steps of tick {until},",
        ("two.service", "inuse_space"): rf"Heap {until} in 1 of 2 processes\..*known in 1 of 2 processes",
        ("two.service", "off_cpu"): rf"Waits {until} in 1 of 2 processes\. Steps of tick {until} in 1 of 2",
    }
    for key, pattern in expected.items():
        assert re.match(pattern, attributes[key]["heapstep.caveat"])
        assert remarks[key].startswith(attributes[key]["heapstep.caveat"])
    assert attributes["calm.service", "inuse_space"].keys() == {"heapstep.note"}
    assert remarks["calm.service", "inuse_space"].startswith("Total alloc_objects is within")


def test_a_process_without_a_heap_source_a_hung_step_and_a_crash(cgroup):
    write_config(rule("web", cgroup))
    marked, plain = Service(cgroup, env=PRELOAD | {"HEAPSTEP_HEAP_INTERVAL": 1024}), Service(cgroup)
    agent = Agent().wait_processes(2)
    wait_series(agent, COVERAGE, {("web", "sampled", ""): 1, ("web", "none", "not available"): 1}, signal="heap")
    marked.do("hoard 2")
    agent.wait_metric(LIVE, lambda value: value >= BLOCK, coverage="partial")
    agent.cut().wait_processes(2)
    assert remarks_in_files()["web", "inuse_space"].startswith("Heap in 1 of 2 processes.")

    sent = time.monotonic()
    plain.send("attend 0\n")
    agent.wait_metric(OLDEST, lambda value: value > 0.2, step="attend")
    assert agent.metric(OLDEST, step="attend") <= time.monotonic() - sent
    plain.do("0")
    wait_series(agent, OLDEST, {("web",): 0}, step="attend")

    plain.signal(signal.SIGKILL)
    agent.wait_for(f"service web: fleet_service (pid {plain.pid}) was killed by SIGKILL.", "stderr")
    agent.wait_processes(1)
    assert agent.series(LIVE).keys() == {("web",)}
    marked.signal(signal.SIGTERM)
    agent.wait_processes(0).stop()
    assert agent.stderr.count("was killed") == 1


def test_steps_that_cannot_be_measured_are_marked_or_left_out_in_their_own_service_only(cgroup):
    steps = "".join(f"step = {name}\n" for name in ("half_inlined", "twin_a", "absent"))
    write_config(rule("all", cgroup, service="{exe}") + steps, wait_period=1)
    services = Service(cgroup, MISLEADING), Service(cgroup)
    agent = Agent().wait_processes(2)
    for service in services:
        service.do("mislead 8")
        service.do("nap 1")
    agent.wait_metric(STEPS, lambda value: value == 2, step="nap")
    assert agent.series(STEPS, step="half_inlined") == {("misleading", "partial"): 1, ("fleet_service",): 2}
    assert agent.series(STEPS, step="twin_a") == {("fleet_service",): 1}
    assert agent.series(COVERAGE, signal="twin_a").keys() == {
        ("misleading", "none", "warning"),
        ("fleet_service", "exact", ""),
    }
    assert agent.series(COVERAGE, signal="absent", how="none", why="not available") == {
        ("misleading",): 1,
        ("fleet_service",): 1,
    }
    agent.stop()
    remarks = remarks_in_files()
    assert "Step labels are in doubt: twin_a and twin_b were folded" in remarks["misleading", "off_cpu"]
    assert "folded" not in remarks["fleet_service", "off_cpu"]
