"""Encodes and decodes a JSON document, once for each round. It talks as loops.c does."""

import json
import os
import sys

DOCUMENT = [
    {"id": number, "name": f"user {number}", "tags": ["red", "green"], "score": number / 7, "home": {"floor": number}}
    for number in range(200)
]

print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        json.loads(json.dumps(DOCUMENT))
    print("done", flush=True)
