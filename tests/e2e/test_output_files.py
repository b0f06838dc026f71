"""What root's output files do about other users. tests/unit/test_output_file.c has the rest."""

import os
import stat

import pytest
from harness import ROOT, heapstep

TRACE = ROOT / "tests/traces/version-1.data"
CALLER, STRANGER = 54321, 54322


def export_through_sudo(path, status=0):
    return heapstep(
        "export", TRACE, "--to", "timings", "-o", path, env={"SUDO_UID": CALLER, "SUDO_GID": CALLER}, status=status
    )


def test_the_caller_owns_a_new_file_but_not_the_one_it_replaces(tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("kept")
    os.link(precious, "out")
    export_through_sudo("out")
    made = os.stat("out")
    assert (made.st_uid, made.st_gid, stat.S_IMODE(made.st_mode)) == (CALLER, CALLER, 0o600)
    assert (precious.read_text(), precious.stat().st_uid) == ("kept", 0)


def test_a_device_keeps_its_owner_and_mode():
    os.mkfifo("fifo", 0o644)
    with open("fifo", "r+b", buffering=0) as fifo:
        before = os.stat("fifo")
        export_through_sudo("fifo")
        assert fifo.read(1)
    assert (os.stat("fifo").st_uid, os.stat("fifo").st_mode) == (before.st_uid, before.st_mode)


@pytest.mark.parametrize(("mode", "owner"), [(0o1777, 0), (0o777, 0), (0o775, 0), (0o755, STRANGER)])
@pytest.mark.parametrize(
    ("target", "path"), [("safe/precious", "link"), ("safe/new", "link"), ("safe", "link/precious")]
)
def test_a_strangers_link_is_not_followed(tmp_path, mode, owner, target, path):
    safe, shared = tmp_path / "safe", tmp_path / "shared"
    safe.mkdir()
    (safe / "precious").write_text("kept")
    shared.mkdir()
    shared.chmod(mode)
    os.chown(shared, owner, owner)
    (shared / "link").symlink_to(tmp_path / target)
    os.lchown(shared / "link", STRANGER, STRANGER)
    assert "symbolic link" in export_through_sudo(shared / path, status=1).stderr
    assert {file.name: file.read_text() for file in safe.iterdir()} == {"precious": "kept"}


def test_the_callers_own_link_is_followed(tmp_path):
    os.symlink("real", "link")
    os.lchown("link", CALLER, CALLER)
    os.chown(tmp_path, CALLER, CALLER)
    export_through_sudo("link")
    assert os.path.getsize("real") > 0


def test_a_strangers_fifo_is_refused(public_path):
    os.mkfifo(public_path / "out")
    os.chown(public_path / "out", STRANGER, STRANGER)
    assert "another user's FIFO" in export_through_sudo(public_path / "out", status=1).stderr
