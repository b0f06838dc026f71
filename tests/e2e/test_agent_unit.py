"""The shipped unit under a real systemd, with a rule that looks at every process. Hence in a guest only."""

import gzip
import shutil
from pathlib import Path

import pytest
from cases import SERVICE
from harness import BUILD, IN_VM, ROOT, Process, run, wait_until

UNITS = Path("/run/heapstep-units")
PROFILES = Path("/var/lib/private/heapstep-agent/profiles")
CONFIGURATION = "[agent]\ninterval = 2s\nscan_interval = 500ms\n[rule shop]\nunit = shop\nservice = {unit}\n"


def install():
    assert IN_VM, "this changes /usr and /etc"
    for program in (BUILD / "heapstep-agent", SERVICE):
        shutil.copy(program, "/usr/bin")
    Path("/etc/heapstep").mkdir(exist_ok=True)
    Path("/etc/heapstep/agent.ini").write_text(CONFIGURATION)
    UNITS.mkdir()
    shutil.copy(ROOT / "packaging/agent/heapstep-agent.service", UNITS)
    (UNITS / "sysinit.target").write_text("[Unit]\n")
    (UNITS / "test.target").write_text("[Unit]\nWants=heapstep-agent.service shop.service other.service\n")
    for name in ("shop", "other"):
        (UNITS / f"{name}.service").write_text("[Service]\nUser=nobody\nExecStart=/usr/bin/fleet_service 600000\n")


def boot_systemd():
    """As the first process of a container, with the test's units and no others."""
    inside = (
        "umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && mount --make-rshared /"
        " && exec /lib/systemd/systemd --unit=test.target --log-target=console"
    )
    outside = (
        "mkdir /sys/fs/cgroup/container && echo $$ > /sys/fs/cgroup/container/cgroup.procs"
        ' && exec unshare --pid --kill-child --mount-proc --cgroup sh -c "$0"'
    )
    return Process("sh", "-c", outside, inside, env={"container": "test", "SYSTEMD_UNIT_PATH": UNITS})


@pytest.mark.vm_only
def test_the_unit_profiles_another_user_s_service_under_systemd():
    install()
    systemd = boot_systemd()

    def has_named_stacks():
        assert systemd.returncode is None, systemd.stderr
        return any(b"main" in gzip.decompress(file.read_bytes()) for file in PROFILES.glob("*-shop.service-*.pb.gz"))

    wait_until(has_named_stacks, "a profile of shop.service")
    assert [file.name for file in PROFILES.glob("*.pb.gz") if "shop.service" not in file.name] == []
    status = Path(f"/proc/{run('pidof', 'heapstep-agent').stdout.strip()}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status and "Uid:\t0" not in status
