"""heapstep-agent: what it selects, what its profiles hold, its metrics, and its configuration."""

import json
import mmap
import re
import shutil
import signal
import socket
import urllib.error
import urllib.parse
from pathlib import Path

import pytest
import yaml
from cases import SERVICE
from cgroups import move
from fleet import (
    AGENT,
    PRELOAD,
    Agent,
    Service,
    get,
    read_folder,
    reserve_port,
    section,
    total,
    write_config,
)
from harness import KERNEL_VERSION, ROOT, Process, run, wait_until
from pytest import approx

PACKAGING = ROOT / "packaging/agent"
EVERY_EVENT = dict(cpu_hz=499, wait_period=1, fault_period=1)
BLOCK = 65536


def check_profiles(cgroup, wrapper=(), **service_keywords):
    """Each kind of profile against what the services did, by their own clocks and counts."""
    write_config(
        section("rule probed", cgroup=cgroup / "probed", heap="sampled", heap_interval=1, max_overhead=1e6),
        section("rule rest", cgroup=cgroup, service="{unit}", step="descend"),
        **EVERY_EVENT,
    )
    plain = Service(cgroup / "plain.service", **service_keywords)
    marked = Service(cgroup / "marked.service", env=PRELOAD | {"HEAPSTEP_HEAP_INTERVAL": 1024})
    probed = Service(cgroup / "probed", **service_keywords)
    agent = Agent(wrapper).wait_processes(3)
    cpu, _ = plain.do("burn 300000")
    _, wall = plain.do("nap 1200")
    for service in (plain, marked, probed):
        service.do("touch 500")
        service.do("hoard 100")
    agent.wait_metric("heapstep_heap_allocated_bytes_total", lambda value: value >= 200 * BLOCK)
    agent.wait_metric("heapstep_heap_live_bytes", lambda value: value == 100 * BLOCK)
    agent.stop()

    def of(service):
        return [sample for sample in read_folder() if sample.labels["service_name"] == service]

    assert total(of("plain.service"), "cpu", "burn", step="burn") == approx(cpu, rel=0.4)
    assert 1.15e9 < total(of("plain.service"), "off_cpu", "nap", step="nap") <= wall
    assert all(sample.value <= sample.duration_ns for sample in of("plain.service") if sample.type == "off_cpu")
    assert total(of("plain.service"), "fault_space", "touch", step="touch") == approx(500 * mmap.PAGESIZE, rel=0.02)
    assert total(of("plain.service"), "alloc_space") == 0
    for samples in (of("marked.service"), of("probed")):
        assert total(samples, "alloc_space", "hoard", step="hoard") == 100 * BLOCK
        assert total(samples, "alloc_objects", "hoard", step="hoard") == 100
        last = max(sample.start_ns for sample in samples)
        at_end = [sample for sample in samples if sample.start_ns == last]
        assert (total(at_end, "inuse_objects"), total(at_end, "inuse_space")) == (50, 50 * BLOCK)
        assert total(samples, "fault_space") == 0


def unit_capabilities():
    """Those that this kernel needs, as the unit tells."""
    unit = (PACKAGING / "heapstep-agent.service").read_text()
    always, on_older_kernels = re.findall(r"^AmbientCapabilities=(.*)", unit, re.MULTILINE)
    is_newer = KERNEL_VERSION >= (6, 10) and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2
    return set(always.split() + ([] if is_newer else [on_older_kernels]))


def as_service_user(capabilities):
    Path("state").mkdir()
    shutil.chown("state", 61234)
    bounds = "-all" + "".join(f",+{name.removeprefix('CAP_').lower()}" for name in capabilities)
    sets = [f"--{name}={bounds}" for name in ("bounding-set", "inh-caps", "ambient-caps")]
    return ["setpriv", "--reuid=61234", "--regid=61234", "--clear-groups", "--no-new-privs", *sets]


def test_profiles_hold_what_services_did_with_only_the_units_capabilities(cgroup, public_path):
    program = shutil.copy(SERVICE, public_path)
    check_profiles(cgroup, as_service_user(unit_capabilities()), program=program, user=65534, group=65534)


@pytest.mark.parametrize("missing", ["CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH"])
def test_a_missing_capability_is_named(cgroup, public_path, monkeypatch, missing):
    monkeypatch.chdir(public_path)
    write_config(section("rule all", cgroup=cgroup))
    Path("agent.ini").chmod(0o644)
    Service(cgroup)
    # CAP_DAC_OVERRIDE would stand in for the second.
    capabilities = unit_capabilities() - {missing, "CAP_DAC_OVERRIDE"}
    agent = Agent(as_service_user(capabilities), shutil.copy(AGENT, public_path))
    agent.wait_for(f"run as root, or with {missing}", "stderr")


def test_rules_select_and_label_as_processes_come_and_go(cgroup):
    container, pod = "0123456789abcdef" * 4, "0a1b2c3d-1111-2222-3333-444455556666"
    in_pod = cgroup / f"kubepods-pod{pod.replace('-', '_')}.slice/cri-containerd-{container}.scope"
    for name in ("by_exe", "by_name"):
        shutil.copy(SERVICE, name)
    write_config(
        section("rule a", cgroup=cgroup, unit="web", label="team=search"),
        section("rule b", cgroup=cgroup, exe="/*/by_exe"),
        section("rule c", cgroup=cgroup, name="by_n*", service="named"),
        section("rule d", cgroup=f"/{cgroup.name}/kubepods*"),
        label="zone=east",
        wait_period=1,
    )
    Service(cgroup / "other.service")
    agent = Agent()
    services = [Service(cgroup / "web.service"), Service(cgroup, "./by_exe"), Service(cgroup, "./by_name")]
    services.append(Service(in_pod))
    agent.wait_processes(4)
    for service in services:
        service.do("nap 10")
    services[0].wait()
    agent.wait_processes(0, service_name="a")
    services[1].send("exec 0\n")
    agent.wait_processes(0, service_name="b")
    move(services[2].pid, cgroup / "web.service")
    move(services[3].pid, cgroup / "other.service")
    agent.wait_processes(1, service_name="a").wait_processes(1)
    agent.stop()

    naps = {sample.labels["service_name"]: sample.labels for sample in read_folder() if sample.step == "nap"}
    common = {"host": "tester", "zone": "east", "process": "fleet_service"}
    pod_labels = {"pod_uid": pod, "container_id": container, "unit": in_pod.name}
    assert naps == {
        "a": common | {"service_name": "a", "unit": "web.service", "team": "search"},
        "b": common | {"service_name": "b", "process": "by_exe"},
        "named": common | {"service_name": "named", "process": "by_name"},
        "d": common | {"service_name": "d"} | pod_labels,
    }


def test_limits_on_processes_and_stacks(cgroup):
    write_config(section("rule all", cgroup=cgroup), max_processes=1, max_stacks=200, **EVERY_EVENT)
    first = Service(cgroup)
    agent = Agent().wait_processes(1)
    second = Service(cgroup)
    agent.wait_metric("heapstep_agent_skipped_processes", lambda value: value == 1)
    assert "max_processes" in agent.stderr
    first.wait()
    agent.wait_metric("heapstep_agent_attached_total", lambda value: value == 2)
    assert agent.metric("heapstep_agent_skipped_processes") == 0

    second.do("descend 300")
    agent.wait_metric("heapstep_agent_capture_restarts_total", lambda value: value >= 1)
    agent.wait_processes(1)
    assert agent.metric("heapstep_agent_stacks") < 200
    second.do("touch 100")
    agent.stop()
    assert total(read_folder(), "fault_space", "descend") >= 150 * mmap.PAGESIZE
    assert total(read_folder(), "fault_space", step="touch") >= 100 * mmap.PAGESIZE


def test_reload_keeps_the_old_configuration_if_the_new_is_bad(cgroup):
    write_config(section("rule old", cgroup=cgroup))
    service = Service(cgroup)
    agent = Agent().wait_processes(1, service_name="old")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        faults = {
            "agent.ini:7: unknown key 'intervall'": dict(intervall=1),
            "Address already in use": dict(listen=taken.getsockname()[1]),
            "state_dir changes only": dict(state_dir="elsewhere"),
        }
        for complaint, settings in faults.items():
            write_config(section("rule new", cgroup=cgroup), **settings)
            agent.signal(signal.SIGHUP)
            agent.wait_for(complaint, "stderr")
    agent.wait_metric("heapstep_agent_failed_reloads_total", lambda value: value == 3)
    service.do("burn 1")
    agent.wait_metric("heapstep_step_duration_seconds_count", lambda value: value == 1, service_name="old")

    write_config(section("rule new", cgroup=cgroup), section("destination d", type="files", directory="moved"))
    agent.signal(signal.SIGHUP)
    agent.wait_processes(1, service_name="new").wait_processes(0, service_name="old")
    service.do("touch 2000")
    assert "another agent uses" in run(AGENT, "--config", "agent.ini", status=1).stderr
    agent.stop()
    assert {sample.labels["service_name"] for sample in read_folder("moved") if sample.step == "touch"} == {"new"}


def test_prometheus_reads_the_metrics_past_stalled_clients(cgroup):
    write_config(section("rule web", cgroup=cgroup), **EVERY_EVENT)
    service = Service(cgroup)
    agent = Agent().wait_processes(1)
    address = urllib.parse.urlsplit(agent.url)
    stalled = [socket.create_connection((address.hostname, address.port)) for _ in range(100)]
    for index, client in enumerate(stalled):
        client.sendall([b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"][index % 3])

    scrape = {"job_name": "agent", "scrape_interval": "200ms", "static_configs": [{"targets": [address.netloc]}]}
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    server = f"127.0.0.1:{reserve_port()}"
    prometheus = Process(
        "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={server}"
    )
    wall = sum(service.do("nap 30")[1] for _ in range(5))
    service.do("kinds 80")
    agent.wait_metric("heapstep_step_duration_seconds_count", lambda value: value == 5 + 80 + 1)
    run("promtool", "check", "metrics", input=get(agent.url + "/metrics"))
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(agent.url + "/other")
    prometheus.wait_for("Server is ready", "stderr")

    def query(expression):
        answer = json.loads(get(f"http://{server}/api/v1/query?query={urllib.parse.quote(expression)}"))
        return [float(row["value"][1]) for row in answer["data"]["result"]]

    wait_until(lambda: query("sum(heapstep_step_duration_seconds_count)") == [86], "a scrape")
    assert query("count(heapstep_step_duration_seconds_count)") == [50 + 1]
    assert query('heapstep_step_duration_seconds_bucket{step="nap",le="0.025"}') == [0]
    assert 0.15 <= query('heapstep_step_duration_seconds_sum{step="nap"}')[0] <= wall / 1e9
    assert query("heapstep_run_queue_delay_seconds_count")[0] >= 5
    assert query("heapstep_heap_live_bytes") == []
    size = int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{service.pid}/status").read_text())[1]) * 1024
    wait_until(lambda: query('heapstep_memory_bytes{field="size"}') == [size], "the memory fields")
    assert query("count(heapstep_memory_bytes)") == [12]


def test_check_names_the_line_and_the_cause():
    Path("bad.ini").write_text("[rule web]\nunit = nginx\n\nheap = fast\n")
    assert run(AGENT, "--config", "bad.ini", "--check", status=1).stderr.startswith("bad.ini:4: heap: 'fast' is not")
    destination = section("destination d", type="otlp", url="https://127.0.0.1", token_file="absent")
    Path("bad.ini").write_text("[rule web]\nunit = nginx\n" + destination)
    assert run(AGENT, "--config", "bad.ini", "--check", status=1).stderr.startswith("bad.ini:6: cannot read absent")
    assert "cannot read none.ini" in run(AGENT, "--config", "none.ini", status=1).stderr
    run(AGENT, "--check", status=2)


def test_the_shipped_files_are_valid():
    config_map, daemon_set = yaml.safe_load_all((PACKAGING / "daemonset.yaml").read_text())
    Path("pod.ini").write_text(config_map["data"]["agent.ini"])
    assert daemon_set["spec"]["template"]["spec"]["hostPID"]
    for sample in ("pod.ini", PACKAGING / "agent.ini"):
        printed = run(AGENT, "--config", sample, "--print").stdout
        Path("printed.ini").write_text(printed)
        assert run(AGENT, "--config", "printed.ini", "--print").stdout == printed

    unit = (PACKAGING / "heapstep-agent.service").read_text()
    Path("heapstep-agent.service").write_text(unit.replace("/usr/bin/heapstep-agent", str(AGENT)))
    verdict = run("systemd-analyze", "verify", "--man=no", "./heapstep-agent.service")
    assert "heapstep-agent" not in verdict.stderr
