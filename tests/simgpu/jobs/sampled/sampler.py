"""Lets a job wait for the sampler rather than for the clock, so that a loaded machine changes nothing."""

import ctypes
import functools
import pathlib
import platform
import re
import struct
import time


@functools.cache
def folder():
    for _ in range(1000):
        for thread in pathlib.Path("/proc/self/task").iterdir():
            try:
                if (thread / "comm").read_text() == "stepscope-host\n":
                    return thread
            except OSError:
                continue
        time.sleep(0.01)
    raise SystemExit("the sampler did not start")


def rounds():
    """It sleeps once after each round of samples."""
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", (folder() / "status").read_text(), re.M)[1])


def repeat(work, count):
    """Calls `work` at least once, and until the sampler has made this many more rounds."""
    end, deadline = rounds() + count, time.monotonic() + 60 + count / 100
    while True:
        work()
        if rounds() >= end:
            return
        assert time.monotonic() < deadline, "the sampler has stopped"


def kill_on_process_vm_readv():
    """Gives every thread of this process, the sampler's too, a seccomp filter that kills it for that call."""
    seccomp, process_vm_readv = {"x86_64": (317, 310), "aarch64": (277, 270)}[platform.machine()]
    load_call, jump_if_equal, give, kill, allow = 0x20, 0x15, 0x06, 0x80000000, 0x7FFF0000
    steps = [
        (load_call, 0, 0, 0),
        (jump_if_equal, 0, 1, process_vm_readv),
        (give, 0, 0, kill),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, no_new_privileges, set_filter, all_threads = ctypes.CDLL(None), 38, 1, 1
    assert libc.prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    assert libc.syscall(seccomp, set_filter, all_threads, program) == 0
