"""How near the sampled heap modes come, which is a matter of chance, and when `auto` leaves exact mode."""

import os
from pathlib import Path

import pytest
from test_heap_modes import record_dropped_heap, record_hot_loop, record_known_bytes


def error_percent(estimate, truth):
    return abs(estimate / truth - 1) * 100


@pytest.mark.parametrize("mode", ["sampled", "preload"])
def test_estimates_of_400_mb(mode, figure):
    # The 100 MB that each site keeps yield about 3,000 samples, so 15% is over 8 standard deviations.
    recording, truths = record_known_bytes(mode, 400_000_000)
    for index, field in enumerate(["allocations", "allocated bytes", "live bytes"]):
        # The 16-byte blocks of site_mixed are many, and hardly ever sampled.
        names = [name for name in truths if (name, field) != ("site_mixed", "allocations")]
        worst = max(error_percent(recording.report.totals(name)[index], truths[name][index]) for name in names)
        figure(f"--heap {mode}: largest error in a site's {field}", worst, at_most=15, unit="%")


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def test_auto_stays_exact_within_its_budget(figure):
    report = record_hot_loop("calm", until=lambda target, _: cpu_seconds(target.pid) > 1).report
    overhead = report["quality"]["overhead_percent"]
    figure("--heap auto: overhead at 100 allocations a second", overhead, at_most=10, unit="%")
    report.assert_exact()


def test_page_faults_show_growth_after_the_probes_are_dropped(figure):
    # Each CPU samples the faults of all processes together, so a busy neighbour adds noise.
    faults = sum(
        site["faults"]
        for site in record_dropped_heap(["--heap-via", "uprobes"]).report.sites("site_grow", "page_faults")
    )
    pages = (64 << 20) / os.sysconf("SC_PAGE_SIZE")
    figure("--heap auto: error in the page faults of 64 MiB", error_percent(faults, pages), at_most=50, unit="%")
