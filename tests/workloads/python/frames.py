"""Allocates blocks of telltale sizes from many kinds of frame, and prints Python's own account of each stack."""

import ctypes
import sys
import threading

libc = ctypes.CDLL(None)
ROUNDS = 1500
expected = {}


def take(size):
    """ctypes lets go of the GIL for the call."""
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    expected[size] = stack
    libc.malloc(size)


# As a package's function, it is passed over for the line that called it.
take.__code__ = take.__code__.replace(co_filename="/opt/site-packages/taking.py")


class Shop:
    def __init__(self):
        take(700_001)

    def order(self):
        def nested():
            take(700_002)

        nested()


def generate():
    yield 1
    take(700_003)


async def fetch():
    take(700_004)


async def serve():
    await fetch()


def compare(item):
    take(700_005)
    return item


def größe_測定():
    take(700_006)


def descend(depth):
    return descend(depth - 1) if depth else take(700_007)


def short_lived_functions():
    """Each is freed before the next is made, so most get the same addresses."""
    for number in range(40):
        scope = {"take": take}
        source = (
            "\n" * (number % 3) + f"def made_{number:02}():\n" + "\n" * (number % 5) + f"  take({710_000 + number})"
        )
        exec(compile(source, f"made_{number % 7}.py", "exec"), scope)
        scope.pop(f"made_{number:02}")()


def long_function():
    """Its table of lines is long, and has jumps that take several entries."""
    scope = {"take": take}
    source = "def long(x):\n" + "  x += 1\n" * 900 + "\n" * 700 + "  take(\n700_008\n)\n  return x"
    exec(compile(source, "long.py", "exec"), scope)
    scope["long"](0)


def first_line():
    return bytes(3001)


def two_lines():
    """The native stacks are the same, and they come often enough for the hooks to stop trapping."""
    for _ in range(ROUNDS):
        first_line()
        bytes(3002)
        bytes(3003)


Shop().order()
list(generate())
next(serve().__await__(), None)
sorted([1], key=compare)
größe_測定()
descend(300)
short_lived_functions()
long_function()
thread = threading.Thread(target=take, args=(700_009,))
thread.start()
thread.join()
two_lines()
print(ascii(expected))
