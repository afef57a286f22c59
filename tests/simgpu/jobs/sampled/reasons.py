"""Spends some samples in each of the functions that the arguments name, which have a reason of their own."""

import functools
import gc
import hashlib
import multiprocessing
import os
import select
import socket
import subprocess
import sys
import threading
import time

import sampler
import simgpu

BYTES = bytes(4 << 20)


def python():
    end = time.perf_counter() + 0.01
    while time.perf_counter() < end:
        pass


def native():
    hashlib.sha512(BYTES)


def native_with_the_gil():
    sum(range(1_000_000))


@functools.cache
def heap():
    return [[] for _ in range(200_000)]


def collect():
    heap()
    gc.collect()


def sleep():
    time.sleep(0.01)


def lock():
    threading.Event().wait(0.01)


def pipe(ends=os.pipe()):  # noqa: B008
    select.select([ends[0]], [], [], 0.01)


def connection(ends=multiprocessing.Pipe()):  # noqa: B008
    ends[0].poll(0.01)


def network(ends=socket.socketpair()):  # noqa: B008
    ends[0].settimeout(0.01)
    try:
        ends[0].recv(1)
    except TimeoutError:
        return


def disk():
    with open("checkpoint", "wb", buffering=0) as file:
        file.write(BYTES)
        os.fsync(file.fileno())


def beside(other, work):
    """Runs `work` while another thread repeats `other`."""
    done = []

    def keep_on():
        while not done:
            other()

    (thread := threading.Thread(target=keep_on)).start()
    sampler.repeat(work, 30)
    done.append(True)
    thread.join()


def launch():
    for _ in range(5):
        simgpu.launch("kernel", 1)


def gil():
    beside(python, launch)


def collected_elsewhere():
    beside(collect, python)


def descheduled():
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    rivals = [subprocess.Popen(["sh", "-c", "while kill -0 $PPID; do :; done"]) for _ in range(6)]
    sampler.repeat(python, 200)
    for rival in rivals:
        rival.kill()
    os.sched_setaffinity(0, cpus)


simgpu.launch("kernel", 1)
for name in sys.argv[1:]:
    sampler.repeat(globals()[name], 60)
