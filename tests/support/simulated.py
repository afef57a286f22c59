"""Runs live Python jobs on the simulated GPU, under the shipped library."""

import dataclasses
import functools
import os
import pathlib
import re
import subprocess
import unittest

from support import product

WITH_SIMGPU = product.BUILD / "bin/with_simgpu"
JOBS = product.ROOT / "tests/simgpu/jobs"
# A job that other tests push off the CPU really is held back by its host. Only root may rise above them.
PRIORITY = ["nice", "-n", "-15"] if os.geteuid() == 0 else []
LOADINGS = ["run", "CUDA_INJECTION64_PATH", "LD_PRELOAD"]


def interpreter(name):
    """The Python of an environment that scripts/setup makes: "torch", "python3.10" and so on."""
    python = product.ROOT / ".tools" / name / "bin/python"
    if not python.exists():
        raise unittest.SkipTest(
            f"{name} comes from conda-forge: install micromamba, and run scripts/test again"
        )
    return python


@dataclasses.dataclass
class LiveJob:
    stdout: str
    stderr: str
    out: pathlib.Path

    def printed(self, name):
        return re.search(rf"\b{name}=(\[.*\]|\S+)", self.stdout)[1]

    @functools.cached_property
    def report(self):
        return product.analyze(self.out)

    @property
    def messages(self):
        return [line for line in self.stderr.splitlines() if line.startswith("stepscope: ")]


def live(folder, python, *arguments, loading="run", status=0, **variables):
    """`loading` is "run", the variable that names the agent, or None for no agent."""
    command, out = [WITH_SIMGPU, python, *arguments], folder / "out"
    if loading == "run":
        command = [product.STEPSCOPE, "run", "--", *command]
    elif loading:
        variables[loading] = product.LIBRARY
    done = subprocess.run(
        [str(word) for word in (*PRIORITY, *command)],
        capture_output=True,
        text=True,
        cwd=folder,
        env=product.environment(STEPSCOPE_OUT=out, **variables),
        timeout=280,
    )
    assert done.returncode == status, done.stderr
    return LiveJob(done.stdout, done.stderr, out)
