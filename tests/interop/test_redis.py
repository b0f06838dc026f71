"""conda-forge's redis-server, whose zmalloc has jemalloc inlined into it."""

import re
import shlex
from pathlib import Path

import pinned
import pytest
from harness import ROOT, Process, attach, run

KEYS = 10_000


def set_command(number):
    words = ["SET", f"key:{number}", "v" * (3800 + number % 200)]
    return "*3\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)


def documented_options():
    (command,) = re.findall(
        r"^ *sudo heapstep (.*redis-server(?:.*\\\n)*.*)", (ROOT / "docs/allocators.md").read_text(), re.M
    )
    words = shlex.split(command.replace("\\\n", " "))
    return words[words.index("--heap") :]


@pytest.fixture
def grow():
    """Returns a recording of a server as it grows, and the growth by its own count."""
    programs = pinned.redis()
    socket = Path("redis.sock")
    server = Process(programs / "redis-server", "--port", 0, "--unixsocket", socket, "--save", "")
    server.wait_for("Ready to accept")

    def client(*words, **keywords):
        return run(programs / "redis-cli", "-s", socket, *words, **keywords).stdout

    def used_memory():
        return int(re.search(r"^used_memory:(\d+)", client("info", "memory"), re.M)[1])

    def record_growth(options):
        before = used_memory()
        recording = attach(server.pid, options)
        client("--pipe", input="".join(map(set_command, range(KEYS))))
        recording.stop()
        return recording.report, used_memory() - before

    return record_growth


def test_the_documented_allocators_explain_its_growth(grow):
    report, growth = grow(documented_options())
    report.assert_exact()
    assert growth > 3800 * KEYS
    assert report["heap"]["live_bytes"] == pytest.approx(growth, rel=0.1)


def test_without_them_the_growth_is_called_unexplained(grow):
    report, growth = grow(["--heap", "exact"])
    assert report["heap"]["live_bytes"] < growth / 10
    assert any("--allocator" in warning for warning in report["quality"]["warnings"]), report["quality"]
