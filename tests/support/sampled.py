"""Runs the jobs that try the host sampler, and reads its samples from their recordings."""

import collections
import functools
import json
import subprocess
from typing import NamedTuple

from support import product
from support.replay import SANITIZED, query
from support.simulated import PRIORITY, WITH_SIMGPU

JOBS = product.ROOT / "tests/simgpu/jobs/sampled"
# The environments that scripts/setup makes, by the Python in each.
PYTHONS = {
    "3.10": "python3.10",
    "3.11": "python3.11",
    "3.12": "python3.12",
    "3.13": "torch",
    "3.13t": "python3.13t",
    "3.14": "python3.14",
    "3.14t": "python3.14t",
}


class Frame(NamedTuple):
    file: str
    function: str
    line: int


class Sample(NamedTuple):
    stack: tuple
    holder: tuple
    reason: str
    process: str
    thread: int
    workers: int

    @property
    def functions(self):
        return [frame.function for frame in self.stack]


class SampledJob:
    """Its rate is 1,000 Hz, whatever that costs, unless `variables` say otherwise."""

    def __init__(self, folder, python, *arguments, forbid="", urgent=False, **variables):
        self.out = folder / "out"
        preloaded = [*sanitizer_runtime(), *([product.BUILD / "replay/libforbid.so"] if forbid else [])]
        preload = f"LD_PRELOAD={' '.join(map(str, preloaded))}"
        # A job may run for long, and `samples` must find them all.
        defaults = {
            "STEPSCOPE_MAX_DISK": "4G",
            "STEPSCOPE_SAMPLING": 1000,
            "STEPSCOPE_BUDGET": 100,
            "STEPSCOPE_STALL_AFTER": "off",
        }
        launcher = [*(PRIORITY if urgent else []), WITH_SIMGPU, "env", preload]
        done = subprocess.run(
            [*launcher, python, "-B", *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=folder,
            env=product.environment(
                CUDA_INJECTION64_PATH=product.LIBRARY,
                STEPSCOPE_OUT=self.out,
                SIMGPU_FORBID=forbid,
                PYTHONPATH=JOBS,
                **defaults | variables,
            ),
            timeout=1000,
        )
        assert done.returncode == 0, done.stderr
        self.stdout = done.stdout
        self.messages = [line for line in done.stderr.splitlines() if line.startswith("stepscope: ")]
        (self.file,) = self.out.glob("*.sqlite")

    @functools.cached_property
    def samples(self):
        texts = dict(query(self.file, "SELECT id, value FROM StringIds"))
        stacks = {None: ()}
        for number, text in sorted(texts.items()):
            if text.startswith("frame\t"):
                _, caller, line, function, file = text.split("\t", 4)
                stacks[number] = (*stacks.get(int(caller), ()), Frame(file, function, int(line)))
        sql = "SELECT stack, holder, reason, process, thread, workers FROM STEPSCOPE_HOST_SAMPLES"
        return [Sample(stacks.get(a, ()), stacks.get(b, ()), *rest) for a, b, *rest in query(self.file, sql)]

    def reasons_in(self, function):
        return collections.Counter(sample.reason for sample in self.samples if function in sample.functions)

    def paused_stacks(self):
        """Of stacks.py: those that Python gave, and those that the sampler did."""
        own = {tuple(Frame(*frame) for frame in stack) for stack in json.loads(self.stdout)}
        nap = next(iter(own))[-1]
        return own, {sample.stack for sample in self.samples if sample.stack[-1:] == (nap,)}

    def chains(self):
        """Of stacks.py: how many samples of its chains were "whole", "cut" short, and "impossible"."""
        counts = collections.Counter()
        in_chains = [
            sample for sample in self.samples if any(frame.file == "chains.py" for frame in sample.stack)
        ]
        for sample in in_chains:
            names = [frame.function for frame in sample.stack if frame.file == "chains.py"]
            if names == ["<module>"]:
                continue
            callers = sample.stack[: -len(names)]
            possible = (
                names == [f"{names[0][0]}{depth}" for depth in range(len(names))]
                and [frame.function for frame in callers] == ["<module>", "repeat", "<lambda>", "alternate"]
                and source_line(callers[-1]) == f"{names[0]}()"
            )
            counts["impossible" if not possible else "whole" if len(names) == 10 else "cut"] += 1
        return counts

    def made_code(self):
        """Of chaos.py: how many samples of the code that it makes were "right", and how many "wrong"."""
        counts = collections.Counter()
        for sample in self.samples:
            if made := {frame.file for frame in sample.stack if frame.file[:3] in ("ev_", "od_")}:
                caller = "even" if min(made).startswith("ev_") else "odd"
                counts["right" if len(made) == 1 and caller in sample.functions else "wrong"] += 1
        return counts


@functools.cache
def source_line(frame):
    with open(frame.file) as file:
        return file.readlines()[frame.line - 1].strip()


def sanitizer_runtime():
    """Python is not built with a sanitizer, so its runtime must be preloaded, and the C++ runtime with it."""
    if not SANITIZED:
        return []
    needed = [
        line.split() for line in subprocess.check_output(["ldd", product.LIBRARY], text=True).splitlines()
    ]
    return [
        words[2]
        for name in ("libasan", "libtsan", "libstdc++")
        for words in needed
        if words[0].startswith(name)
    ]
