"""Records the models of tests/workloads/frameworks, each of which also runs its framework's own profiler."""

import json
from types import SimpleNamespace

from harness import WORKLOADS, record, record_live


def record_model(python, name, via, launched=False, **settings):
    """The result's `profile` has a (node's name, nanoseconds) for each call, by the operator's type."""
    command = [python, "-B", WORKLOADS / f"frameworks/{name}_model.py"]
    # Imports allocate millions of blocks. At this interval, one tensor in 10^10 goes unsampled.
    precision = ["sampled", "--heap-interval", 16384] if launched else ["exact"]
    options = ["--heap", *precision, "--heap-via", via] if via else ["--heap", "off"]
    recording = (record if launched else record_live)(*command, options=options, env=settings)
    output = (recording if launched else recording.target).stdout
    (said,) = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    return SimpleNamespace(trace=recording.trace, report=recording.report, **said)
