"""A cgroup of a test's own."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

from harness import process_scope, wait_until


@functools.cache
def cgroup_mount():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    return Path(next(fields[1] for fields in mounts if fields[2] == "cgroup2"))


@contextlib.contextmanager
def own_cgroup():
    top = Path(tempfile.mkdtemp(prefix="heapstep-test-", dir=cgroup_mount()))
    try:
        with process_scope():
            yield top
    finally:
        wait_until(lambda: "populated 0" in (top / "cgroup.events").read_text(), "an empty cgroup")
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)


def move(pid, cgroup):
    cgroup.mkdir(parents=True, exist_ok=True)
    (cgroup / "cgroup.procs").write_text(str(pid))


@contextlib.contextmanager
def _limited_cgroup(controller, version_1_limits, version_2_limits):
    version_1 = Path("/sys/fs/cgroup", controller)
    folder = Path(tempfile.mkdtemp(prefix="heapstep-test-", dir=version_1 if version_1.is_dir() else version_1.parent))
    try:
        for name, value in (version_1_limits if version_1.is_dir() else version_2_limits).items():
            (folder / name).write_text(str(value))
        yield folder
    finally:
        for pid in (folder / "cgroup.procs").read_text().split():
            (folder.parent / "cgroup.procs").write_text(pid)
        folder.rmdir()


def throttled_cgroup():
    """One with a fiftieth of a CPU, which even a busy machine can give."""
    return _limited_cgroup("cpu", {"cpu.cfs_period_us": 50000, "cpu.cfs_quota_us": 1000}, {"cpu.max": "1000 50000"})


def memory_limited_cgroup(size):
    return _limited_cgroup(
        "memory", {"memory.limit_in_bytes": size, "memory.swappiness": 0}, {"memory.max": size, "memory.swap.max": 0}
    )
