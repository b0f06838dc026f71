"""The in-process sampler. At an interval of 1 byte it samples every block at its own size, so figures are exact."""

import re

import pytest
from harness import BUILD, PYTHON, ROOT, Process, Totals, Workload, attach, record, run

LIBRARY = BUILD / "libheapstep-preload.so"
EVERY_BLOCK = ["--heap", "preload", "--heap-interval", "1"]
ALLOCATORS = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}

CALL_BY_NAME = Workload("call_by_name.c", "-Wl,--no-as-needed", "-lstdc++")
BAD_ALLOC = Workload("cases/bad_alloc.cpp")
EARLY = Workload("preload_library.c", "-shared", "-fPIC", name="libearly.so")
HAZARDS = Workload("preload_hazards.c", EARLY)
PLUGIN = Workload("cxx_plugin.cpp", "-shared", "-fPIC", name="plugin.so")
SERVICE = Workload("heap_service.c", "-include", ROOT / "user/preload/samples.h")

HUGE = 1 << 60
NOTHROW, ALIGNED = "RKSt9nothrow_t", "St11align_val_t"
# For each library: calls that allocate 1024 bytes, calls that resize P to 2048, and calls that free P.
C_CALLS = (
    "malloc(1024) calloc(16,64) aligned_alloc(64,1024) memalign(8,1024) memalign(256,1024) valloc(1024)"
    " posix_memalign(&P,64,1024) realloc(0,1024) reallocarray(0,16,64)",
    "realloc(P,2048) reallocarray(P,32,64)",
    "free(P)",
)
LIBC_CALLS = (
    "pvalloc(1024) __libc_malloc(1024) __libc_calloc(16,64) __libc_memalign(64,1024)",
    "__libc_realloc(P,2048)",
    "__libc_free(P)",
)
OWN_CALLS = {
    "glibc": [LIBC_CALLS],
    "jemalloc": [("mallocx(1024,0)", "rallocx(P,2048,0)", "dallocx(P,0) sdallocx(P,1024,0)")],
    "tcmalloc": [
        LIBC_CALLS,
        (
            "tc_malloc(1024) tc_malloc_skip_new_handler(1024) tc_calloc(16,64) tc_valloc(1024) tc_pvalloc(1024)"
            " tc_memalign(64,1024) tc_posix_memalign(&P,64,1024) tc_new(1024) tc_new_nothrow(1024,T)"
            " tc_new_aligned(1024,64) tc_new_aligned_nothrow(1024,64,T) tc_newarray(1024)"
            " tc_newarray_nothrow(1024,T) tc_newarray_aligned(1024,64) tc_newarray_aligned_nothrow(1024,64,T)",
            "tc_realloc(P,2048)",
            "cfree(P) tc_free(P) tc_cfree(P) tc_free_sized(P,1024) tc_delete(P) tc_delete_nothrow(P,T)"
            " tc_delete_sized(P,1024) tc_delete_aligned(P,8) tc_delete_aligned_nothrow(P,8,T)"
            " tc_delete_sized_aligned(P,1024,8) tc_deletearray(P) tc_deletearray_nothrow(P,T)"
            " tc_deletearray_sized(P,1024) tc_deletearray_aligned(P,8) tc_deletearray_aligned_nothrow(P,8,T)"
            " tc_deletearray_sized_aligned(P,1024,8)",
        ),
    ],
    "mimalloc": [
        LIBC_CALLS,
        (
            "mi_malloc(1024) mi_malloc_small(1024) mi_malloc_aligned(1024,64) mi_malloc_aligned_at(1024,64,0)"
            " mi_zalloc(1024) mi_zalloc_small(1024) mi_zalloc_aligned(1024,64) mi_zalloc_aligned_at(1024,64,0)"
            " mi_valloc(1024) mi_pvalloc(1024) mi_new(1024) mi_new_nothrow(1024) mi_new_aligned(1024,64)"
            " mi_new_aligned_nothrow(1024,64) mi_calloc(16,64) mi_calloc_aligned(16,64,64)"
            " mi_calloc_aligned_at(16,64,64,0) mi_mallocn(16,64) mi_new_n(16,64) mi_memalign(64,1024)"
            " mi_aligned_alloc(64,1024) mi_posix_memalign(&P,64,1024)",
            "reallocf(P,2048) mi_realloc(P,2048) mi_realloc_aligned(P,2048,64) mi_realloc_aligned_at(P,2048,64,0)"
            " mi_rezalloc(P,2048) mi_rezalloc_aligned(P,2048,64) mi_rezalloc_aligned_at(P,2048,64,0)"
            " mi_new_realloc(P,2048) mi_reallocn(P,32,64) mi_reallocarray(P,32,64) mi_recalloc(P,32,64)"
            " mi_recalloc_aligned(P,32,64,64) mi_recalloc_aligned_at(P,32,64,64,0) mi_new_reallocn(P,32,64)"
            " mi_reallocf(P,2048)",
            "mi_free(P) mi_cfree(P) mi_free_size(P,1024) mi_free_aligned(P,8) mi_free_size_aligned(P,1024,8)",
        ),
    ],
}
# Scripts and their (allocations, bytes, live bytes).
CORNERS = {
    f"malloc({HUGE}) calloc({HUGE},{HUGE}) posix_memalign(&P,3,1024)": (0, 0, 0),
    f"P=malloc(1024) realloc(P,{HUGE})": (1, 1024, 1024),
    f"P=malloc(1024) realloc(P,{HUGE}) free(P)": (1, 1024, 0),
    f"P=malloc(1024) reallocarray(P,{HUGE},16)": (1, 1024, 1024),
    "P=malloc(1024) realloc(P,0)": (1, 1024, 0),
    "P=malloc(1024) realloc(P,1000)": (2, 2024, 1000),
}
OWN_CORNERS = {
    "jemalloc": {
        "P=mallocx(1000,0) xallocx(P,1024,0,0)": (2, 2024, 1024),
        "P=mallocx(1000,0) xallocx(P,4096,0,0)": (1, 1000, 1000),
    },
    "mimalloc": {
        "mi_strdup(T) mi_strndup(T,49)": (2, 150, 150),
        f"P=mi_malloc(1024) mi_reallocf(P,{HUGE})": (1, 1024, 0),
    },
}


def cxx_scripts():
    for new, delete in ("_Znwm", "_ZdlPv"), ("_Znam", "_ZdaPv"):
        for alignment, bytes_ in ("", ""), (ALIGNED, ",64"):
            plain = f"{new}{alignment}(1024{bytes_})"
            yield f"{plain} {new}{alignment}{NOTHROW}(1024{bytes_},T)", (2, 2048, 2048)
            yield f"P={plain} {delete}{alignment}(P{bytes_})", (1, 1024, 0)
            yield f"P={plain} {delete}m{alignment}(P,1024{bytes_})", (1, 1024, 0)
            yield f"P={plain} {delete}{alignment}{NOTHROW}(P{bytes_},T)", (1, 1024, 0)


def scripts_for(allocator):
    scripts = CORNERS | OWN_CORNERS.get(allocator, {}) | dict(cxx_scripts())
    for allocates, resizes, frees in C_CALLS, *OWN_CALLS[allocator]:
        for call in allocates.split():
            assigned = call if "&P" in call else f"P={call}"
            scripts[f"{assigned} free(P) {call}"] = (2, 2048, 1024)
        scripts |= {f"P=malloc(1024) {call}": (2, 3072, 2048) for call in resizes.split()}
        scripts |= {f"P=malloc(1024) {call}": (1, 1024, 0) for call in frees.split()}
    return scripts


def test_the_scripts_call_every_wrapped_function():
    wrapped = set(re.findall(r"^WRAP\w*\((\w+)", (ROOT / "user/preload/functions.h").read_text(), re.MULTILINE))
    called = {name for each in ALLOCATORS for name in re.findall(r"(\w+)\(", " ".join(scripts_for(each)))}
    assert wrapped - called == {"free_sized", "free_aligned_sized"}  # C23, which Debian 12 lacks


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_entry_point_counts_once(allocator):
    scripts = scripts_for(allocator)
    report = record(CALL_BY_NAME, *scripts, options=EVERY_BLOCK, env={"LD_PRELOAD": ALLOCATORS[allocator]}).report
    steps = {script: report.step(str(number)) for number, script in enumerate(scripts, 1)}
    assert {
        script: (step["allocations"], step["allocated_bytes"], step["live_bytes"]) for script, step in steps.items()
    } == scripts
    assert {site["stack"][0] for site in report.sites("make_call")} - {"operator new"} == {"make_call"}


# Debian's mimalloc is built as C, and aborts where the others throw.
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_bad_alloc_is_caught_and_sampling_goes_on(allocator):
    report = record(BAD_ALLOC, options=EVERY_BLOCK, env={"LD_PRELOAD": ALLOCATORS[allocator]}).report
    assert report.totals("site_unwound") == (100, 3300, 0)
    assert report.totals("site_in_catch") == (100, 7700, 7700)
    assert report.totals("site_after") == (100, 12300, 12300)


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_start_up_threads_and_fork(allocator):
    report = record(HAZARDS, options=EVERY_BLOCK, env={"LD_PRELOAD": ALLOCATORS[allocator]}).report
    assert report.totals("site_constructor") == (1, 1111, 1111)
    assert report.totals("site_weak_free") == (1, 2222, 0)
    assert report.totals("site_churn") == (4 * 5000 * 2, 4 * 5000 * 8000, 0)
    assert report.totals("site_thread_exit") == (4, 4 * 333, 4 * 333)
    assert report.totals("site_child") == (10, 10 * 444, 5 * 444)


def test_a_c_program_can_load_a_cxx_plugin():
    script = f"import ctypes; exit(ctypes.CDLL({str(PLUGIN)!r}).site_plugin())"
    report = record(PYTHON, "-S", "-c", "from sys import exit;" + script, options=EVERY_BLOCK).report
    sites = [site for site in report.sites("site_plugin") if site["stack"][0].startswith(("operator new", "site_"))]
    assert Totals.of(*sites) == (2, 1110, 555)


def test_functions_that_the_process_lacks_stay_absent():
    result = run(CALL_BY_NAME, "mallocx(1,0)", env={"LD_PRELOAD": LIBRARY}, status=1)
    assert result.stderr == "no function mallocx\n"


def test_it_needs_libc_alone():
    assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY).stdout) == ["libc.so.6"]


@pytest.mark.parametrize("interval", ["0", "64k", "-1", "", "9" * 30])
def test_a_bad_interval_is_named(interval):
    result = run("true", env={"LD_PRELOAD": LIBRARY, "HEAPSTEP_HEAP_INTERVAL": interval})
    assert "HEAPSTEP_HEAP_INTERVAL is not a number of bytes" in result.stderr


def start_service():
    return Process(SERVICE, env={"LD_PRELOAD": LIBRARY, "HEAPSTEP_HEAP_INTERVAL": 1}).wait_for("ready\n")


def ask(service, *lines):
    for line in lines:
        answered = service.stdout.count("done\n")
        service.send(line + "\n")
        service.wait_for("done\n", count=answered + 1)


@pytest.mark.vm
def test_a_service_can_be_traced_later_and_again():
    service = start_service()
    for mode in "preload", "auto":
        ask(service, "keep 77")
        recording = attach(service.pid, ["--heap", mode])
        ask(service, "keep 50", "drop", "keep 30")
        assert recording.stop().report.totals("site_keep") == (80, 8000, 3000)
    service.wait()


def test_a_full_table_says_so_and_misses_no_free():
    service = start_service()
    ask(service, "crowd 20")
    recording = attach(service.pid, ["--heap", "preload"])
    ask(service, "keep 20", "drop")
    assert recording.stop().report.totals("site_keep") == (20, 2000, 0)
    assert service.stderr.count("the table of sampled blocks is full") == 1
