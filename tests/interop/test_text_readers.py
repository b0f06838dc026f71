"""flamegraph.pl reads the folded stacks, and jq the NDJSON."""

import json
from xml.etree import ElementTree

from harness import report, run
from viewing import export, two_phases

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


def test_flamegraph_finds_the_reports_totals():
    trace = two_phases().trace
    expected = report(trace)
    totals = {
        "folded": expected["heap"]["live_bytes"],
        "folded-alloc": expected["heap"]["allocated_bytes"],
        "folded-cpu": expected["cpu"]["samples"],
        "folded-offcpu": sum(thread["blocked_ns"] for thread in expected["threads"]),
    }
    for name, total in totals.items():
        picture = ElementTree.fromstring(run("perl", FLAMEGRAPH, export(trace, name)).stdout_bytes)
        assert f"all ({total:,} samples, 100%)" in [title.text for title in picture.findall(".//{*}title")]


def test_jq_finds_the_reports_totals():
    trace = two_phases().trace
    heap = report(trace)["heap"]
    program = 'map(select(.event == "alloc") | .size) | [length, add]'
    found = json.loads(run("jq", "--slurp", program, export(trace, "ndjson")).stdout)
    assert found == [heap["allocations"], heap["allocated_bytes"]]
