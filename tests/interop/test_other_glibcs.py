"""Hooks and the preload library on glibc 2.28, the oldest that they are meant for, and on a 32-bit one."""

import allocator_calls as calls
import pinned
from allocator_calls import MODES
from harness import MARKER_HEADER_FOLDER, WORKLOADS, attach, record, run
from hooks import HOOKS, Service, changed_code
from test_preload import LIBRARY, check_unharmed_and_reported


def build(source, output, *flags):
    """A program that loads that glibc. An RPATH, unlike a RUNPATH, also leads the preload library to its libdl."""
    root = pinned.glibc_2_28()
    libraries = root / "lib64"
    (loader,) = libraries.glob("ld-linux*")
    options = ["-O2", "-pthread", "-D_GNU_SOURCE", f"-I{WORKLOADS}", f"-I{MARKER_HEADER_FOLDER}", f"--sysroot={root}"]
    options += [f"-B{root}/usr/lib64", f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath={libraries}"]
    run("gcc", *options, WORKLOADS / source, *flags, "-o", output)
    return f"./{output}"


def test_every_function_counts_once():
    program = build("call_by_name.c", "calls", "-ldl")
    assert run(program, "P=gnu_get_libc_version() puts(P)").stdout == "2.28\n"
    present = calls.exports(pinned.glibc_2_28() / "lib64/libc.so.6")
    calls.check_every_function("", "preload", program, calls.scripts_calling(present))


def test_hooks_count_exactly_and_are_taken_out():
    service = Service(build("hooked_service.c", "service", "-ldl"))
    recording = attach(service.pid, [*HOOKS, "--heap", "exact"])
    service.wait_for_hooks().do("small", "early", "release")
    recording.stop().report.assert_exact()
    assert recording.report.totals("site_small") == (10, 1000, 500)
    assert recording.report.totals("site_early") == (10, 10_000, 5000)
    assert changed_code(service.pid) == []


def test_start_up_threads_and_fork_in_a_child_that_does_not_link_libdl():
    early = build("preload_library.c", "libearly.so", "-shared", "-fPIC")
    program = build("preload_hazards.c", "hazards", early)
    calls.check_preload_hazards(record("sh", "-c", f"{program} && true", options=MODES["preload"]).report)


def test_a_32_bit_child_is_unharmed_and_reported():
    flags = ["-m32", "-nostdlib", "-pie", "-Wl,--dynamic-linker=/lib/ld-linux.so.2"]
    run("gcc", *flags, WORKLOADS / "exit_32.S", "-o", "narrow")
    assert "wrong ELF class" in run("./narrow", env={"LD_PRELOAD": LIBRARY}, status=7).stderr
    check_unharmed_and_reported("./narrow", "narrow", 7)
