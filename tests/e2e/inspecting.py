"""What user/binary makes of a file, through build/inspect-binary; and what binutils does."""

import bisect
import re
from pathlib import Path

from harness import BUILD, ROOT, SYSTEM_PATH, run

INLINES = ROOT / "tests/binary/inlines.cc"
NONE, FROM_SP, FROM_FP, PLT, SIGNAL, OUTERMOST, UNSUPPORTED = range(7)


def tool(*command, **keywords):
    return run(*command, env={"PATH": SYSTEM_PATH, "DEBUGINFOD_URLS": "", "LC_ALL": "C"}, **keywords).stdout


def inspect(what, file, root="/", server="", **keywords):
    env = {"DEBUGINFOD_URLS": server, "DEBUGINFOD_CACHE_PATH": Path.cwd() / "cache", "no_proxy": "*"}
    return run(BUILD / "inspect-binary", what, file, root, env=env, **keywords).stdout.splitlines()


def frames_at(file, addresses, **keywords):
    """For each address, a list of (function, file name, line)."""
    lines = inspect("frames", file, input="".join(f"{address:x}\n" for address in addresses), **keywords)
    rows = (line.split("\t")[:-1] for line in lines)
    return [[(row[i], Path(row[i + 1]).name, int(row[i + 2])) for i in range(0, len(row), 3)] for row in rows]


def disassembly(file):
    text = tool("objdump", "-d", "--no-show-raw-insn", "--dwarf=no-follow-links", "--wide", file)
    return {int(address, 16): text for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)$", text, re.M)}


def rule_finder(file):
    rows = [tuple(map(int, line.split())) for line in inspect("rules", file)]
    return lambda address: rows[bisect.bisect(rows, (address + 1,)) - 1][1:]


def build(output, *flags, compiler="g++"):
    """Returns the address of the innermost inlined call."""
    output.parent.mkdir(parents=True, exist_ok=True)
    tool(compiler, "-O2", "-g", "-fPIC", "-shared", "-nostdlib", *flags, "-x", "c++", INLINES, "-o", output)
    return int(
        re.search(r"([0-9a-f]+):\t(call|bl)\s.*sink", tool("objdump", "-d", "--no-show-raw-insn", output))[1], 16
    )


def line_of(comment):
    return 1 + [line.endswith(f"// {comment}") for line in INLINES.read_text().splitlines()].index(True)


WHOLE = [
    ("shop::(anonymous namespace)::Till::ring", "inlines.cc", line_of("ring")),
    ("shop::Cart<int>::pay", "inlines.cc", line_of("pay")),
    ("shop::checkout", "inlines.cc", line_of("checkout")),
]
BARE = [("shop::checkout", "", 0)]
