"""Each Func's share of a serial pipeline's time, against Halide's own report; and a parallel one's whole time."""

import pinned
import pytest
from halide_checks import (
    KEEP,
    STAGES,
    build_programs,
    debian_halide,
    halide_in_virtualenv,
    jit_samples,
    only_pipeline,
    own_report,
    record_runs,
    start_jit,
)

HALIDES = {"Debian's Halide": debian_halide, "Halide 21": lambda: halide_in_virtualenv(pinned.halide())}


@pytest.mark.parametrize("halide", HALIDES)
def test_shares_are_those_of_halide_s_own_report(figure, tmp_path, halide):
    programs = build_programs(HALIDES[halide](), tmp_path)
    recording = record_runs(programs / "serial", 120, KEEP)
    _, funcs = only_pipeline(recording)
    own = own_report(recording.stdout + recording.stderr)
    own_total, our_total = sum(own[name][0] for name in STAGES), sum(funcs[name]["cpu_ns"] for name in STAGES)
    for name in STAGES:
        points = 100 * (funcs[name]["cpu_ns"] / our_total - own[name][0] / own_total)
        figure(f"{halide}: share of {name}, less Halide's", points, at_least=-3, at_most=3, unit="points")


@pytest.mark.parametrize("halide", HALIDES)
def test_the_table_holds_the_time_of_a_parallel_jit_pipeline(figure, halide):
    recording = start_jit(HALIDES[halide](), "parallel")
    recording.send("60\n")
    _, funcs = only_pipeline(recording.wait(), "result")
    share = sum(func["samples"] for func in funcs.values()) / len(jit_samples(recording))
    figure(f"{halide}: table's samples, of those in JIT code", 100 * share, at_least=97, at_most=105, unit="%")
