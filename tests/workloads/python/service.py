"""Does a job for each line of its input, and then prints the job's name and its result."""

import _tracemalloc as tracemalloc
import os
import sys
import time

# The other modules are imported where they are needed, as an exact trace of an import is large.
kept = []


def keep_small(count):
    """Each takes 333 bytes from pymalloc, or 16 more without a GIL."""
    size = 300
    for _ in range(count):
        kept.append(bytes(size))


def drop_small(count):
    size = 200
    for _ in range(count):
        bytes(size)


def shrink_large(count):
    """The buffer comes from malloc, and stays there when it is cut down to what was read."""
    reader, writer = os.pipe()
    for _ in range(count):
        os.write(writer, b"x" * 100)
        kept.append(os.read(reader, 60_000))


def objects():
    keep_small(1000)
    drop_small(500)
    shrink_large(200)
    return sys.getsizeof(kept[0])


def many_objects():
    keep_small(300_000)
    return sys.getsizeof(kept[0])


class Cart:
    def tally(self, number):
        if number % 10 == 0:
            raise ValueError(number)
        return number

    def add_all(self):
        total = 0
        for number in range(100):
            try:
                total += self.tally(number)
            except ValueError:
                total -= 1
        return total


def tally(number):
    return number


def pages():
    yield 1
    yield 2


class Pause:
    def __await__(self):
        yield


async def fetch(fails):
    await Pause()
    await Pause()
    if fails:
        raise KeyError


def fetch_all():
    """They take turns, as under an event loop."""
    tasks, failures = [fetch(number < 2) for number in range(20)], 0
    for task in tasks * 3:
        try:
            task.send(None)
        except (StopIteration, KeyError) as ending:
            failures += isinstance(ending, KeyError)
    return failures


def steps():
    return [Cart().add_all(), sum(map(tally, range(7))), sum(sum(pages()) for _ in range(3)), fetch_all()]


def fork():
    if (child := os.fork()) == 0:
        keep_small(1000)
        Cart().add_all()
        os._exit(0)
    return os.waitpid(child, 0)[1]


def descend(depth):
    return descend(depth - 1) + 1 if depth else tally(0)


def recurse():
    """From 3.11 this takes no native stack, and so must work however little there is."""
    import threading

    sys.setrecursionlimit(300_000)
    threading.stack_size(64 << 10)
    # An id that is aligned as an address would be is the hardest to tell from the start of the thread's stack.
    while not kept:
        thread = threading.Thread(target=lambda: threading.get_native_id() % 16 or kept.append(descend(20_000)))
        thread.start()
        thread.join()
    return descend(200_000) + kept.pop()


def burn():
    until = time.thread_time() + 0.1
    while time.thread_time() < until:
        sum(range(1000))


def touch():
    import mmap

    memory = mmap.mmap(-1, 16 << 20, flags=mmap.MAP_PRIVATE)
    for offset in range(0, len(memory), 4096):
        memory[offset] = 1


def wait_for_ever(lock):
    lock.acquire()


def start_sleeper():
    import threading

    lock = threading.Lock()
    lock.acquire()
    thread = threading.Thread(target=wait_for_ever, args=(lock,), daemon=True)
    thread.start()
    while sys._current_frames()[thread.ident].f_code.co_name != "wait_for_ever":
        time.sleep(0.001)
    return thread.native_id


def start_tracemalloc():
    tracemalloc.start()


def stop_tracemalloc():
    has_seen = tracemalloc.get_traced_memory()[0] > 0
    tracemalloc.stop()
    return has_seen


def hooks():
    """What CPython itself says has been replaced. Hooks that are no longer wanted leave when they next run."""
    import ctypes

    for number in range(200_000):
        tally(str(number))
    api = ctypes.pythonapi
    api._PyMem_GetCurrentAllocatorName.restype = ctypes.c_char_p
    api.PyInterpreterState_Get.restype = api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
    loop = api._PyInterpreterState_GetEvalFrameFunc(ctypes.c_void_p(api.PyInterpreterState_Get()))
    has_tool = hasattr(sys, "monitoring") and any(sys.monitoring.get_tool(tool) for tool in range(6))
    has_steps = has_tool or loop != ctypes.cast(api._PyEval_EvalFrameDefault, ctypes.c_void_p).value
    return ["objects"] * (api._PyMem_GetCurrentAllocatorName() is None) + ["steps"] * has_steps


print("ready", flush=True)
for line in sys.stdin:
    print(line.strip(), repr(globals()[line.strip()]()), flush=True)
os._exit(0)
