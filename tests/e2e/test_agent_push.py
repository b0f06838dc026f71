"""heapstep-agent against a stand-in receiver: faults, TLS, credentials and the spool."""

import base64
import contextlib
import email.utils
import os
import signal
import ssl
import time
from pathlib import Path

import pytest
from fleet import (
    HANG,
    RESET,
    Agent,
    Receiver,
    Reply,
    Service,
    breaks_between_intervals,
    message,
    read_folder,
    reserve_port,
    section,
    total,
    write_config,
)
from harness import run, wait_until

DROPPED = "heapstep_agent_dropped_profiles_total"
FAILED = "heapstep_agent_failed_pushes_total"
SPOOLED = "heapstep_agent_spool_requests"


@pytest.fixture
def receiver():
    with contextlib.ExitStack() as stack:
        yield lambda *script, **keywords: stack.enter_context(Receiver(*script, **keywords))


def start(cgroup, **destinations):
    """An agent whose one target yields a profile in every interval, being blocked all the time."""
    sections = [section(f"destination {name}", **keys) for name, keys in destinations.items()]
    write_config(section("rule web", cgroup=cgroup), *sections, wait_period=1)
    service = Service(cgroup)
    agent = Agent().wait_processes(1)
    service.do("nap 5")
    return agent, service


def test_each_protocols_rules_for_retrying(cgroup, receiver):
    elsewhere = receiver()
    partial = message("otlp.Response")(partial_success=dict(rejected_profiles=1, reason=b"over quota"))
    refusal = message("otlp.Status")(reason=b"bad \x1b[2Jlabel")
    retried = {
        "otlp": [Reply(429), Reply(502), Reply(503), Reply(504), RESET, HANG],
        "pyroscope": [Reply(408), Reply(429), Reply(500), Reply(503), RESET],
    }
    final = {
        "otlp": [
            Reply(400, body=refusal.SerializeToString()),
            Reply(500),
            Reply(200, body=partial.SerializeToString()),
            Reply(307, (("Location", elsewhere.url),)),
        ],
        "pyroscope": [Reply(400), Reply(413), Reply(422)],
    }
    cases = {
        f"{kind}-{outcome}-{index}": (kind, receiver(reply))
        for outcome, table in (("retried", retried), ("final", final))
        for kind, replies in table.items()
        for index, reply in enumerate(replies)
    }
    timeouts = {"otlp-retried-5": "2s"}
    agent, _ = start(
        cgroup,
        **{
            name: dict(type=kind, url=server.url, timeout=timeouts.get(name, "60s"))
            for name, (kind, server) in cases.items()
        },
    )
    for name, (_, server) in cases.items():
        first, second = server.wait_requests(2)
        assert (first.body == second.body) == ("retried" in name), name
    for name in cases:
        agent.wait_metric("heapstep_agent_sent_profiles_total", lambda value: value > 0, destination=name)
        if "final" in name:
            agent.wait_metric(DROPPED, lambda value: value > 0, destination=name, cause="refused")
        else:
            assert agent.metric(DROPPED, destination=name) == 0
            assert agent.metric(FAILED, destination=name) >= 1
    assert elsewhere.requests == []
    for complaint in ("partial success: over quota", "HTTP 400: bad \\x1b[2Jlabel", "redirects are not followed"):
        assert complaint in agent.stderr


def test_retry_after_is_honoured(cgroup, receiver):
    seconds, dated = receiver(Reply(429, (("Retry-After", 2),))), receiver(default=Reply(503))
    agent, _ = start(cgroup, seconds=dict(type="otlp", url=seconds.url), dated=dict(type="otlp", url=dated.url))
    date = int(time.time()) + 4
    dated.default = Reply(503, (("Retry-After", email.utils.formatdate(date, usegmt=True)),))
    wait_until(lambda: dated.requests and dated.requests[-1].reply == dated.default, "the date to be given")
    dated.default = Reply()
    wait_until(dated.samples, "the retry")
    assert time.time() >= date - 1
    first, second = seconds.wait_requests(2)
    assert second.time - first.time >= 2
    agent.stop()


def test_a_hung_receiver_stalls_neither_capture_nor_a_stop(cgroup, receiver):
    hung, good = receiver(default=HANG), receiver()
    agent, service = start(
        cgroup, hung=dict(type="otlp", url=hung.url, timeout="10m"), good=dict(type="pyroscope", url=good.url)
    )
    hung.wait_requests(1)
    service.do("touch 3000")
    wait_until(lambda: total(good.samples(), "fault_space", "touch"), "a later profile")
    agent.stop()
    assert len(hung.requests) == 1
    assert len(list(Path("state/spool/hung.otlp").iterdir())) == len(good.requests)


def test_tls_tenants_and_credentials(cgroup, receiver):
    for name in ("ours", "theirs"):
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        run("openssl", "req", "-x509", *subject, *key, "-out", f"{name}.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ours.pem", "ours.key")
    Path("token").write_text("first-s3cret\r\n")
    Path("password").write_text("pass:s3cret\n")
    basic_header = "Basic " + base64.b64encode(b"me:pass:s3cret").decode()
    bearer = receiver(Reply(401, body=b"who is first-s3cret?"), tls=tls)
    basic, untrusted = receiver(Reply(403, body=basic_header.encode()), tls=tls), receiver(tls=tls)
    agent, _ = start(
        cgroup,
        bearer=dict(type="pyroscope", url=bearer.url + "/", ca_file="ours.pem", token_file="token", tenant="blue"),
        basic=dict(type="otlp", url=basic.url, ca_file="ours.pem", username="me", password_file="password"),
        system_ca=dict(type="otlp", url=untrusted.url),
        other_ca=dict(type="otlp", url=untrusted.url, ca_file="theirs.pem"),
        other_name=dict(type="otlp", url=untrusted.url.replace("127.0.0.1", "localhost"), ca_file="ours.pem"),
    )
    headers = bearer.wait_requests(1)[0].headers
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == ("Bearer first-s3cret", "blue")
    assert basic.wait_requests(1)[0].headers["Authorization"] == basic_header
    Path("next").write_text("second-s3cret")
    Path("next").replace("token")
    wait_until(lambda: bearer.requests[-1].headers["Authorization"] == "Bearer second-s3cret", "the new token")
    for name in ("system_ca", "other_ca", "other_name"):
        agent.wait_metric(FAILED, lambda value: value > 0, destination=name)
    shown = str(agent.metrics()) + agent.stop().stderr
    assert untrusted.requests == []
    assert "certificate" in shown and "HTTP 401" in shown and "HTTP 403" in shown
    assert "s3cret" not in shown and basic_header not in shown


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_no_profile_is_lost_over_an_outage_with_a_restart(cgroup, receiver, stop):
    port = reserve_port()
    url = f"http://127.0.0.1:{port}"
    # The files come first, so a kill can leave them an interval ahead, but never behind.
    agent, service = start(cgroup, copy=dict(type="files", directory="copy"), down=dict(type="otlp", url=url))
    agent.wait_metric(SPOOLED, lambda value: value >= 2)
    agent.signal(stop)
    agent.wait(status=None)
    spooled = len(list(Path("state/spool/down.otlp").glob("heapstep-*")))
    agent = Agent().wait_processes(1)
    service.do("nap 5")
    agent.wait_metric(FAILED, lambda value: value > 0)
    back = receiver(port=port)
    wait_until(lambda: len(back.requests) > spooled, "the spool, and more")
    agent.stop()

    def waits(samples):
        return sorted((sample.start_ns, sample.stack, sample.value) for sample in samples if sample.type == "off_cpu")

    starts = [sample.start_ns for sample in back.samples()]
    assert starts == sorted(starts)
    assert len(breaks_between_intervals(back.samples())) == 1
    if stop == signal.SIGTERM:
        assert waits(back.samples()) == waits(read_folder("copy"))


def test_what_the_spool_drops_is_counted(cgroup, receiver):
    small, stale = receiver(default=Reply(503)), receiver(default=Reply(503))
    agent, _ = start(
        cgroup,
        small=dict(type="otlp", url=small.url, max_disk="8k"),
        stale=dict(type="pyroscope", url=stale.url),
        files=dict(type="files", directory="files", max_disk="8k"),
    )
    Path("files/notes.pb.gz").write_text("not the agent's")
    agent.wait_metric(DROPPED, lambda value: value > 0, destination="small", cause="spool_full")
    agent.stop()
    assert len(list(Path("files").iterdir())) == 2 + 1
    kept = sorted(Path("state/spool/small.otlp").iterdir())
    old, damaged, *rest = sorted(Path("state/spool/stale.pyroscope").iterdir())
    assert [int(file.name.split("-")[1]) for file in kept] == [len(rest), len(rest) + 1]

    os.utime(old, (0, time.time() - 3700))
    damaged.write_bytes(bytes(damaged.stat().st_size))
    expected = [file.read_bytes() for file in rest]
    stale.requests.clear()
    stale.default = Reply()
    agent = Agent()
    assert [request.body for request in stale.wait_requests(len(rest))] == expected
    for cause, file in (("expired", old), ("damaged", damaged)):
        profiles = int(file.name.split("-")[2])
        agent.wait_metric(DROPPED, lambda value, wanted=profiles: value == wanted, destination="stale", cause=cause)
