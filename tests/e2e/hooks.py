"""Looks at a process's code and mappings from outside, and drives tests/workloads/hooked_service.c."""

import contextlib
import os
import re
import struct
from pathlib import Path

from harness import Workload, start_waiting, wait_until

UPROBES = ["--heap-via", "uprobes"]
HOOKS = ["--heap-via", "process"]
BREAKPOINT = 0xCC
# What is written over eight bytes of dead padding: a call and a jump through the stack.
PAD = bytes.fromhex("ff542440ff642448")
SERVICE = Workload("hooked_service.c")


def mappings(pid):
    return [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]


def hook_mappings(pid):
    return [fields for fields in mappings(pid) if fields[-1].startswith("/memfd:heapstep-")]


def _end_of_code(file, offset):
    """In the file. What follows on the last page is never run, and may hold the bootstrap."""
    header = os.pread(file, 64, 0)
    (table,), (size, count) = struct.unpack_from("Q", header, 32), struct.unpack_from("HH", header, 54)
    segments = [struct.unpack("IIQ16xQ", os.pread(file, 40, table + i * size)) for i in range(count)]
    return max(start + length for kind, flags, start, length in segments if kind == 1 and flags & 1) - offset


def changed_code(pid, name=""):
    """The bytes that can be run, and are not those of their files."""
    changes = []
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for addresses, access, offset, *_, path in mappings(pid):
            if "x" not in access or not re.match(f"/(?!memfd:).*{name}", path):
                continue
            begin, end = (int(address, 16) for address in addresses.split("-"))
            with open(f"/proc/{pid}/map_files/{begin:x}-{end:x}", "rb") as file:
                size = min(end - begin, _end_of_code(file.fileno(), int(offset, 16)))
                code = os.pread(file.fileno(), size, int(offset, 16))
            live = bytearray(os.pread(memory.fileno(), size, begin))
            while (pad := live.find(PAD)) >= 0:
                live[pad : pad + len(PAD)] = code[pad : pad + len(PAD)]
            for start in range(0, size, 256):
                now, before = live[start : start + 256], code[start : start + 256]
                if now != before:
                    changes += [new for new, old in zip(now, before, strict=True) if new != old]
    return changes


def patch_count(pid, name=""):
    return sum(byte != BREAKPOINT for byte in changed_code(pid, name))


def guardian_of(recording):
    children = Path(f"/proc/{recording.pid}/task/{recording.pid}/children").read_text().split()
    for child in children:
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == "hook-guardian\n":
                return int(child)
    return None


class Service:
    def __init__(self, *command, **keywords):
        self.process = start_waiting(*command or [SERVICE], **keywords)
        self.process.send()
        self.pid = self.process.pid

    def do(self, *jobs):
        for job in jobs:
            count = self.process.stdout.count(f"{job} done\n")
            self.process.send(job + "\n")
            self.process.wait_for(f"{job} done\n", count=count + 1)
        return self

    def nudge_until(self, condition, what):
        """A thread can be borrowed only when it calls the allocator."""
        wait_until(lambda: self.do("nudge") and condition(), what)

    def overspend(self, recording):
        """Stops once heapstep has resolved on hooks, so that the move costs little however long it takes."""
        state = Path(f"/proc/{recording.pid}/stat")
        wait_until(lambda: ") S " in state.read_text() and self.do("burst") and guardian_of(recording), "the move")
        return self

    def wait_for_hooks(self, name=""):
        self.nudge_until(lambda: patch_count(self.pid, name), "the hooks")
        # The thread has been given back once it can do a job.
        return self.do("nudge")
