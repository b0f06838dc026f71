"""Where code has no unwind rules, frame pointers are followed, but only from functions that have one."""

import re

import pytest
from harness import ROOT, Workload, record
from inspecting import FROM_FP, NONE, disassembly, inspect, rule_finder, tool

NO_TABLES = ["-g0", "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
PROGRAM = Workload("frame_pointers.c", *NO_TABLES, Workload("frames_with_rules.c", "-shared", "-fPIC"))


def stacks_of(report, size):
    sites = [site for site in report["heap"]["sites"] if site["allocated_bytes"] == size * site["allocations"]]
    assert sum(site["allocations"] for site in sites) == 120
    return {(*site["stack"][1:4], site["truncated"]) for site in sites}


@pytest.mark.parametrize("via", ["uprobes", "process"])
def test_a_chain_is_followed_only_where_the_code_bears_it_out(via):
    """Sizes from 9000 are allocated in a frame from which user space must unwind a copy."""
    report = record(PROGRAM, options=["--heap", "exact", "--heap-via", via]).report
    for size in (7000, 9000):
        assert stacks_of(report, size) == {("with_frame", "true_caller", "main", False)}
        assert stacks_of(report, size + 1) == {("without_frame", True)}


def test_that_needs_no_symbols():
    tool("objcopy", "--strip-all", PROGRAM, "stripped")
    report = record("./stripped").report

    def named(size):
        offsets = {tuple(re.findall(r"stripped\+(\w+)", str(stack))): stack[-1] for stack in stacks_of(report, size)}
        return {(*tool("addr2line", "-fe", PROGRAM, *each).split()[::2], cut) for each, cut in offsets.items()}

    assert named(7000) == {("with_frame", "true_caller", "main", False)}
    assert named(7001) == {("without_frame", True)}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_what_the_instructions_show_agrees_with_the_compilers_rules(tmp_path, compiler):
    """The same code with and without frame pointers lies side by side, with and without symbols."""
    for name, flag in (("text", "-fno-omit-frame-pointer"), ("table", "-fomit-frame-pointer")):
        tool(
            compiler,
            "-O2",
            "-fstack-protector-all",
            "-fPIC",
            "-D_GNU_SOURCE",
            f"-I{ROOT}/user",
            flag,
            "-c",
            ROOT / f"user/base/{name}.c",
        )
    for flags in ([], ["-s", "-Wl,--version-script=hidden"]):
        (tmp_path / "hidden").write_text("{ local: *; };")
        library = tmp_path / "lib.so"
        tool(compiler, "-shared", "-nostdlib", "text.o", "table.o", *flags, "-o", library)
        rule_at = rule_finder(library)
        code = [at for at, text in disassembly(library).items() if not re.search("nop|int3|%ax,%ax", text)]
        code = [address for address in code if rule_at(address)[0] != NONE]
        answers = inspect("linked", library, input="".join(f"{address:x}\n" for address in code))
        shown = {address for address, answer in zip(code, answers, strict=True) if answer == "1"}
        stated = {address for address in code if rule_at(address)[:2] == (FROM_FP, 16)}
        assert shown <= stated and len(shown) > 0.9 * len(stated) > 100
