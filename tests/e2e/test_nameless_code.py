"""Code without symbols is summed by function. The unstripped twin of each file says where those start."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from cgroups import move
from fleet import Agent, read_folder, read_pprof, rule, write_config
from harness import Process, Recording, Workload, heapstep, run, wait_until

LIBRARY = Workload("nameless.c", "-shared", "-fPIC", "-DLIBRARY", "-Wl,-soname,libnameless.so", name="libnameless.so")
CALLER = Workload("nameless.c", "-DCALLER", LIBRARY, "-Wl,-rpath,.", name="caller")
PROGRAM = Workload("nameless.c", "-no-pie")
KEPT_BYTES = {"hidden_large": 5000, "hidden_medium": 3000, "hidden_small": 2000}


def strip(workload):
    """Puts a stripped copy in this folder, and returns the label that each function should have."""
    run("strip", "-o", workload.name, workload)
    symbols = re.findall(r"^0*(\w+) [tT] (\w+)$", run("nm", workload).stdout, re.MULTILINE)
    return {name: f"{workload.name}+0x{address}" for address, name in symbols}


def record_passes(program, passes):
    recording = Recording("--", program)
    recording.send(f"{passes}\n")
    return recording.wait()


def sum_by_leaf(pairs, labels):
    """The sums of the stacks whose innermost frame is in the same file as `labels`."""
    file = labels["hidden_large"].partition("+")[0]
    sums = Counter()
    for stack, amount in pairs:
        if stack and stack[0].startswith(f"{file}+"):
            sums[stack[0]] += amount
    return sums


@pytest.mark.parametrize(
    ("stripped", "program"), [(LIBRARY, CALLER), (PROGRAM, "./nameless")], ids=["library", "program"]
)
def test_every_output_sums_by_function(stripped, program):
    labels = strip(stripped)
    recording = record_passes(program, 300)
    report, trace = recording.report, recording.trace
    workers = [labels[name] for name in KEPT_BYTES]
    assert {name: report.totals(labels[name]).live_bytes for name in KEPT_BYTES} == KEPT_BYTES
    samples = sum_by_leaf(((site["stack"], site["samples"]) for site in report["cpu"]["sites"]), labels)
    assert all(samples[label] for label in workers)
    # The linker's own code, such as _init and the PLT, has no entry of its own in .eh_frame.
    first, last = (int(labels[name].partition("+")[2], 16) for name in ("hidden_large", "exported_entry"))
    assert {label for label in samples if first <= int(label.partition("+")[2], 16) <= last} <= {*labels.values()}

    view = heapstep("report", trace, "--view", "cpu", "--top", "100").stdout
    callers = "<< exported_entry < main" if stripped is LIBRARY else f"< {labels['hidden_dispatch']} <"
    for label in workers:
        share = re.search(rf"^ +(\d+)%  {re.escape(label)}  {re.escape(callers)}", view, re.MULTILINE)[1]
        assert int(share) == pytest.approx(100 * report.samples(label) / report["cpu"]["samples"], abs=1)
        assert re.search(rf"% +{samples[label]:,}  {re.escape(label)}$", view, re.MULTILINE)
    assert f"1 block  {labels['hidden_large']}  {callers}" in heapstep("report", trace).stdout

    lines = heapstep("export", trace, "--to", "folded-cpu", "-o", "-").stdout.splitlines()
    folded = [line.rsplit(" ", 1) for line in lines]
    assert sum_by_leaf(((path.split(";")[::-1], int(count)) for path, count in folded), labels) == samples
    heapstep("export", trace, "--to", "pprof-cpu", "-o", "cpu.pb.gz")
    profile = read_pprof(Path("cpu.pb.gz").read_bytes())
    assert sum_by_leaf(((each.stack, each.value) for each in profile if each.type == "samples"), labels) == samples

    changes = json.loads(heapstep("diff", record_passes(program, 0).trace, trace, "-f", "json").stdout)
    grown = sum_by_leaf(((site["stack"], site["live_bytes"]["change"]) for site in changes["sites"]), labels)
    assert {name: grown[labels[name]] for name in KEPT_BYTES} == KEPT_BYTES
    slower = sum_by_leaf(((site["stack"], site["cpu_ns"]["new"]) for site in changes["cpu_sites"]), labels)
    for label in workers:
        assert slower[label] >= sum(site["cpu_ns"] for site in report["cpu"]["sites"] if site["stack"][:1] == [label])


def test_the_agent_s_profiles_have_the_same_labels(cgroup):
    labels = strip(LIBRARY)
    write_config(rule("all", cgroup), cpu_hz=997)
    target = Process(CALLER)
    target.send("0\n")
    move(target.wait_for("done").pid, cgroup / "stripped.service")
    agent = Agent().wait_processes(1)

    def has_every_worker():
        count = target.stdout.count("done")
        target.send("50\n")
        target.wait_for("done", count=count + 1)
        agent.cut()
        stacks = [sample.stack for sample in read_folder() if sample.type == "cpu"]
        callers = [labels["hidden_dispatch"], "exported_entry"]
        return {stack[0] for stack in stacks if stack[1:3] == callers} >= {labels[name] for name in KEPT_BYTES}

    wait_until(has_every_worker, "samples of each function")
    agent.stop()
