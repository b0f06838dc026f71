"""heapstep-agent: what it selects, what its profiles hold, its metrics, and its configuration."""

import json
import mmap
import re
import shutil
import signal
import socket
import time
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
    rule,
    section,
    total,
    write_config,
)
from harness import KERNEL_VERSION, ROOT, Process, run, wait_until

PACKAGING = ROOT / "packaging/agent"
STEPS = "heapstep_step_duration_seconds_count"
BLOCK = 65536


def check_profiles(cgroup, wrapper, program, **service_keywords):
    """Each kind of profile against what the services did, by their own clocks and counts."""
    write_config(
        rule("probed", cgroup / "probed", heap="sampled", heap_interval=1),
        rule("rest", cgroup, service="{unit}", step="descend"),
        interval="1s",
        cpu_hz=100,
        wait_period=1,
        fault_period=1,
    )
    plain = Service(cgroup / "plain.service", program, **service_keywords)
    marked = Service(cgroup / "marked.service", program, env=PRELOAD | {"HEAPSTEP_HEAP_INTERVAL": 1024})
    probed = Service(cgroup / "probed", program, **service_keywords)
    for service in (plain, marked, probed):
        service.do("touch 1")  # by now stdio has its buffers, and the job's code and stack need no more faults
    agent = Agent(wrapper).wait_processes(3)
    rounds = 0

    def of(service):
        return [sample for sample in read_folder() if sample.labels["service_name"] == service]

    def has_every_stack():
        """Until a file's unwind rules are converted, a burst of events may have truncated stacks."""
        nonlocal rounds
        rounds += 1
        for service in (plain, marked, probed):
            service.do("touch 3")
            service.do("hoard 2")
        probed.do("burn 20000")
        plain.do("nap 10")
        wanted = [("plain.service", "fault_space", "touch"), ("plain.service", "off_cpu", "nap")]
        wanted += [("marked.service", "alloc_space", "hoard"), ("probed", "alloc_space", "hoard")]
        return all(total(of(name), kind, job, step=job) for name, kind, job in [*wanted, ("probed", "cpu", "burn")])

    wait_until(has_every_stack, "a stack of each kind")
    plain.send("attend 0\n")
    already_blocked = wait_until(lambda: total(of("plain.service"), "off_cpu", step="attend"), "the wait")
    seen_blocked = time.monotonic_ns()
    agent.wait_metric("heapstep_heap_allocated_bytes_total", lambda value: value >= 4 * rounds * BLOCK)
    agent.wait_metric("heapstep_heap_live_bytes", lambda value: value == 2 * rounds * BLOCK)
    least_blocked = already_blocked + time.monotonic_ns() - seen_blocked
    _, most_blocked = plain.do("0")
    agent.stop()

    assert all(sample.value % 10_000_000 == 0 for sample in of("probed") if sample.type == "cpu")
    assert least_blocked <= total(of("plain.service"), "off_cpu", step="attend") <= most_blocked
    assert all(sample.value <= sample.duration_ns for sample in of("plain.service") if sample.type == "off_cpu")
    assert total(of("plain.service"), "fault_space", step="touch") == 3 * rounds * mmap.PAGESIZE
    assert total(of("plain.service"), "alloc_space") == 0
    for samples in (of("marked.service"), of("probed")):
        assert total(samples, "alloc_space", step="hoard") == 2 * rounds * BLOCK
        assert total(samples, "alloc_objects", step="hoard") == 2 * rounds
        last = max(sample.start_ns for sample in samples)
        at_end = [sample for sample in samples if sample.start_ns == last]
        assert (total(at_end, "inuse_objects"), total(at_end, "inuse_space")) == (rounds, rounds * BLOCK)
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
    check_profiles(cgroup, as_service_user(unit_capabilities()), program, user=65534, group=65534)


@pytest.fixture
def agent_without(public_path, monkeypatch):
    """Starts an agent that lacks a capability, and CAP_DAC_OVERRIDE, which would stand in for one of them."""
    monkeypatch.chdir(public_path)

    def start(missing, *rules):
        write_config(*rules)
        Path("agent.ini").chmod(0o644)
        capabilities = unit_capabilities() - {missing, "CAP_DAC_OVERRIDE"}
        return Agent(as_service_user(capabilities), shutil.copy(AGENT, public_path))

    return start


def test_an_unreadable_cgroup_is_named_with_the_capability(cgroup, agent_without):
    Service(cgroup)
    agent = agent_without("CAP_DAC_READ_SEARCH", rule("all", cgroup))
    agent.wait_for(f"{cgroup}: it cannot be read; run as root, or with CAP_DAC_READ_SEARCH", "stderr")


@pytest.mark.parametrize("criterion", ["name", "exe"])
def test_of_processes_that_cannot_be_inspected_only_a_selected_one_gets_a_warning(cgroup, agent_without, criterion):
    cgroup.chmod(0o755)
    Service(cgroup)
    agent = agent_without("CAP_SYS_PTRACE", rule("one", cgroup, **{criterion: "wanted"}))
    wanted = Service(cgroup, shutil.copy(SERVICE, "./wanted"))
    agent.wait_metric("heapstep_agent_attach_failures_total", lambda value: value > 0)
    warnings = re.findall("not profiling (.*)", agent.stderr)
    assert warnings == [f"process {wanted.pid}: it cannot be inspected; run as root, or with CAP_SYS_PTRACE"]
    assert agent.metric("heapstep_agent_attach_failures_total") == 1


def test_rules_select_and_label_as_processes_come_and_go(cgroup):
    container, pod = "0123456789abcdef" * 4, "0a1b2c3d-1111-2222-3333-444455556666"
    in_pod = cgroup / f"kubepods-pod{pod.replace('-', '_')}.slice/cri-containerd-{container}.scope"
    for name in ("by_exe", "by_name"):
        shutil.copy(SERVICE, name)
    write_config(
        rule("a", cgroup, unit="web", label="team=search"),
        rule("b", cgroup, exe="/*/by_exe"),
        rule("c", cgroup, name="by_n*", service="named"),
        rule("d", f"/{cgroup.name}/kubepods*"),
        label="zone=east",
        fault_period=1,
    )
    Service(cgroup / "other.service")
    agent = Agent()
    services = [Service(cgroup / "web.service"), Service(cgroup, "./by_exe"), Service(cgroup, "./by_name")]
    services.append(Service(in_pod))
    agent.wait_processes(4)
    for service in services:
        service.do("touch 1")
    agent.wait_metric(STEPS, lambda value: value == 4)
    services[0].wait()
    agent.wait_processes(0, service_name="a")
    services[1].send("exec 0\n")
    agent.wait_processes(0, service_name="b")
    move(services[2].pid, cgroup / "web.service")
    move(services[3].pid, cgroup / "other.service")
    agent.wait_processes(1, service_name="a").wait_processes(1)
    agent.stop()

    seen = {sample.labels["service_name"]: sample.labels for sample in read_folder() if sample.step == "touch"}
    common = {"host": "tester", "zone": "east", "process": "fleet_service"}
    pod_labels = {"pod_uid": pod, "container_id": container, "unit": in_pod.name}
    assert seen == {
        "a": common | {"service_name": "a", "unit": "web.service", "team": "search"},
        "b": common | {"service_name": "b", "process": "by_exe"},
        "named": common | {"service_name": "named", "process": "by_name"},
        "d": common | {"service_name": "d"} | pod_labels,
    }


def daemon_set():
    config_map, workload = yaml.safe_load_all((PACKAGING / "daemonset.yaml").read_text())
    return config_map["data"]["agent.ini"], workload


def test_the_daemon_sets_rule_spends_nothing_on_pause_and_conmon(cgroup):
    shipped = re.search(r"\[rule[^[]*", daemon_set()[0])[0]
    write_config(shipped.replace("cgroup = /", f"cgroup = {cgroup}/") + "max_overhead = 1000000\n", fault_period=1)
    pod, first, second = "kubepods-besteffort-pod0a1b2c3d_1111_2222_3333_444455556666.slice", "1" * 64, "2" * 64
    for name in ("pause", "conmon"):
        Service(cgroup / f"kubepods.slice/{pod}/crio-{'0' * 64}.scope", shutil.copy(SERVICE, f"./{name}"))
    services = [
        Service(cgroup / f"kubepods.slice/{pod}/crio-{first}.scope"),
        Service(cgroup / f"system.slice/containerd.service/{pod}:cri-containerd:{second}"),
    ]
    agent = Agent().wait_processes(2, service_name="fleet_service")
    for service in services:
        service.do("touch 1")
    agent.wait_metric(STEPS, lambda value: value == 2)
    assert agent.metric("heapstep_agent_attached_total") == 2
    agent.stop()
    assert {sample.labels["container_id"] for sample in read_folder()} == {first, second}


def test_limits_on_processes_and_stacks(cgroup):
    only_faults = dict(cpu_hz=0, wait_period=0, fault_period=1)
    write_config(rule("all", cgroup), interval="1s", max_processes=1, max_stacks=50, **only_faults)
    first = Service(cgroup)
    agent = Agent().wait_processes(1)
    second = Service(cgroup)
    agent.wait_metric("heapstep_agent_skipped_processes", lambda value: value == 1)
    assert "max_processes" in agent.stderr
    first.wait()
    agent.wait_metric("heapstep_agent_attached_total", lambda value: value == 2)
    assert agent.metric("heapstep_agent_skipped_processes") == 0

    def is_full():
        second.do("descend 60")
        return agent.metric("heapstep_agent_stacks") > 50 or agent.metric("heapstep_agent_capture_restarts_total")

    wait_until(is_full, "too many stacks")
    agent.wait_metric("heapstep_agent_capture_restarts_total", lambda value: value >= 1)
    agent.wait_metric("heapstep_agent_stacks", lambda value: value < 50)
    wait_until(lambda: second.do("touch 1") and total(read_folder(), "fault_space", step="touch"), "a later profile")
    assert len({tuple(sample.stack) for sample in read_folder() if sample.step == "descend"}) >= 30


def test_reload_keeps_the_old_configuration_if_the_new_is_bad(cgroup):
    write_config(rule("old", cgroup))
    service = Service(cgroup)
    agent = Agent().wait_processes(1, service_name="old")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        faults = {
            "agent.ini:7: unknown key 'intervall'": dict(intervall=1),
            "Address already in use": dict(listen=taken.getsockname()[1]),
            "state_dir changes only": dict(state_dir="elsewhere"),
        }
        for complaint, settings in faults.items():
            write_config(rule("new", cgroup), **settings)
            agent.signal(signal.SIGHUP)
            agent.wait_for(complaint, "stderr")
    agent.wait_metric("heapstep_agent_failed_reloads_total", lambda value: value == 3)
    service.do("burn 1")
    agent.wait_metric(STEPS, lambda value: value == 1, service_name="old")

    write_config(rule("new", cgroup), section("destination d", type="files", directory="moved"), fault_period=1)
    agent.signal(signal.SIGHUP)
    agent.wait_processes(1, service_name="new").wait_processes(0, service_name="old")
    service.do("touch 1")
    assert "another agent uses" in run(AGENT, "--config", "agent.ini", status=1).stderr
    agent.stop()
    assert {sample.labels["service_name"] for sample in read_folder("moved") if sample.step == "touch"} == {"new"}


def test_heap_via_alone_asks_for_the_allocator_and_leaves_usdts_in_use(cgroup):
    write_config(rule("web", cgroup))
    Service(cgroup)
    Service(cgroup, env=PRELOAD)
    agent = Agent().wait_processes(2)
    wait_until(lambda: agent.series("heapstep_heap_processes") == {("web", "usdt"): 1}, "the USDTs")
    write_config(rule("web", cgroup, heap_via="auto"))
    agent.cut()
    both = {("web", "usdt"): 1, ("web", "uprobes"): 1}
    wait_until(lambda: agent.series("heapstep_heap_processes") == both, "the allocator too")


def test_prometheus_reads_the_metrics_past_stalled_clients(cgroup):
    write_config(rule("web", cgroup), interval="1s", wait_period=1)
    service = Service(cgroup)
    agent = Agent().wait_processes(1)
    address = urllib.parse.urlsplit(agent.url)
    stalled = [socket.create_connection((address.hostname, address.port)) for _ in range(100)]
    for index, client in enumerate(stalled):
        client.sendall([b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"][index % 3])

    scrape = {"job_name": "agent", "scrape_interval": "1s", "static_configs": [{"targets": [address.netloc]}]}
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    server = f"127.0.0.1:{reserve_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    prometheus = Process("prometheus", *options, f"--web.listen-address={server}")
    wall = sum(service.do("nap 30")[1] for _ in range(5))
    service.do("kinds 80")
    size = int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{service.pid}/status").read_text())[1]) * 1024
    agent.wait_metric(STEPS, lambda value: value == 5 + 80 + 1)
    run("promtool", "check", "metrics", input=get(agent.url + "/metrics"))
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(agent.url + "/other")
    prometheus.wait_for("Server is ready", "stderr")

    def query(selector):
        """The last values that were scraped, even if a later scrape has timed out."""
        answer = get(f"http://{server}/api/v1/query?query={urllib.parse.quote(f'last_over_time({selector}[1h])')}")
        return [float(row["value"][1]) for row in json.loads(answer)["data"]["result"]]

    wait_until(lambda: sum(query(STEPS)) == 5 + 80 + 1, "a scrape")
    assert len(query(STEPS)) == 50 + 1
    assert query('heapstep_step_duration_seconds_bucket{step="nap",le="0.025"}') == [0]
    assert 0.15 <= query('heapstep_step_duration_seconds_sum{step="nap"}')[0] <= wall / 1e9
    assert query("heapstep_run_queue_delay_seconds_count")[0] >= 5
    assert query("heapstep_heap_live_bytes") == []
    wait_until(lambda: query('heapstep_memory_bytes{field="size"}') == [size], "the memory fields")
    assert len(query("heapstep_memory_bytes")) == 12


def test_check_names_the_line_and_the_cause():
    Path("bad.ini").write_text("[rule web]\nunit = nginx\n\nheap = fast\n")
    assert run(AGENT, "--config", "bad.ini", "--check", status=1).stderr.startswith("bad.ini:4: heap: 'fast' is not")
    destination = section("destination d", type="otlp", url="https://127.0.0.1", token_file="absent")
    Path("bad.ini").write_text("[rule web]\nunit = nginx\n" + destination)
    assert run(AGENT, "--config", "bad.ini", "--check", status=1).stderr.startswith("bad.ini:6: cannot read absent")
    assert "cannot read none.ini" in run(AGENT, "--config", "none.ini", status=1).stderr
    run(AGENT, "--check", status=2)


def test_the_shipped_files_are_valid():
    configuration, workload = daemon_set()
    Path("pod.ini").write_text(configuration)
    assert workload["spec"]["template"]["spec"]["hostPID"]
    for sample in ("pod.ini", PACKAGING / "agent.ini"):
        printed = run(AGENT, "--config", sample, "--print").stdout
        Path("printed.ini").write_text(printed)
        assert run(AGENT, "--config", "printed.ini", "--print").stdout == printed

    unit = (PACKAGING / "heapstep-agent.service").read_text()
    Path("heapstep-agent.service").write_text(unit.replace("/usr/bin/heapstep-agent", str(AGENT)))
    verdict = run("systemd-analyze", "verify", "--man=no", "./heapstep-agent.service")
    assert "heapstep-agent" not in verdict.stderr


def test_it_calls_nothing_that_glibc_2_34_lacks():
    """By name, since a newer glibc's headers also choose newer versions of old functions."""

    def glibc_symbols(*files):
        return re.findall(r"\(?GLIBC_2\.(\d+)[.\d]*\)?\s+(?:__isoc23_)?(\S+)", run("objdump", "-T", *files).stdout)

    libraries = re.findall(r"=> (\S+/lib[cm]\.so\.6)", run("ldd", AGENT).stdout)
    old = {name for minor, name in glibc_symbols(*libraries) if int(minor) <= 34}
    called = {name for _, name in glibc_symbols(AGENT)}
    assert "malloc" in called
    assert called - old == set()
