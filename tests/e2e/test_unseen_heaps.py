"""A heap that cannot be probed is reported, with its true cause."""

import shutil

import pytest
from harness import HEAPSTEP, WORKLOADS, Process, Workload, attach, heapstep, installed, record, run

LINKED_IN = {
    "jemalloc": Workload("cases/short_lived.c", "-l:libjemalloc.a", "-lm", "-Wl,--exclude-libs=ALL"),
    "tcmalloc": Workload(
        "cases/short_lived.c", "-l:libtcmalloc_minimal.a", "-lstdc++", "-lm", "-Wl,--exclude-libs=ALL"
    ),
}
STATIC = Workload("cases/short_lived.c", "-static", "-s")


def warnings_of(recording):
    return " ".join(recording.report["quality"]["warnings"])


def listed_warnings(file):
    return heapstep("list", file, "allocator:*", status=None).stderr


@pytest.mark.parametrize("name", LINKED_IN)
def test_a_stripped_allocator_is_recognised_until_its_debug_file_is_there(name):
    run("objcopy", "--only-keep-debug", LINKED_IN[name], "program.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", LINKED_IN[name], "program")
    shutil.move("program.debug", "elsewhere")
    recording = record("./program")
    assert f"has {name} linked in, but its symbols are stripped" in warnings_of(recording)
    assert not recording.report["quality"]["exact"]
    shutil.move("elsewhere", "program.debug")
    report = record("./program").report
    report.assert_exact()
    assert report["processes"][0]["allocator"] == name


def test_mimalloc_is_recognised_without_the_names_of_its_functions():
    library = installed("/usr/lib/*-linux-gnu/libmimalloc.so").read_bytes()
    with open("renamed.so", "wb") as file:
        file.write(library.replace(b"malloc\0", b"mallok\0").replace(b"mi_malloc_", b"mi_mallok_"))
    assert "has mimalloc linked in" in listed_warnings("renamed.so")


def test_a_file_that_only_knows_of_an_allocator_is_not_suspected():
    run("strip", "-o", "stripped", HEAPSTEP)
    libraries = [installed(f"/usr/lib/*-linux-gnu/lib{name}.so") for name in ("jemalloc", "tcmalloc", "mimalloc")]
    for file in ("stripped", STATIC, *libraries):
        assert "linked in" not in listed_warnings(file)


def test_each_program_without_an_allocator_gets_its_own_reason():
    go = [installed("/usr/lib/go-*/bin/go"), "build", "-o", "in_go", WORKLOADS / "go_function.go"]
    folder = run("pwd").stdout.strip()
    run(*go, env={"GOCACHE": f"{folder}/cache", "GOPATH": f"{folder}/path", "GOROOT": "", "GOFLAGS": ""})
    run("gcc", "-m32", "-nostdlib", "-static", WORKLOADS / "exit_32.S", "-o", "narrow")
    warnings = record("sh", "-c", f"./in_go; ./narrow; {STATIC}; true").report["quality"]["warnings"]
    reasons = {text.split()[5]: text.split(". ", 1)[1] for text in warnings if text.startswith("No allocator")}
    assert reasons.keys() == {"in_go,", "narrow,", "short_lived,"}
    assert reasons["in_go,"].startswith("It is written in Go")
    assert reasons["narrow,"].startswith("It is a 32-bit program")
    assert reasons["short_lived,"].startswith("It is static and stripped")


def test_nothing_is_guessed_of_programs_that_end_before_they_are_read():
    shell = Process("sh", "-c", "read line; for i in $(seq 300); do /bin/true; done; echo done; read line")
    recording = attach(shell.pid, ["--heap", "exact"])
    shell.send()
    shell.wait_for("done\n")
    assert "No allocator" not in warnings_of(recording.stop())
