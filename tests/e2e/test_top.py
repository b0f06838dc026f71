"""`heapstep top`, in tmux, on a real Redis server."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import Process, heapstep, run, start_waiting, wait_until
from viewing import SHOWN_FUNCTION, SHOWN_STEP, SHOWN_THREAD, Terminal, hostile_command

SIZE = r"([\d.]+) (B|KiB|MiB)"


@pytest.fixture
def redis():
    server = Process("redis-server", "--port", 0, "--unixsocket", "redis.sock", "--save", "")
    wait_until(Path("redis.sock").exists, "Redis to listen")
    return server


def start_top(pid, *options, **size):
    terminal = Terminal(**size)
    terminal.heapstep("top", "-p", pid, "-i", "100ms", "--heap", "exact", *options)
    terminal.wait_for("q quit")
    return terminal


def rows(terminal, heading):
    """The lines of one pane."""
    return re.search(rf"^{heading} \(.*\n((?:\S.*\n)*)", terminal.screen(), re.MULTILINE)[1].splitlines()


def await_sorted(terminal, column, reverse):
    """Returns a column of the heap's sizes. A screen may be read while it is only partly drawn."""

    def sizes():
        found = [each[column] for line in rows(terminal, "HEAP SITE") if (each := re.findall(SIZE, line))]
        values = [float(number) * 1024 ** ["B", "KiB", "MiB"].index(unit) for number, unit in found]
        return len(set(values)) > 1 and values == sorted(values, reverse=reverse) and values

    return wait_until(sizes, "sorted sizes")


def assert_restored(terminal, status):
    terminal.wait_for(rf"status {status} modes back\.")
    assert terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}") == "0 1 0\n"


def test_shows_sorts_and_opens_what_a_server_does(redis):
    terminal = start_top(redis.pid, "--step", "setCommand", columns=150)
    run("redis-cli", "-s", "redis.sock", input="".join(f"set key{n} {'x' * 10_000}\n" for n in range(300)))
    terminal.wait_for(r"^setCommand +300 ")
    terminal.keys("f")
    terminal.wait_for("FROZEN")
    terminal.wait_for("Exact; 0 events lost")
    terminal.wait_for(rf"^THREAD \(.*\nredis-server \({redis.pid}\)")
    live = await_sorted(terminal, -1, reverse=True)
    assert live[0] == pytest.approx(300 * 10_000, rel=0.05)

    terminal.keys("Enter")
    terminal.wait_for(r"^    readQueryFromClient(.*\n)+    aeMain(.*\n)+    main")
    terminal.keys("Enter", "Left", "Left", "Left", "r")
    terminal.wait_for(r"^HEAP SITE .*\^ALLOCATED")
    assert await_sorted(terminal, -3, reverse=False)[0] < 10_000

    terminal.keys("BTab", "Enter")
    terminal.wait_for(r"^setCommand\nAllocated most at: ")
    terminal.keys("q", "w")
    terminal.wait_for("trusted for")
    terminal.keys("q", "Tab")

    for columns, lines in ((5, 2), (60, 15)):
        terminal.tmux("resize-window", "-x", columns, "-y", lines)
    terminal.wait_for(r"^(?=STEP ).{56}LIVE$")
    terminal.wait_for(r"\A(.*\n){14}Tab pane")
    terminal.keys("q")
    assert_restored(terminal, 0)
    assert run("redis-cli", "-s", "redis.sock", "dbsize").stdout == "300\n"


@pytest.mark.parametrize(
    "ending, status", [("C-c", 0), ("target", 0), (signal.SIGTERM, 0), (signal.SIGSEGV, 128 + signal.SIGSEGV)]
)
def test_restores_the_terminal_however_it_ends(redis, ending, status):
    terminal = start_top(redis.pid)
    if ending == "C-c":
        terminal.keys(ending)
    elif ending == "target":
        redis.signal(signal.SIGTERM)
    else:
        os.kill(terminal.command_pid(), ending)
    assert_restored(terminal, status)


def test_ends_with_its_terminal(redis):
    terminal = start_top(redis.pid)
    top = Path(f"/proc/{terminal.command_pid()}/exe")
    terminal.tmux("kill-window")
    wait_until(lambda: not top.exists(), "top to end")
    assert redis.returncode is None


def test_hostile_names_stay_text():
    target = start_waiting(*hostile_command())
    terminal = start_top(target.pid, columns=200)
    target.send()
    terminal.wait_for(rf"^{re.escape(SHOWN_STEP)} +3 ")
    terminal.wait_for(rf"^{re.escape(SHOWN_THREAD)} \({target.pid}\)")
    terminal.wait_for(r"\\x1b\[1m<i>.* 361.7 KiB$")
    terminal.keys("Enter")
    terminal.wait_for(rf"^    {re.escape(SHOWN_FUNCTION)} ")


def test_refuses_what_it_cannot_show():
    assert "needs a terminal" in heapstep("top", "-p", os.getpid(), status=1).stderr
    assert "give its pid" in heapstep("top", "--", "true", status=2).stderr
