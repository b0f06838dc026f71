"""What the report leaves out about steps: their ids."""

import json
from collections import Counter

from harness import heapstep


def step_ids(trace):
    """How many steps began with each (kind, id)."""
    events = map(json.loads, heapstep("export", trace, "--to", "ndjson", "-o", "-").stdout.splitlines())
    return Counter((event["step"], event["id"]) for event in events if event["event"] == "step_begin")
