"""The last call of handle() waits for the GIL, which hoard() keeps. Prints the ids of the two threads."""

import ctypes
import os
import platform
import sys
import threading

FUTEX = {"x86_64": b"202 ", "aarch64": b"98 "}[platform.machine()]

# Calls through a PyDLL keep the GIL, and with this interval no waiter asks for it.
libc = ctypes.PyDLL(None)
write, pread, usleep = libc.write, libc.pread, libc.usleep
sys.setswitchinterval(1000)

reader, writer = os.pipe()
main_call = os.open(f"/proc/self/task/{threading.get_native_id()}/syscall", os.O_RDONLY)
go = threading.Lock()


def hoard():
    call = ctypes.create_string_buffer(len(FUTEX))
    write(writer, b"x", 1)
    while call.raw != FUTEX:
        usleep(1000)
        pread(main_call, call, len(FUTEX), ctypes.c_long(0))
    usleep(100_000)


def work():
    with go:
        hoard()


def handle(is_last):
    if is_last:
        go.release()
        os.read(reader, 1)


def wait_for_a_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire(timeout=0.05)


go.acquire()
holder = threading.Thread(target=work)
holder.start()
for number in range(20):
    handle(number == 19)
holder.join()
wait_for_a_lock()
print(threading.get_native_id(), holder.native_id)
