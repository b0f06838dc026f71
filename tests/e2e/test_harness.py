"""The harness's own promises, on which the other tests rest."""

from pathlib import Path

import pytest
from harness import PYTHON, ROOT, Process, Workload, process_scope, run, start_waiting, wait_until

SHORT_LIVED = Workload("cases/short_lived.c")


def test_a_workload_waits_at_its_beginning_and_its_end():
    target = start_waiting(SHORT_LIVED)
    assert target.stdout == "ready\n"
    target.send()
    assert target.wait_for("done\n").returncode is None
    target.wait()


def test_a_hung_child_fails_the_test():
    with pytest.raises(AssertionError, match="still running"):
        run("sleep", 60, timeout=0.05)


def test_grandchildren_end_with_their_scope():
    with process_scope():
        grandchild = int(Process("sh", "-c", "sleep 600 & echo $!; wait").wait_for("\n").stdout)

    def gone():
        try:
            return not Path(f"/proc/{grandchild}/cmdline").read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_until(gone, "the grandchild's end")


def test_a_skip_is_a_failure():
    Path("test_skips.py").write_text(
        "import pytest\ndef test_skip(): pytest.skip()\n@pytest.mark.xfail\ndef test_xfail(): assert 0\n"
    )
    env = {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/e2e"}
    assert "2 failed" in run(PYTHON, "-B", "-m", "pytest", "-p", "conftest", env=env, status=1).stdout
