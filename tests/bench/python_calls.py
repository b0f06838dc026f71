"""Calls an empty function, once for each round. It talks as loops.c does."""

import os
import sys


def called():
    pass


def run(rounds):
    for _ in range(rounds):
        called()


print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    run(int(line))
    print("done", flush=True)
