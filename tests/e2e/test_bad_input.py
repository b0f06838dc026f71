"""Each mistake gets one message with its fix, before the target is touched; and what sudo changes."""

import os
import pwd
import re
import shutil
from pathlib import Path

import cases
import pytest
from harness import HEAPSTEP, PYTHON, Process, Recording, attach, record, report, run, start_waiting, wait_until

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = ["setpriv", f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups"]
SUDO = {"SUDO_UID": NOBODY.pw_uid, "SUDO_GID": NOBODY.pw_gid, "SUDO_USER": "nobody"}
TOUCH = ["--", "/usr/bin/touch", "ran"]


def in_own_mounts(script):
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "-"]


def assert_refused(command, *patterns, status=125):
    Path("heapstep.data").write_text("an earlier trace")
    before = sorted(os.listdir())
    result = run(*command, status=status)
    assert result.stdout == "" and 1 <= len(result.stderr.splitlines()) <= 4, result
    assert "Attached" not in result.stderr and "libbpf" not in result.stderr
    for pattern in patterns:
        assert re.search(pattern, result.stderr), result
    assert sorted(os.listdir()) == before and Path("heapstep.data").read_text() == "an earlier trace"


def test_no_such_pid():
    pid = Path("/proc/sys/kernel/pid_max").read_text().strip()
    assert_refused([HEAPSTEP, "-p", pid], pid, "(?i)no (such )?process")


def test_no_target():
    assert_refused([HEAPSTEP, "record"], "-p", "--")


@pytest.mark.parametrize(
    "options",
    ["--step c:strlen", "--step c:no_such_function", "--allocator free:free", "--step later --step c:strlen"],
)
def test_allow_unmatched_is_not_offered_where_it_cannot_help(options):
    assert "--allow-unmatched" not in run(HEAPSTEP, *options.split(), *TOUCH, status=125).stderr


def test_allow_unmatched_works_where_it_is_offered():
    command = [PYTHON, "-c", "print('ready', flush=True); input(); import _sqlite3"]
    step = ["--step", "sqlite3_libversion_number", "--heap", "off"]
    assert_refused([HEAPSTEP, *step, "--", *command], "add --allow-unmatched")
    launched = Recording(*step, "--allow-unmatched", "--", *command).wait_for("ready\n")
    launched.send()
    assert launched.wait().report.step("sqlite3_libversion_number")["count"] > 0


def test_no_such_cgroup():
    assert_refused([HEAPSTEP, "record", "--cgroup", "/no/such/group"], "/no/such/group")


def test_no_privilege(public_path, monkeypatch):
    monkeypatch.chdir(public_path)
    run(*AS_NOBODY, "touch", "heapstep.data")
    assert_refused([*AS_NOBODY, shutil.copy(HEAPSTEP, public_path), *TOUCH], "sudo")


def test_no_btf():
    assert_refused([*in_own_mounts("mount -t tmpfs none /sys/kernel/btf"), HEAPSTEP, *TOUCH], "CONFIG_DEBUG_INFO_BTF")


def test_a_step_that_matches_nothing_in_a_command():
    command = ["/usr/bin/sqlite3", "ran", "create table t(a)"]
    assert_refused([HEAPSTEP, "--step", "sqlite3_stpe", "--", *command], "sqlite3_stpe", r"sqlite3_step\b")


def test_a_step_that_matches_nothing_in_a_live_target():
    target = start_waiting(cases.CHURN, 1)
    assert_refused([HEAPSTEP, "--step", "site_piar", "-p", target.pid], "site_piar", "site_pair")
    target.wait()


@pytest.mark.parametrize("option", ["-o {}", "--export=timings={}"])
@pytest.mark.parametrize("path", ["missing/out", "/proc/version/out", "/tmp"])
def test_an_unwritable_output(option, path):
    assert_refused([HEAPSTEP, "record", *option.format(path).split(), *TOUCH], path)


@pytest.mark.parametrize(
    "option",
    [("-d", "soon"), ("--heap", "most"), ("--buffer", "-1"), ("--export", "xml=out"), ("--user", "no-one-here")],
    ids=lambda option: option[0],
)
def test_a_bad_value(option):
    assert_refused([HEAPSTEP, "record", *option, *TOUCH], re.escape(option[1].split("=")[0]))


def test_a_command_that_cannot_run():
    Path("notes.txt").write_text("not a program")
    assert_refused([HEAPSTEP, "--", "no-such-command"], "no-such-command", status=127)
    assert_refused([HEAPSTEP, "--", "./notes.txt"], "notes.txt", status=126)


def test_a_full_disk_stops_the_trace_and_not_the_target():
    Path("small").mkdir()
    holder = Process(*in_own_mounts("mount -t tmpfs -o size=64k none small"), "sh", "-c", "echo up; exec cat")
    trace = Path(f"/proc/{holder.wait_for('up').pid}/cwd/small/heapstep.data")
    target = start_waiting(cases.CHURN, 2_000_000)
    wrapper = ["nsenter", f"--target={holder.pid}", "--mount", "--wd"]
    recording = attach(target.pid, ["--heap", "exact"], trace="small/heapstep.data", wrapper=wrapper)
    # The flood's first chunk may be the one that does not fit.
    wait_until(lambda: report(trace)["processes"], "the first flush")
    target.send()
    assert "No space left" in recording.wait(125).stderr
    target.wait_for("done\n").wait()
    kept = report(trace)
    assert kept["quality"]["complete"] is False and kept["processes"][0]["pid"] == target.pid


def test_under_sudo_the_files_and_the_command_are_the_callers(public_path):
    files = [public_path / "heapstep.data", public_path / "timings.pb"]
    options = ["--export", f"timings={files[1]}"]
    recording = record("id", trace=files[0], options=options, env=SUDO, cwd=public_path, umask=0)
    assert recording.stdout == run("id", "nobody").stdout
    for status in map(os.stat, files):
        assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (NOBODY.pw_uid, NOBODY.pw_gid, 0o600)
    run(*AS_NOBODY, shutil.copy(HEAPSTEP, public_path), "report", files[0], cwd=public_path)


def test_user_overrides_the_caller_of_sudo(public_path):
    recording = Recording("--user", "root", "--", "id", "-u", trace=public_path / "heapstep.data", env=SUDO)
    assert recording.wait().stdout == "0\n"
    assert recording.trace.stat().st_uid == NOBODY.pw_uid
