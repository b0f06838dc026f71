"""Debug information that is kept apart from a file: split DWARF, and the symbols in .gnu_debugdata."""

import lzma
import os
import shutil
from pathlib import Path

import pytest
from cases import NAMED, NAMED_FRAME, NAMED_TOTALS
from harness import ROOT, WORKLOADS, heapstep, record
from inspecting import INLINES, WHOLE, build, disassembly, frames_at, line_of, tool

LINES_ONLY = [("shop::checkout", "inlines.cc", line_of("ring"))]
# Several units, so that not all of their addresses, strings and ranges start at 0.
UNITS = [("c", ROOT / "user/base/text.c"), ("c++", INLINES), ("c", ROOT / "user/base/table.c")]


def link_units(folder, compiler, *flags):
    folder.mkdir()
    for language, source in UNITS:
        options = ["-O2", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}/user", *flags]
        tool(compiler, *options, "-x", language, "-c", source, cwd=folder)
    tool(compiler, "-shared", "-nostdlib", *(f"{source.stem}.o" for _, source in UNITS), "-o", "lib.so", cwd=folder)
    return folder / "lib.so"


@pytest.mark.parametrize(
    ("compiler", "version", "packer"),
    [("gcc", 4, "dwp"), ("gcc", 5, "llvm-dwp"), ("clang", 4, "dwp"), ("clang", 5, "llvm-dwp")],
)
def test_split_dwarf_gives_every_instruction_the_frames_of_plain_dwarf(tmp_path, compiler, version, packer):
    plain = link_units(tmp_path / "plain", compiler, f"-gdwarf-{version}")
    split = link_units(tmp_path / "split", compiler, f"-gdwarf-{version}", "-gsplit-dwarf")
    addresses = list(disassembly(plain))
    assert addresses == list(disassembly(split))
    expected = frames_at(plain, addresses)
    assert WHOLE in expected and sum(len(frames) > 1 for frames in expected) > 100
    assert frames_at(split, addresses) == expected
    parts = list(split.parent.glob("*.dwo"))
    tool(packer, *parts, "-o", f"{split}.dwp")
    for part in parts:
        part.unlink()
    assert frames_at(split, addresses) == expected


def test_only_this_builds_dwo_file_is_read_and_only_below_the_targets_root(tmp_path):
    root = tmp_path / "root"
    address = build(tmp_path / "built/lib.so", "-gsplit-dwarf")
    build(tmp_path / "other/lib.so", "-gsplit-dwarf", "-O1")
    (dwo,) = tmp_path.glob("built/*.dwo")
    root.mkdir()
    shutil.copy(tmp_path / "built/lib.so", root)

    def frames():
        return frames_at("/lib.so", [address], root=root)[0]

    os.mkfifo(root / dwo.name)  # opening it would block for good
    assert frames() == LINES_ONLY
    (root / dwo.name).unlink()
    shutil.copy(tmp_path / "other" / dwo.name, root)
    assert frames() == LINES_ONLY
    shutil.copy(dwo, root)
    assert frames() == WHOLE


def test_a_missing_dwo_file_is_named_in_a_warning():
    tool("g++", "-O2", "-g", "-gsplit-dwarf", f"-I{WORKLOADS}", NAMED.source, "-o", "server")
    (dwo,) = Path().glob("*.dwo")
    report = record("./server").report
    assert "inlined_helper" in report.sites(NAMED_FRAME)[0]["stack"][0]
    assert report["quality"]["warnings"] == []
    dwo.unlink()
    report = record("./server").report
    assert report.totals(NAMED_FRAME) == NAMED_TOTALS
    (warning,) = report["quality"]["warnings"]
    assert dwo.name in warning and f"{Path('server').resolve()}.dwp" in warning


def test_the_symbols_of_gnu_debugdata_serve_stacks_steps_and_list():
    tool("objcopy", "--only-keep-debug", NAMED, "symbols")
    tool("strip", "--strip-debug", "symbols")
    packed = lzma.compress(Path("symbols").read_bytes())
    for name, section in (("server", packed), ("damaged", packed[: len(packed) // 2])):
        Path("section").write_bytes(section)
        tool("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=section", NAMED, name)
    assert NAMED_FRAME in heapstep("list", "./server", "*insert*").stdout
    assert NAMED_FRAME not in heapstep("list", "./damaged", "*insert*", status=None).stdout
    report = record("./server", options=["--step", NAMED_FRAME]).report
    assert report.totals(NAMED_FRAME) == NAMED_TOTALS
    assert report.sites(NAMED_FRAME)[0]["stack"][:2] == [NAMED_FRAME, "main"]
    assert report.step(NAMED_FRAME)["count"] == NAMED_TOTALS[0]
