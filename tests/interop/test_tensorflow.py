"""TensorFlow's readers, in three languages, find the report's totals in a recording of sqlite3."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import pinned
import pytest
import toolchains
from harness import record, run

SOURCES = Path(__file__).parent / "tensorflow"
QUERY = (
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 200) select printf('%.*c', i, 'x') from n"
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    formats = ["allocation-records", "tfrecord", "step-stats"]
    options = ["--step", "sqlite3_step", *(f"--export={name}={folder / name}" for name in formats)]
    began = time.time()
    report = record("/usr/bin/sqlite3", ":memory:", QUERY, options=options).report
    report.assert_exact()
    return SimpleNamespace(folder=folder, report=report, began=began * 1e6, ended=time.time() * 1e6)


@pytest.fixture(scope="module")
def tensorflow(exported):
    python = pinned.tensorflow_python()
    files = [exported.folder / "step-stats", exported.folder / "tfrecord"]
    return json.loads(run(python, SOURCES / "read_exports.py", *files, timeout=600).stdout)


def check_records(records, exported):
    heap = exported.report["heap"]
    times, sizes = zip(*records, strict=True)
    assert len(records) == heap["allocations"] + heap["frees"] > 400
    assert sum(size for size in sizes if size > 0) == heap["allocated_bytes"]
    assert sum(sizes) == heap["live_bytes"]
    assert list(times) == sorted(times)
    assert exported.began <= times[0] <= times[-1] <= exported.ended


def printed_records(process):
    return [tuple(map(int, line.split())) for line in process.stdout.splitlines()]


def test_python_reads_tfrecord(tensorflow, exported):
    check_records(tensorflow["records"], exported)


def test_python_reads_step_stats(tensorflow, exported):
    step = exported.report.step("sqlite3_step")
    (device,) = tensorflow["stats"]["dev_stats"]
    nodes = device["node_stats"]
    memories = [memory for node in nodes for memory in node["memory"]]
    assert tensorflow["unknown_bytes"] == 0
    assert [node["node_name"] for node in nodes] == ["sqlite3_step"] * step["count"]
    assert sum(int(node["all_end_rel_nanos"]) for node in nodes) == step["wall_ns"]
    assert sum(int(memory["total_bytes"]) for memory in memories) == step["allocated_bytes"] > 0
    assert sum(int(r["alloc_bytes"]) for memory in memories for r in memory["allocation_records"]) == step["live_bytes"]
    assert device["thread_names"] == {str(nodes[0]["thread_id"]): "sqlite3"}


def test_the_timeline_draws_a_titled_bar_for_each_step(tensorflow, exported):
    step = exported.report.step("sqlite3_step")
    bars = [event for event in tensorflow["timeline"] if event["ph"] == "X"]
    assert [bar["name"] for bar in bars] == ["sqlite3_step"] * step["count"]
    assert all(exported.began <= bar["ts"] <= exported.ended for bar in bars)
    assert sum(bar["dur"] for bar in bars) == pytest.approx(step["wall_ns"] / 1000, abs=len(bars))


def test_java_reads_allocation_records(exported):
    program = [toolchains.toolchain("java"), "-cp", pinned.tensorflow_jars(), SOURCES / "PrintRecords.java"]
    check_records(printed_records(run(*program, exported.folder / "allocation-records")), exported)


def test_rust_reads_tfrecord(exported):
    program = pinned.tfrecord_printer()
    check_records(printed_records(run(program, exported.folder / "tfrecord")), exported)
