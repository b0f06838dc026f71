"""What the models here share: they wait to be traced, and say what their framework's own profiler saw."""

import json
import os
import sys
from collections import defaultdict

RUNS = int(os.environ.get("RUNS", 5))
ROWS, WIDTH = int(os.environ.get("ROWS", 384)), 256
TENSOR_BYTES = ROWS * WIDTH * 4


def wait(word):
    """As case.h does."""
    if "CASE_WAIT" in os.environ:
        print(word, flush=True)
        sys.stdin.readline()


def finish(operators, **more):
    """`operators` has a (type, node's name, nanoseconds) for each call."""
    profile = defaultdict(list)
    for kind, name, nanoseconds in operators:
        profile[kind].append([name, nanoseconds])
    print(json.dumps(dict(profile=profile, runs=RUNS, tensor_bytes=TENSOR_BYTES, **more)), flush=True)
