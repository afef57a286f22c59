"""Three ranks that train together, of which rank 1 straggles or hangs.

Usage: ranks.py straggler|barrier|hang

With `barrier`, the others wait for it on the host, and not in the collective.
"""

import multiprocessing
import os
import socket
import sys
import time

import simgpu

RANKS, ODD_RANK, STEPS, LATE = 3, 1, 30, 0.03


def fetch(seconds):
    ours, _ = socket.socketpair()
    ours.settimeout(seconds)
    try:
        ours.recv(1)  # planted: straggler barrier hang
    except TimeoutError:
        return


def train(rank, fault, barrier):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
    simgpu.synchronize()
    for _ in range(STEPS):
        barrier.wait()
        time.sleep(0.04)  # Every rank does this, so it is not why one is late.
        if fault != "hang" and rank == ODD_RANK:
            fetch(3 * LATE if fault == "barrier" else LATE)  # Samples need more to go by than records.
        if fault == "barrier":
            barrier.wait()
        simgpu.copy_to_gpu(1 << 20)
        for name in ("forward", "backward"):
            simgpu.launch(name, 2000)
        waits = LATE if fault == "straggler" and rank != ODD_RANK else 0
        simgpu.launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 1000 + waits * 1e6)
        simgpu.launch("adam_update", 1000)
        simgpu.item()
    if fault == "hang":
        if rank == ODD_RANK:
            fetch(4)
        barrier.wait()
        os._exit(0)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    together = context.Barrier(RANKS)
    ranks = [context.Process(target=train, args=(rank, sys.argv[1], together)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
