"""The machine under test: starts jobs on its GPU, or on the simulated one, and keeps their logs."""

import json
import os
import shutil
import signal
import subprocess
import time

from gpu import rules

# A job that takes longer than this has hung, and should not use up the time of the checks after it.
LONGEST_JOB_SECONDS = 120
STEERING = (
    "STEPSCOPE_",
    "SLURM_",
    "OMPI_",
    "PMI",
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "CUDA_INJ",
    "NVTX_INJ",
)


class NotRun(Exception):
    """Why a check cannot be made on this machine."""


class Job:
    def __init__(self, command, variables, log, seconds):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(STEERING)}
        environment = {**inherited, **{name: str(value) for name, value in variables.items()}}
        words = [str(word) for word in command]
        self.log, self.seconds = log, seconds
        log.write_text(f"$ {' '.join(words)}\n{variables}\n")
        with open(log, "a") as file:
            self.process = subprocess.Popen(
                words, env=environment, cwd=log.parent, stdout=file, stderr=file, start_new_session=True
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace").split("\n", 2)[2]

    def wait_until(self, condition, what):
        deadline = time.monotonic() + self.seconds
        while not condition():
            if self.process.poll() is not None:
                self.finish()
                raise AssertionError(f"the job ended before {what}")
            assert time.monotonic() < deadline, f"waited {self.seconds:.0f} s for {what}"
            time.sleep(0.05)

    def finish(self):
        status = self.process.wait(self.seconds)
        assert status == 0, f"the job ended with status {status}: {self.output.strip()[-300:]}"
        return self.output

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)


class Machine:
    def __init__(self, python, simulated, deadline):
        self.python = os.path.abspath(python) if "/" in python else python
        self.simulated, self.deadline = simulated, deadline
        self.folder, self.jobs, self.modules = None, [], set()
        self.traces_calls = self.switches = True

    def seconds_left(self):
        return self.deadline - time.monotonic()

    def enter(self, folder):
        folder.mkdir()
        self.folder = folder

    def start(self, command, variables=None):
        log = self.folder / f"job-{len(self.jobs)}.log"
        self.jobs.append(
            Job(command, variables or {}, log, min(LONGEST_JOB_SECONDS, max(self.seconds_left(), 1)))
        )
        return self.jobs[-1]

    def run(self, command, variables=None):
        return self.start(command, variables).finish()

    def end_jobs(self):
        while self.jobs:
            self.jobs.pop().kill()

    def inspect(self, say):
        """Says what this machine has. Returns why nothing can be checked on it, if that is so."""
        try:
            version = self.run([rules.STEPSCOPE, "--version"]).strip()
        except (AssertionError, OSError) as error:
            return f"the bundle's command does not start here; make one with --portable. {error}"
        if self.simulated:
            say(f"{version}, on a SIMULATED GPU: this tries the bundle, and shows nothing about a real one.")
            return None
        doctor = self.start([rules.STEPSCOPE, "doctor", "--json", "--python", self.python])
        doctor.process.wait(doctor.seconds)
        try:
            findings = json.loads(doctor.output[doctor.output.index("{") :])["checks"]
        except ValueError:
            return f"`stepscope doctor` broke down: {doctor.output.strip()[-300:]}"
        about = [item["finding"] for item in findings if item["topic"] in ("driver", "gpus", "cupti")]
        if problems := [item["finding"] for item in findings if item["outcome"] == "problem"]:
            return f"this machine has no GPU that can be used. {' '.join(problems)} --simulated needs none."
        say(f"{version}. {' '.join(about)}")
        self.traces_calls = not any("cannot trace single calls" in line for line in about)
        self.switches = not any("can deadlock" in line for line in about)
        finder = "import importlib.util as u; print(*[m for m in ('torch', 'jax') if u.find_spec(m)])"
        try:
            self.modules = set(self.run([self.python, "-c", finder]).split())
        except (AssertionError, OSError) as error:
            return f"{self.python} does not run: {error}"
        return (
            None if "torch" in self.modules else f"{self.python} has no PyTorch; name another with --python"
        )

    def require_real(self):
        if self.simulated:
            raise NotRun("it needs a real GPU")

    def require_program(self, name):
        self.require_real()
        if not shutil.which(name):
            raise NotRun(f"{name} is not on the PATH")

    def training(self, fault, *options, framework="torch", script=None):
        """The command line of a training job with this fault planted in it."""
        if self.simulated:
            job = [rules.ROOT / "bin/with_simgpu", self.python, rules.ROOT / "jobs/plain.py"]
        elif framework in self.modules:
            job = [self.python, rules.ROOT / f"jobs/train_{script or framework}.py"]
        else:
            raise NotRun(f"{self.python} has no {framework}")
        return [*job, "--fault", fault, *options]

    def sample(self, name, fault, steps):
        self.require_real()
        if not (program := rules.ROOT / f"bin/sample_{name}").exists():
            raise NotRun("the bundle was made without nvcc, so it has no CUDA samples")
        return [program, "--fault", fault, "--steps", steps]

    def agent(self, loading="CUDA_INJECTION64_PATH", out="out", **settings):
        """The variables that put a job under the agent."""
        named = {f"STEPSCOPE_{name.upper()}": value for name, value in settings.items()}
        # LD_PRELOAD cannot name a path with a space or a colon in it, and the bundle may lie anywhere.
        if not (library := self.folder.parent / rules.LIBRARY.name).exists():
            library.symlink_to(rules.LIBRARY)
        return {loading: library, "STEPSCOPE_OUT": self.folder / out, **named}

    def control(self, request, out="out"):
        rules.stepscope("control", self.folder / out, request)
