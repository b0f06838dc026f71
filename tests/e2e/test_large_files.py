"""A large library's names stay on disk, and only the unwind rules that stacks pass through are converted."""

import os
import re

from harness import Recording, Workload, record_live

COUNT, NAME_BYTES = 32000, 816
CALLED = range(0, COUNT, 1000)
PROGRAM = Workload("large_program.c")
LARGE, SMALL = (Workload("large_library.S", "-shared", "-g0", f"-DCOUNT={n}", name="large.so") for n in (COUNT, 1))


def name_of(number):
    return f"{'x' * (NAME_BYTES - 6)}{100000 + number}"


def record_with_peak(library, count):
    step = f"large.so:{name_of(0)}"
    options = ["-v", "--heap", "exact", "--step", step, "--allow-unmatched"]
    recording = Recording(*options, "--", PROGRAM, library, count)
    _, status, usage = os.wait4(recording.pid, 0)
    recording.popen.returncode = os.waitstatus_to_exitcode(status)
    return recording.wait(), usage.ru_maxrss * 1024


def assert_whole_through_each(report, site, *callers):
    sites = report.sites(site)
    assert not any(each["truncated"] for each in sites)
    found = sorted(each["stack"][: 3 + len(callers)] for each in sites)
    assert found == [[site, name_of(number), "call_each", *callers] for number in CALLED]


def test_a_large_library_is_read_only_where_stacks_pass_through_it():
    (recording, peak), (_, usual_peak) = record_with_peak(LARGE, COUNT), record_with_peak(SMALL, 1)
    report = recording.report
    report.assert_exact()
    assert_whole_through_each(report, "site_near", "main")
    assert_whole_through_each(report, "site_deep", "under_large_frame", "main")
    assert sum(step["count"] for step in report["steps"]) == 2

    # Each called function is in a block of its own. The library's start-up and exit code may add two.
    converted, blocks = map(int, re.search(r"(\d+) of the (\d+) blocks of \S*large.so", recording.stderr).groups())
    assert len(CALLED) <= converted <= len(CALLED) + 2 and blocks >= COUNT * 64 // (16 << 10)
    # The file has each name twice.
    assert peak - usual_peak < COUNT * NAME_BYTES


def test_the_code_that_a_live_process_has_run_has_its_rules_from_the_start():
    assert_whole_through_each(record_live(PROGRAM, LARGE, COUNT).report, "site_deep", "under_large_frame", "main")
