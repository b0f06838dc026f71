"""conda-forge's builds of every CPython that heapstep knows."""

import pinned
import pytest
from python_checks import check_command, check_frames, check_live, record_jobs

OTHERS = [pytest.param(version, marks=pytest.mark.large) for version in ["3.10", "3.11", "3.13", "3.14"]]


@pytest.fixture(params=[*pinned.USUAL_CPYTHONS, *OTHERS])
def version(request):
    return request.param


def test_frames(version):
    # Without a GIL, nothing but the program's own calls reaches malloc.
    assert check_frames(pinned.cpython(version), "process") == [0 if version.endswith("t") else 1500] * 3


def test_objects_and_steps_of_a_command(version):
    check_command(pinned.cpython(version))


def test_a_live_process(version):
    check_live(pinned.cpython(version))


def test_no_step_is_missed_in_a_deep_recursion():
    recording, results = record_jobs(pinned.cpython("3.15"), "recurse", options=["--step", "py:tally"])
    assert (results, recording.report.step("tally")["count"]) == ([220_000], 2)
