"""For tests of heapstep-agent: services in a cgroup, the agent, and a stand-in receiver."""

import contextlib
import functools
import gzip
import http.server
import itertools
import re
import signal
import socket
import struct
import tempfile
import threading
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

from cases import SERVICE
from cgroups import move
from google.protobuf import descriptor_pb2, message_factory
from harness import BUILD, ROOT, TIMEOUT, Process, run, wait_until

AGENT = BUILD / "heapstep-agent"
PRELOAD = {"LD_PRELOAD": BUILD / "libheapstep-preload.so"}
NO_PROXY = {"no_proxy": "*"}

# Targets


class Service(Process):
    def __init__(self, cgroup, program=SERVICE, **keywords):
        super().__init__(program, **keywords)
        self.wait_for("ready\n")
        move(self.pid, cgroup)

    def do(self, job):
        """Returns the CPU and wall nanoseconds of the job, by the service's own clocks."""
        count = self.stdout.count("\n")
        self.send(job + "\n")
        return tuple(map(int, self.wait_for("\n", count=count + 1).stdout.split()[-2:]))


# The agent


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=TIMEOUT) as reply:
        return reply.read().decode()


_port_holders = []


def reserve_port():
    """A port that refuses connections until a server asks for it by number. No one who asks for port 0 gets it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _port_holders.append(holder)
    return holder.getsockname()[1]


def section(title, **keys):
    return f"[{title}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def rule(title, cgroup, **keys):
    """With no budget unless one is given, as whether probes keep within one depends on the machine's load."""
    return section(f"rule {title}", cgroup=cgroup, **dict(max_overhead=1e6) | keys)


def destination(name, kind, url, **keys):
    return section(f"destination {name}", type=kind, url=url, **dict(timeout="10m") | keys)


def write_config(*sections, **settings):
    """An interval ends only at Agent.cut() or Agent.stop(), unless `interval` is given."""
    quick = dict(interval="10m", scan_interval="50ms", listen="127.0.0.1:0", state_dir="state", host="tester")
    Path("agent.ini").write_text("\n".join([section("agent", **quick | settings), *sections]))


class Agent(Process):
    """Runs ./agent.ini. Every rule in it must name a cgroup, so that no stranger is traced."""

    def __init__(self, wrapper=(), program=AGENT, env=None):
        rules = re.findall(r"^\[rule[^[]*", Path("agent.ini").read_text(), re.MULTILINE)
        assert all(re.search(r"^cgroup = .*heapstep-test-", rule, re.MULTILINE) for rule in rules)
        super().__init__(*wrapper, program, "--config", "agent.ini", env=NO_PROXY | (env or {}))
        self.wait_for("Started", "stderr")
        self.url = re.search(r"Metrics at (\S+)/metrics", self.stderr)[1]
        wait_until(self._is_healthy, "/healthz")

    def _is_healthy(self):
        with contextlib.suppress(urllib.error.HTTPError):
            return get(self.url + "/healthz") == "ok\n"

    def metrics(self):
        assert self.returncode is None, self
        lines = get(self.url + "/metrics").splitlines()
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    def series(self, name, **labels):
        """The values of the series that have these labels, by their other labels."""
        found = {}
        for key, value in self.metrics().items():
            own = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', key))
            if key.partition("{")[0] == name and labels.items() <= own.items():
                found[tuple(text for label, text in own.items() if label not in labels)] = value
        return found

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        found = [(key, value) for key, value in self.metrics().items() if key.partition("{")[0] == name]
        return sum(value for key, value in found if all(pair in key for pair in wanted))

    def wait_metric(self, name, condition, **labels):
        wait_until(lambda: condition(self.metric(name, **labels)) or time.sleep(0.02), f"{name} {labels}")

    def wait_processes(self, count, **labels):
        self.wait_metric("heapstep_processes", lambda value: value == count, **labels)
        return self

    def cut(self):
        """Ends the interval by a reload, which also starts the destinations' counts afresh."""
        reloads = self.metric("heapstep_agent_reloads_total")
        self.signal(signal.SIGHUP)
        self.wait_metric("heapstep_agent_reloads_total", lambda value: value > reloads)
        return self

    def wait_delivered(self, **labels):
        self.wait_metric("heapstep_agent_spool_requests", lambda value: value == 0, **labels)
        return self

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()


# Reading profiles back


class Sample(NamedTuple):
    labels: dict
    type: str
    stack: list
    step: str
    value: int
    start_ns: int = 0
    duration_ns: int = 0


def total(samples, sample_type, frame=None, step=None):
    chosen = [sample for sample in samples if sample.type == sample_type and step in (None, sample.step)]
    return sum(sample.value for sample in chosen if frame is None or frame in sample.stack)


@functools.cache
def _messages():
    with tempfile.NamedTemporaryFile() as file:
        run("protoc", f"-I{ROOT}/proto", f"-o{file.name}", "otlp.proto", "pprof.proto", "pyroscope.proto")
        return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(file.read()).file)


def message(name):
    return _messages()[name]


def read_pprof(data, series_labels=None):
    profile = message("pprof.Profile").FromString(gzip.decompress(data))
    text = profile.strings
    functions = {function.id: text[function.name] for function in profile.functions}
    frames = {place.id: [functions[line.function_id] for line in place.lines] for place in profile.locations}
    for sample in profile.samples:
        labels = {text[label.key]: text[label.text] for label in sample.labels} | (series_labels or {})
        step = labels.pop("step", "")
        stack = [name for place in sample.location_ids for name in frames[place]]
        for kind, value in zip(profile.sample_types, sample.values, strict=True):
            yield Sample(labels, text[kind.type], stack, step, value, profile.start_epoch_ns, profile.duration_ns)


def read_folder(folder="state/profiles"):
    return [sample for file in sorted(Path(folder).glob("*.pb.gz")) for sample in read_pprof(file.read_bytes())]


def pprof_remarks(data):
    """The comments of a profile, by each of its sample types."""
    profile = message("pprof.Profile").FromString(gzip.decompress(data))
    comments = " ".join(profile.strings[index] for index in profile.comments)
    return {profile.strings[kind.type]: comments for kind in profile.sample_types}


def pyroscope_profiles(body):
    """The samples of each profile in the request."""
    for series in message("pyroscope.Push").FromString(body).series:
        for profile in series.profiles:
            yield list(read_pprof(profile.gzipped_pprof, {label.name: label.value for label in series.labels}))


def assert_no_orphans(request):
    """Each row of the dictionary but the first of its table is used, as `profcheck -check-orphans` demands."""
    tables = request.dictionary
    profiles = [profile for source in request.sources for profile in source.groups[0].profiles]
    samples = [sample for profile in profiles for sample in profile.samples]
    types = [kind for profile in profiles for kind in (profile.sample_type, profile.period_type)]
    used = {
        "stacks": [sample.stack for sample in samples],
        "locations": [index for stack in tables.stacks for index in stack.locations],
        "mappings": [place.mapping for place in tables.locations],
        "functions": [line.function for place in tables.locations for line in place.lines],
        "attributes": [index for row in (*profiles, *samples, *tables.mappings) for index in row.attributes],
        "links": [],
        "strings": [index for kind in types for index in (kind.type, kind.unit)]
        + [index for function in tables.functions for index in (function.name, function.file)]
        + [mapping.path for mapping in tables.mappings]
        + [attribute.name for attribute in tables.attributes],
    }
    for name, indexes in used.items():
        assert {0, *indexes} == set(range(len(getattr(tables, name)))), name


def otlp_profiles(body):
    """The samples of each profile in the request. Like Pyroscope, it turns a count of CPU samples into time."""
    request = message("otlp.Request").FromString(gzip.decompress(body))
    assert_no_orphans(request)
    tables = request.dictionary
    text = tables.strings
    frames = [[text[tables.functions[line.function].name] for line in place.lines] for place in tables.locations]
    for source in request.sources:
        labels = {label.name: label.value.text for label in source.resource.labels}
        assert source.groups[0].profiles
        for profile in source.groups[0].profiles:
            kind, times = text[profile.sample_type.type], (profile.start_epoch_ns, profile.duration_ns)
            kind, scale = (text[profile.period_type.type], profile.period) if kind == "samples" else (kind, 1)
            samples = []
            for sample in profile.samples:
                stack = [name for place in tables.stacks[sample.stack].locations for name in frames[place]]
                step = "".join(tables.attributes[index].value.text for index in sample.attributes)
                samples.append(Sample(labels, kind, stack, step, sample.values[0] * scale, *times))
            yield samples


PROFILE_READERS = {"/v1development/profiles": otlp_profiles, "/push.v1.PusherService/Push": pyroscope_profiles}


def read_request(path, body):
    return [sample for profile in PROFILE_READERS[path](body) for sample in profile]


def essence(samples):
    """What every kind of destination must agree on. OTLP leaves out zeros."""
    return sorted((sample.type, sample.stack, sample.step, sample.value) for sample in samples if sample.value)


# The stand-in


class Request(NamedTuple):
    time: float
    path: str
    headers: dict
    body: bytes
    reply: object


class Reply(NamedTuple):
    status: int = 200
    headers: tuple = ()
    body: bytes = b""


HANG, RESET = "hang", "reset"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, size = self.server, int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) < size:
            return
        reply = server.script.pop(0) if server.script else server.default
        if callable(reply):
            reply = reply(self.path, body)
        server.requests.append(Request(time.monotonic(), self.path, dict(self.headers), body, reply))
        if reply in (HANG, RESET):
            if reply == HANG:
                self.rfile.read(1)  # until the client gives up
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in (*reply.headers, ("Content-Length", len(reply.body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


class Receiver(http.server.ThreadingHTTPServer):
    """Gives the replies of `script` in turn, and then `default`. Use it in a `with`.

    A reply may be a function of the request's path and body.
    """

    request_queue_size = 128

    def __init__(self, *script, default=None, port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script, self.default, self.requests = list(script), default or Reply(), []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait_requests(self, count):
        wait_until(lambda: len(self.requests) >= count, f"{count} requests")
        return self.requests[:count]

    def samples(self):
        """Of the requests that it accepted. One that came twice counts once, as at a real receiver."""
        accepted = {request.body: request.path for request in self.requests if request.reply == Reply()}
        return [sample for body, path in accepted.items() for sample in read_request(path, body)]


def breaks_between_intervals(samples):
    """The (end, next start) of intervals that follow each other in the list, but do not meet."""
    spans = list(dict.fromkeys((sample.start_ns, sample.start_ns + sample.duration_ns) for sample in samples))
    return [(end, start) for (_, end), (start, _) in itertools.pairwise(spans) if end != start]
