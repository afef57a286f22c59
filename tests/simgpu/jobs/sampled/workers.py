"""Waits for two workers, which are started in each of the ways that the arguments name."""

import multiprocessing
import sys
import time

import sampler
import simgpu


def decode():
    time.sleep(0.01)


def _worker_loop(batches):
    while True:
        batches.put(decode())


def other_child():
    time.sleep(600)


def start(context, target, *arguments):
    child = context.Process(target=target, args=arguments, daemon=True)
    child.start()
    return child


def epoch(method):
    context = multiprocessing.get_context(method)
    began = time.monotonic()
    queues = context.Queue(1), context.Queue(1)
    workers = [start(context, _worker_loop, batches) for batches in queues]
    for batches in queues:
        batches.get()
    # The sampler looks at a child the less often, the longer it has not become a worker.
    start_up = time.monotonic() - began
    end = time.monotonic() + start_up + 0.8
    while time.monotonic() < end:
        sampler.repeat(lambda: [batches.get() for batches in queues], 20)
    print(method, *(worker.pid for worker in workers))
    for worker in workers:
        worker.kill()


if __name__ == "__main__":
    start(multiprocessing.get_context("fork"), other_child)
    simgpu.launch("kernel", 1)
    for method in sys.argv[1:]:
        epoch(method)
