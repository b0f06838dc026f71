"""Debian's Python: its frames, its small objects, and its functions as steps."""

import pytest
from cgroups import move
from fleet import Agent, read_folder, rule, write_config
from harness import PYTHON, Workload, attach, heapstep, record
from python_checks import Service, check_command, check_frames, check_live, objects_at, record_jobs

FUTURE_PYTHON = Workload("python/future_python.c")


def warnings_of(recording):
    return " ".join(recording.report["quality"]["warnings"])


@pytest.mark.parametrize("via", ["uprobes", "process"])
def test_frames_are_those_that_python_gives(via):
    assert check_frames(PYTHON, via) == [1500] * 3


def test_objects_and_steps_of_a_command():
    result, _ = check_command(PYTHON)
    assert objects_at(result, "kept.append(os.read(reader, 60_000))", 133).allocations == 0


def test_a_live_process_gets_hooks_and_loses_them_again():
    check_live(PYTHON)


@pytest.mark.vm
def test_a_short_command_has_frames_objects_and_steps():
    program = "def make(): return bytes(300), bytes(3000)\nkept = [make() for _ in range(5)]"
    result = record(PYTHON, "-SI", "-c", program, options=["--step", "py:make"]).report
    assert result.step("make")["count"] == 5
    assert result.totals("make").allocations == 5


def test_the_checks_of_development_mode_go_on_working():
    recording, (size,) = record_jobs(PYTHON, "objects", options=["--heap", "exact"], flags=["-X", "dev"])
    assert objects_at(recording.report, "kept.append(bytes(size))", size).allocations == 1000
    assert objects_at(recording.report, "kept.append(os.read(reader, 60_000))", 133).allocations == 0


def test_objects_that_come_from_malloc_are_counted_once():
    recording, _ = record_jobs(PYTHON, "objects", env={"PYTHONMALLOC": "malloc"})
    assert recording.report["domains"] == []
    assert recording.report.totals("keep_small").allocations >= 1000
    assert "small objects" not in warnings_of(recording)


def test_tracemalloc_may_come_before_or_after():
    service = Service(PYTHON)
    service.do("start_tracemalloc")
    recording = attach(service.pid, ["--step=py:add_all"])
    service.wait_for_hooks("objects", "steps")
    assert "tracemalloc or another tool has replaced its allocator" in warnings_of(recording.stop())
    assert service.do("stop_tracemalloc")
    service.wait_for_hooks()

    recording = attach(service.pid)
    service.wait_for_hooks("objects")
    service.do("start_tracemalloc")
    recording.stop()
    service.do("objects")
    assert service.do("stop_tracemalloc")
    service.wait_for_hooks()


def test_a_deep_recursion_survives_being_watched():
    recording, results = record_jobs(PYTHON, "recurse", options=["--heap", "off", "--step", "py:tally"])
    assert results == [220_000]
    seen = sum(step["count"] for step in recording.report["steps"])
    assert seen == 2 or "missed during a deep recursion" in warnings_of(recording)


def test_without_hooks_it_says_what_is_missing():
    recording = record(PYTHON, "-SI", "-c", "pass", options=["--heap-via", "uprobes"])
    assert "The small objects of python3 are not traced" in warnings_of(recording)


def test_a_name_that_matches_nothing_is_told():
    recording, _ = record_jobs(PYTHON, "steps", options=["--heap=off", "--step=py:pages", "--step=py:tally_all"])
    assert "--step py:tally_all names was called" in warnings_of(recording)
    assert "py:pages" not in warnings_of(recording)


def test_an_unknown_version_gets_a_message_and_no_names():
    recording = record(FUTURE_PYTHON)
    assert "is version 3.99, and heapstep knows 3.9 to" in warnings_of(recording)
    assert recording.report.totals("_PyEval_EvalFrameDefault").allocated_bytes == 12345


@pytest.mark.parametrize(
    "options, command, message",
    [
        (["--step", "py:"], PYTHON, "needs a name"),
        (["--step", "py:shop/cart.py:add"], PYTHON, "write a Python step as"),
        (["--step", "py:add", "--step-id", "arg0"], PYTHON, "has no ids"),
        (["--step", "py:add", "--heap-via", "uprobes"], PYTHON, "leave out --heap-via uprobes"),
        (["--step", "py:add"], "/bin/true", "has no interpreter"),
        (["--step", "py:add"], FUTURE_PYTHON, "is version 3.99"),
    ],
)
def test_a_step_that_cannot_work_is_refused(options, command, message):
    refusal = heapstep("record", *options, "--", command, status=None)
    assert refusal.returncode != 0
    assert message in refusal.stderr


def test_the_agent_has_frames_and_puts_nothing_in(cgroup):
    write_config(rule("web", cgroup))
    service = Service(PYTHON)
    move(service.pid, cgroup)
    agent = Agent().wait_processes(1)
    service.do("touch")
    assert service.do("hooks") == []
    agent.stop()
    assert any("touch" in sample.stack for sample in read_folder())
    assert "small objects" not in agent.stderr
