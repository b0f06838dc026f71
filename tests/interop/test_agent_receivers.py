"""A real OpenTelemetry Collector, and Pyroscope's own Push handler, read what heapstep-agent sends."""

import json
import re
import socket
from pathlib import Path

import pinned
import pytest
from fleet import (
    PRELOAD,
    Agent,
    Sample,
    Service,
    read_folder,
    reserve_port,
    section,
    total,
    write_config,
)
from harness import Process, wait_until

CONTAINER = "0123456789abcdef" * 4


@pytest.fixture(scope="module")
def programs():
    return pinned.receivers()


def profile_into(cgroup, **destination):
    """Returns the samples as the agent wrote them to files, which is what must also have arrived."""
    sections = section("destination d", **destination), section("destination f", type="files", directory="copy")
    write_config(section("rule web", cgroup=cgroup, label="team=search"), *sections, cpu_hz=199, wait_period=1)
    inside = cgroup / f"docker-{CONTAINER}.scope"
    marked, plain = Service(inside, env=PRELOAD | {"HEAPSTEP_HEAP_INTERVAL": 1024}), Service(inside)
    agent = Agent().wait_processes(2)
    marked.do("hoard 100")
    for job in ("burn 200000", "touch 5000", "nap 1100"):
        plain.do(job)
    agent.stop()
    assert "warning: destination" not in agent.stderr and "in the spool" not in agent.stderr
    written = read_folder("copy")
    assert total(written, "alloc_space", "hoard", step="hoard") == 100 * 65536
    assert total(written, "cpu", "burn") and total(written, "off_cpu", "nap") and total(written, "fault_space", "touch")
    return written


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def essence(samples):
    return sorted((sample.type, sample.stack, sample.step, sample.value) for sample in samples if sample.value)


def read_collected(request):
    tables = request["dictionary"]
    text = tables["stringTable"]
    functions = [text[function.get("nameStrindex", 0)] for function in tables["functionTable"]]
    frames = [[functions[line["functionIndex"]] for line in row.get("lines", [])] for row in tables["locationTable"]]
    attributes = [(text[row.get("keyStrindex", 0)], row.get("value")) for row in tables["attributeTable"]]
    for row in tables["mappingTable"][1:]:
        assert text[row["filenameStrindex"]]
        assert all(attributes[index][0].endswith("build_id.gnu") for index in row.get("attributeIndices", []))
    for source in request["resourceProfiles"]:
        pairs = source["resource"]["attributes"]  # which the Collector has moved into the string table
        labels = {text[pair["keyStrindex"]]: text[pair["value"]["stringValueStrindex"]] for pair in pairs}
        assert source["scopeProfiles"][0]["scope"]["name"] == "heapstep-agent"
        for profile in source["scopeProfiles"][0]["profiles"]:
            assert re.fullmatch("[0-9a-f]{32}", profile["profileId"])
            kind = text[profile["sampleType"]["typeStrindex"]]
            times = int(profile["timeUnixNano"]), int(profile["durationNano"])
            for sample in profile["samples"]:
                places = tables["stackTable"][sample["stackIndex"]]["locationIndices"]
                step = dict(attributes[index] for index in sample["attributeIndices"])["step"]["stringValue"]
                stack = [name for place in places for name in frames[place]]
                yield Sample(labels, kind, stack, step, int(sample["values"][0]), *times)


def test_the_collector_stores_every_sample(cgroup, programs):
    port = reserve_port()
    address = f"127.0.0.1:{port}"
    configuration = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
        "exporters": {"file": {"path": "collected.json"}},
        "service": {"pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}}},
    }
    Path("collector.yaml").write_text(json.dumps(configuration))
    collector = Process(programs / "collector", "--config=collector.yaml", "--feature-gates=service.profilesSupport")
    wait_until(lambda: collector.returncode is not None or is_listening(port), "the Collector")
    assert collector.returncode is None, collector
    written = profile_into(cgroup, type="otlp", url=f"http://{address}")
    collector.popen.terminate()
    collector.wait()

    lines = Path("collected.json").read_text().splitlines()
    arrived = [sample for line in lines for sample in read_collected(json.loads(line))]
    assert essence(arrived) == essence(written)
    assert {sample[-2:] for sample in arrived} == {sample[-2:] for sample in written}
    assert arrived[0].labels == {
        "host.name": "tester",
        "service.name": "web",
        "process.executable.name": "fleet_service",
        "systemd.unit.name": f"docker-{CONTAINER}.scope",
        "container.id": CONTAINER,
        "team": "search",
    }


def test_pyroscopes_handler_takes_every_sample(cgroup, programs):
    pusher = Process(programs / "pusher").wait_for("\n")
    written = profile_into(cgroup, type="pyroscope", url=pusher.stdout.strip())
    arrived = [Sample(**json.loads(line)) for line in pusher.stdout.splitlines()[1:]]
    assert essence(arrived) == essence(written)
    names = {"cpu": "process_cpu", "off_cpu": "off_cpu"}
    for sample in arrived:
        assert sample.labels == written[0].labels | {"__name__": names.get(sample.type, "memory"), "__delta__": "false"}
