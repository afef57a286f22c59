"""Training loops on the simulated GPU, each held up by one line. A comment marks that line with its fault."""

import argparse
import contextlib
import gc
import hashlib
import itertools
import logging
import multiprocessing
import os
import queue
import socket
import subprocess
import sys
import threading
import time

import simgpu

KERNELS = [f"layer_{kind}" for _ in range(3) for kind in ("matmul", "activation", "norm")] + ["adam_update"]
# A server in a process of its own, which takes a while over each request.
SERVER = """
import os, time
while os.read(0, 1):
    time.sleep(0.03)
    os.write(0, b"x")
"""


def train(microseconds=1000):
    simgpu.copy_to_gpu(1 << 20)
    for name in KERNELS:
        simgpu.launch(name, microseconds)


def after(prepare):
    """A step that calls `prepare`, trains on the batch, and reads its loss."""

    def step():
        prepare()
        train()
        simgpu.item()

    return step


class Dataset:
    def __getitem__(self, index):
        return sum(number * number % 7 for number in range(300_000))  # planted: python slow_workers few_cores


def healthy():
    steps = itertools.count()

    def step():
        train(2000)
        if next(steps) % 20 == 19:
            simgpu.item()

    return step


def python():
    return after(lambda: Dataset()[0])


def native():
    def augment():
        hashlib.pbkdf2_hmac("sha256", b"image", b"salt", 60_000)  # planted: native

    return after(augment)


def network():
    ours, theirs = socket.socketpair()
    subprocess.Popen([sys.executable, "-c", SERVER], stdin=theirs)

    def fetch():
        ours.send(b"?")
        ours.recv(1)  # planted: network

    return after(fetch)


def disk():
    file = os.open("scratch", os.O_WRONLY | os.O_CREAT | os.O_SYNC)

    def spill():
        until = time.monotonic() + 0.03
        while time.monotonic() < until:
            os.pwrite(file, bytes(1 << 16), 0)  # planted: disk

    return after(spill)


def garbage():
    kept = [[number] for number in range(400_000)]

    def step():
        train()
        simgpu.item()
        gc.collect()  # planted: garbage
        simgpu.launch("metric", len(kept) / 1e4)

    return step


def gil():
    def compute_metrics():
        while True:
            sum(range(200_000))  # planted: gil

    threading.Thread(target=compute_metrics, daemon=True).start()
    return after(lambda: None)


def item():
    def step():
        for number in range(300):
            simgpu.launch(f"norm_{number % 3}", 5)
            simgpu.item()  # planted: item
        # This call waits longer than all of those, and leaves the GPU idle only once.
        simgpu.launch("adam_update", 8000)
        simgpu.synchronize()

    return step


def checkpoint():
    steps, usual = itertools.count(1), after(lambda: None)

    def save_checkpoint():
        time.sleep(1.2)  # planted: checkpoint

    def step():
        usual()
        if next(steps) % 120 == 0:
            save_checkpoint()

    return step


def log():
    logging.basicConfig(filename=os.devnull, level=logging.INFO)
    losses = [number / 7 for number in range(40_000)]

    def report():
        logging.info("losses: %s", losses)  # planted: log

    return after(report)


def produce(batches, cores):
    os.sched_setaffinity(0, cores)
    for index in itertools.count():
        batches.put(Dataset()[index])


def with_workers(count):
    batches, core = multiprocessing.Queue(2), {max(os.sched_getaffinity(0))}
    for _ in range(count):
        multiprocessing.get_context("fork").Process(target=produce, args=(batches, core), daemon=True).start()
    return after(batches.get)


def slow_workers():
    return with_workers(1)


def few_cores():
    return with_workers(4)


def repeat_on_a_thread(work):
    def keep_on():
        while True:
            work()

    threading.Thread(target=keep_on, daemon=True).start()


def prefetch():
    batches = queue.Queue(2)

    def download():
        while True:
            time.sleep(0.04)  # planted: prefetch
            batches.put(None)

    threading.Thread(target=download, daemon=True).start()
    repeat_on_a_thread(lambda: time.sleep(0.5))  # A heartbeat, which sleeps just as much.
    return after(batches.get)


def two_threads():
    """Either thread could be the one that fills the queue."""
    batches = queue.Queue(2)

    def poll():
        while True:
            time.sleep(0.002)

    threading.Thread(target=poll, daemon=True).start()
    repeat_on_a_thread(lambda: batches.put(time.sleep(0.04)))
    return after(lambda: batches.get())  # planted: two_threads


def startup():
    simgpu.synchronize()
    time.sleep(6)  # planted: startup
    return healthy()


def hang():
    steps, usual = itertools.count(1), after(lambda: None)

    def step():
        usual()
        if next(steps) == 60:
            with contextlib.suppress(queue.Empty):
                queue.Queue().get(timeout=5)  # planted: hang
            os._exit(1)

    return step


FAULTS = [healthy, python, native, network, disk, garbage, gil, item, checkpoint, slow_workers, few_cores]
FAULTS += [prefetch, two_threads, log, startup, hang]


def main():
    faults = {fault.__name__: fault for fault in FAULTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=faults)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--no-nvtx", action="store_true")
    args = parser.parse_args()

    step = faults[args.fault]()
    simgpu.synchronize()
    until = time.monotonic() + args.seconds
    while time.monotonic() < until:
        with contextlib.nullcontext() if args.no_nvtx else simgpu.nvtx_range("step"):
            step()
    simgpu.synchronize()


if __name__ == "__main__":
    main()
