"""user/binary against binutils, on the system's own libraries; and its search for debug files."""

import functools
import http.server
import os
import re
import shutil
import sysconfig
import threading
from pathlib import Path

import pytest
from harness import Workload, record
from inspecting import (
    BARE,
    FROM_FP,
    FROM_SP,
    NONE,
    OUTERMOST,
    PLT,
    SIGNAL,
    UNSUPPORTED,
    WHOLE,
    build,
    disassembly,
    frames_at,
    inspect,
    rule_finder,
    tool,
)

LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
LIBC = LIBRARIES / "libc.so.6"
PROBED = ["libc.so.6", "libstdc++.so.6", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"]
ON_MUSL = [Workload("faults.c", *flags, compiler="musl-gcc", name="faults-musl") for flags in ([], ["-static"])]
FP_SAVED = 1


def exported_functions(file):
    rows = (line.split() for line in tool("readelf", "--dyn-syms", "--wide", file).splitlines())
    functions = (row for row in rows if len(row) > 7 and row[3] in ("FUNC", "IFUNC") and row[6] != "UND")
    return {int(row[1], 16): int(row[2], 0) for row in functions}


@pytest.mark.parametrize("name", PROBED)
def test_probes_sit_on_instructions_that_objdump_sees(name):
    code, functions = disassembly(LIBRARIES / name), exported_functions(LIBRARIES / name)
    entries, returns, refused = set(), set(), []
    for line in inspect("placements", LIBRARIES / name):
        kind, function, start, address = line.split()
        start, address = int(start, 16), int(address, 16)
        if kind.startswith("no-"):
            entries.add(start)
            refused.append(line)
            continue
        assert address in code, f"inside an instruction: {line}"
        if kind == "return":
            assert re.match(r"(repz |bnd )?ret", code[address]), line
            returns.add((start, address))
        elif kind != "tail":
            entries.add(start)
            assert start <= address < start + functions[start], line
            is_emulated = re.match(r"(nop|push +%\w+|(bnd )?(j(?!.cxz)\w+|call) +[0-9a-f]+ <.*>) *$", code[address])
            assert bool(is_emulated) == (kind == "emulated"), f"{line}: {code[address]}"
            assert kind == "emulated" or function not in ("malloc", "free") or name != "libc.so.6", line
            for before in filter(code.__contains__, range(start, address)):
                assert not re.search(r"^(j|call|ret|push|pop)|,%rsp$", code[before]), f"{function}: {code[before]}"
    assert entries == set(functions)
    assert len(refused) < len(functions) / 100, refused
    assert not [line for line in refused if line.startswith("no-exits")]
    for start, size in functions.items():
        own = {(start, at) for at in range(start, start + size) if re.match(r"(repz )?ret", code.get(at, ""))}
        assert own <= returns, f"a return of the function at {start:#x} has no probe"


def readelf_rows(file):
    """Yields each row's address, and its columns by name."""
    for entry in tool("readelf", "--debug-dump=frames-interp,no-follow-links", file).split("\n\n"):
        lines = re.sub(r" \(\w+\)", "", entry).strip().splitlines()
        if len(lines) > 2 and " FDE " in lines[0]:
            end = int(lines[0].split("..")[1], 16)
            rows = {int(line[:16], 16): dict(zip(lines[1].split(), line.split(), strict=True)) for line in lines[2:]}
            yield from ((address, row) for address, row in rows.items() if address < end)


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_unwind_rules_agree_with_readelf(name):
    rule_at, compared = rule_finder(LIBRARIES / name), 0
    for address, row in readelf_rows(LIBRARIES / name):
        kind, cfa_offset, flags, saved_offset = rule_at(address)
        simple = re.fullmatch(r"(rsp|rbp)\+(\d+)", row["CFA"])
        if row["ra"] == "u":
            assert kind == OUTERMOST, row
        elif not simple or row["ra"] != "c-8":
            assert kind in (PLT, SIGNAL, UNSUPPORTED), row
        elif kind == OUTERMOST:
            assert frames_at(LIBRARIES / name, [address])[0][0][0] == "__start_context"
        else:
            assert (kind, cfa_offset) == (FROM_SP if simple[1] == "rsp" else FROM_FP, int(simple[2])), row
            saved = int(row["rbp"][1:]) if row.get("rbp", "u").startswith("c") else None
            is_on_stack = saved is not None and (kind == FROM_FP or cfa_offset + saved >= 0)
            assert (flags & FP_SAVED, saved_offset) == ((FP_SAVED, saved) if is_on_stack else (0, 0)), row
            compared += 1
    assert compared > 10000


@pytest.mark.parametrize("name", ["libelf.so.1", "libz.so.1"])
def test_rules_inferred_from_code_agree_with_the_compilers(tmp_path, name):
    """The copy's .eh_frame is hidden under another name."""
    original, copy = LIBRARIES / name, tmp_path / name
    copy.write_bytes(original.read_bytes().replace(b".eh_frame\0", b".no_frame\0"))
    stated, inferred = rule_finder(original), rule_finder(copy)
    calls = [address for address, text in disassembly(original).items() if text.startswith("call")]
    known = [address for address in calls if inferred(address)[0] != NONE and stated(address)[0] != NONE]
    assert len(known) > 0.6 * len(calls)
    for address in known:
        # Where the compiler uses the frame pointer, the distance from sp may be known too.
        first = 2 if (stated(address)[0], inferred(address)[0]) == (FROM_FP, FROM_SP) else 0
        assert inferred(address)[first:] == stated(address)[first:], hex(address)


@pytest.mark.parametrize("program", ON_MUSL, ids=["shared", "static"])
def test_stacks_are_whole_through_musl_which_has_no_unwind_tables(program):
    result = record(program, "b", options=["-F", "0", "--sched", "off"]).report
    (site,) = result.sites("batch")
    assert (site["allocations"], site["stack"][0]) == (1000, "use_block")
    assert site["stack"].index("main") < len(site["stack"]) - 2
    assert result["quality"]["truncated_stacks"] == 0


def test_the_loaders_start_is_outermost():
    loader = next(LIBRARIES.glob("ld-linux*"))
    entry = int(re.search(r"Entry point address: +(\w+)", tool("readelf", "-h", loader))[1], 16)
    code, rule_at = disassembly(loader), rule_finder(loader)
    end = next(address for address in code if address > entry and code[address].startswith("jmp"))
    assert {rule_at(address)[0] for address in range(entry, end)} == {OUTERMOST}


def test_lines_agree_with_addr2line():
    """libc6-dbg's file is found by build id, and is compressed."""
    functions = sorted(exported_functions(LIBC).items())[::20]
    addresses = [start + size // 2 for start, size in functions]
    theirs = tool("addr2line", "-e", LIBC, "--inlines", "--addresses", *map(hex, addresses)).split("0x0000")[1:]
    expected = [[int(line) for line in re.findall(r":(\d+)", block)] for block in theirs]
    assert sum(len(lines) > 1 for lines in expected) > 10
    assert [[line for _, _, line in frames] for frames in frames_at(LIBC, addresses)] == expected


@pytest.mark.parametrize("compiler", ["g++", "clang"])
@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gdwarf-5", "-gz"])
def test_inlined_frames_have_qualified_names(tmp_path, compiler, flag):
    address = build(tmp_path / "lib.so", flag, compiler=compiler)
    assert frames_at(tmp_path / "lib.so", [address]) == [WHOLE]


class Split:
    """root/app/lib.so, stripped; and its debug file, outside that root."""

    def __init__(self, folder, *flags):
        self.root, self.debug = folder / "root", folder / "lib.debug"
        self.library = self.root / "app/lib.so"
        self.address = build(self.library, *flags)
        tool("objcopy", "--only-keep-debug", self.library, self.debug)
        tool("objcopy", "--strip-all", f"--add-gnu-debuglink={self.debug}", self.library)

    @property
    def build_id(self):
        return re.search(r"Build ID: (\w+)", tool("readelf", "-n", self.library))[1]

    def place(self, name):
        if name == "by build id":
            name = f"usr/lib/debug/.build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug"
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def frames(self, **keywords):
        return frames_at("/app/lib.so", [self.address], root=self.root, **keywords)[0]


PLACES = ["by build id", "app/lib.debug", "app/.debug/lib.debug", "usr/lib/debug/app/lib.debug"]


@pytest.mark.parametrize("place", PLACES)
def test_a_debug_file_is_found_only_below_the_targets_root(tmp_path, place):
    split = Split(tmp_path)
    path = split.place(place)
    for outside in (split.debug, os.path.relpath(split.debug, path.parent)):
        path.symlink_to(outside)
        assert split.frames() == BARE
        path.unlink()
    os.mkfifo(path)
    assert split.frames() == BARE
    path.unlink()
    shutil.copy(split.debug, split.root / "inside")
    path.symlink_to("/inside")
    assert split.frames() == WHOLE


@pytest.mark.parametrize("flag", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_the_debug_file_of_another_build_is_ignored(tmp_path, flag):
    split, other = Split(tmp_path / "one", flag), Split(tmp_path / "other", flag, "-O1")
    shutil.copy(other.debug, split.place("app/lib.debug"))
    assert split.frames() == BARE
    shutil.copy(split.debug, split.place("app/lib.debug"))
    assert split.frames() == WHOLE


def test_a_dwz_file_is_found_only_below_the_targets_root(tmp_path):
    root, shared = tmp_path / "root", tmp_path / "shared.debug"
    address = build(root / "lib.so")
    shutil.copy(root / "lib.so", root / "twin.so")
    tool("dwz", "-m", shared, root / "lib.so", root / "twin.so")
    assert frames_at(root / "lib.so", [address]) == [WHOLE]
    (confined,) = frames_at("/lib.so", [address], root=root)
    assert [name for name, _, _ in confined] == ["(unnamed)", "(unnamed)", "shop::checkout"]


def test_debuginfod_is_asked_only_when_set_and_only_for_lines(tmp_path):
    split, requests = Split(tmp_path), []
    served = tmp_path / f"served/buildid/{split.build_id}/debuginfo"
    served.parent.mkdir(parents=True)
    shutil.copy(split.debug, served)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert split.frames() == BARE
            assert inspect("rules", split.library, server=url)
            assert inspect("placements", split.library, server=url)
            assert requests == []
            assert split.frames(server=url) == WHOLE
        finally:
            server.shutdown()
