"""Programs that were started through their loader, or whose .eh_frame has terminators in the middle."""

import re
import struct
from pathlib import Path

import cases
import pytest
from harness import BUILD, SYSTEM_PATH, Workload, record, record_live, run

SOURCE = "through_loader.c"
PROGRAMS = {"glibc": Workload(SOURCE), "musl": Workload(SOURCE, compiler="musl-gcc")}


def readelf(*arguments):
    return run("readelf", "--wide", *arguments, env={"PATH": SYSTEM_PATH, "LC_ALL": "C"}).stdout


@pytest.mark.parametrize("library, how", [("glibc", record), ("glibc", record_live), ("musl", record)])
def test_a_program_started_through_its_loader_is_traced_as_itself(library, how):
    program = PROGRAMS[library]
    loader = re.search(r"interpreter: (.*)\]", readelf("--segments", program))[1]
    recording = how(loader, "--library-path", "/nowhere", program, options=["--heap", "exact", "--step", "work"])
    report = recording.report
    assert report.totals("work") == (100, 100 * 48, 100 * 48) and report.step("work")["count"] == 100
    (site,) = report.sites("work")
    assert site["stack"][:2] == ["work", "main"] and not site["truncated"]
    assert [(each["name"], each["allocator"]) for each in report["processes"]] == [("through_loader", library)] * 2
    assert {thread["name"] for thread in report["threads"]} == {"through_loader"}
    if how is record:
        report.assert_exact()
    else:
        assert "Attached to through_loader (pid" in recording.stderr


def with_terminators(program, copy):
    """Overwrites the first entry that is not of .text, which is the PLT's, with zeros."""
    sections = re.findall(r"\] (\S+) +\w+ +(\w{16}) (\w+) ", readelf("--sections", program))
    text = next(int(address, 16) for name, address, _ in sections if name == ".text")
    section = next(int(offset, 16) for name, _, offset in sections if name == ".eh_frame")
    entries = re.findall(r"^(\w+) .* FDE .* pc=(\w+)", readelf("--debug-dump=frames", program), re.MULTILINE)
    index = next(index for index, (_, start) in enumerate(entries) if int(start, 16) < text)
    assert index < 3 < len(entries) // 2, "most functions must come after it"
    image, offset = bytearray(Path(program).read_bytes()), section + int(entries[index][0], 16)
    size = 4 + struct.unpack_from("<I", image, offset)[0]
    image[offset : offset + size] = bytes(size)
    copy.write_bytes(image)
    copy.chmod(0o755)
    return text


@pytest.mark.parametrize("has_search_table", [True, False])
def test_rules_after_a_terminator_are_used(tmp_path, has_search_table):
    original, copy = cases.STACK_KINDS.program, tmp_path / "joined"
    text = with_terminators(original, copy)
    if not has_search_table:
        copy.write_bytes(copy.read_bytes().replace(b".eh_frame_hdr\0", b".no_frame_hdr\0"))

    def rows(file):
        lines = run(BUILD / "inspect-binary", "rules", file).stdout.splitlines()
        return {line for line in lines if int(line.split()[0]) >= text and line.split()[1] != "0"}

    # With less of its code described, the copy gets inferred rules for the rest too.
    assert rows(copy) >= rows(original)
    # BPF has no rule for a realigned frame, so that stack is a copy, which libdw unwinds.
    report = record(copy).report
    assert not any(site["truncated"] for site in report["heap"]["sites"])
    assert report.sites("under_realigned_frame")[0]["stack"][:3] == ["site_leaf", "under_realigned_frame", "main"]
