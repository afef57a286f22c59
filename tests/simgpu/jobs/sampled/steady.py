"""A loop that only its host holds back, 40 frames deep. It prints its threads' cost, second by second.

Usage: steady.py SECONDS [new]. With `new`, each step runs code that no step has run before.
"""

import collections
import json
import os
import pathlib
import sys
import time

import simgpu


class Layer:
    """Calling an object goes through C, as calling a PyTorch module does."""

    def __init__(self, depth, names):
        exec(compile("def forward(inner): inner()", f"layer_{depth}.py", "exec"), names)
        self.forward, self.inner = names["forward"], Layer(depth - 1, {}) if depth else launch

    def __call__(self):
        self.forward(self.inner)


def launch():
    for number in range(200):
        sum(number * number for number in range(500))  # As long as an eager operator takes.
        simgpu.launch(f"tiny_{number % 7}", 1)


def cpu_seconds():
    seconds = collections.Counter()
    for thread in pathlib.Path("/proc/self/task").iterdir():
        seconds[(thread / "comm").read_text().strip()] += (
            int((thread / "schedstat").read_text().split()[0]) / 1e9
        )
    return seconds


def main():
    model, steps, resident, cpu = Layer(18, {}), 0, [], []
    simgpu.synchronize()
    print(f"pid={os.getpid()}", flush=True)
    began, ran_before = time.monotonic(), time.thread_time()
    while (elapsed := time.monotonic() - began) < float(sys.argv[1]):
        simgpu.copy_to_gpu(1 << 10)
        if sys.argv[2:] == ["new"]:
            exec(compile("model()", f"/generated/step_{steps}.py", "exec"))
        else:
            model()
        simgpu.launch("adam_update", 1)
        steps += 1
        if elapsed > len(resident):
            cpu.append((elapsed, cpu_seconds()))
            resident.append(
                int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            )
    ran = time.thread_time() - ran_before
    print(json.dumps({"steps": steps, "seconds": elapsed, "ran": ran, "cpu": cpu, "resident": resident}))


main()
