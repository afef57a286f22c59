"""Runs replay_host under the shipped library, and gathers what the job, the fake and the agent each saw."""

import contextlib
import dataclasses
import functools
import os
import pathlib
import sqlite3
import subprocess
import tempfile
import time

from support import product, raw

FAKES = product.BUILD / "replay"
SANITIZED = "STEPSCOPE_SANITIZED" in os.environ


@functools.lru_cache(maxsize=2)
def recorded(name):
    return raw.Recording(product.recording(f"raw/{name}.cupti.xz"))


def query(path, sql, *values):
    with contextlib.closing(sqlite3.connect(f"{pathlib.Path(path).as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(sql, values).fetchall()


@dataclasses.dataclass
class Job:
    status: int
    stdout: list
    stderr: str
    log: list  # (seconds, what) for each line of the fake's log
    out: pathlib.Path
    exit_delay: float  # from the job's last line to the end of its process

    @property
    def files(self):
        return sorted(self.out.glob("*.sqlite"))

    @property
    def file(self):
        assert len(self.files) == 1, (self.files, self.stderr)
        return self.files[0]

    @property
    def messages(self):
        return [line for line in self.stderr.splitlines() if line.startswith("stepscope: ")]

    @property
    def step_starts(self):
        return [int(line.split()[2]) for line in self.stdout if line.startswith("step ")]

    @functools.cached_property
    def report(self):
        return product.analyze(self.file)

    @property
    def rank(self):
        return self.report["ranks"][0]

    @property
    def timeline(self):
        """The steps without their counters, which are read on a thread that takes no turns."""
        return [{**step, "counters": None} for step in self.rank["steps"]]

    @property
    def losses(self):
        return dict(self.rows("SELECT name, count FROM STEPSCOPE_LOSSES WHERE count > 0"))

    def rows(self, sql, *values):
        return query(self.file, sql, *values)

    def one(self, sql, *values):
        return self.rows(sql, *values)[0][0]

    def count(self, kind):
        return self.one(f"SELECT count(*) FROM CUPTI_ACTIVITY_KIND_{kind}")

    def times_of(self, start):
        """When the fake logged each line that starts so."""
        return [seconds for seconds, what in self.log if what.startswith(start)]

    def said(self, *words):
        return [line for line in self.messages if all(word.lower() in line.lower() for word in words)]

    def assert_unharmed(self, status=0):
        """The job played to its end, printed only its own lines, kept its status and was not held up."""
        assert self.status == status, self.stderr
        steps = [line.split()[:2] for line in self.stdout[:-1] if not line.startswith("profiler: ")]
        assert steps == [["step", str(number)] for number in range(len(steps))]
        assert self.stdout[-1] == "done"
        # A machine with more work than cores delays any process, whatever the agent does.
        backlog = max(os.getloadavg()[0] / os.cpu_count() - 1, 0)
        assert SANITIZED or self.exit_delay <= 2 + backlog


def command_for(folder, source, flags, cues, loading, variables):
    """The command line and the environment of a replay whose files go to `folder`."""
    if isinstance(source, str):
        source = product.unpacked(f"raw/{source}.cupti.xz", folder)
    command = [product.REPLAY_HOST, "--progress", "--log", folder / "log", *flags, source]
    command += [f"--cue={cue}" for cue in cues]
    variables = {"STEPSCOPE_OUT": folder / "out", "TMPDIR": folder, **variables}
    if SANITIZED:
        variables.setdefault("STEPSCOPE_EXIT_WAIT", "60s")
    if loading == "run":
        command = [product.STEPSCOPE, "run", "--", *command]
    elif loading:
        variables[loading] = product.LIBRARY
    return [str(word) for word in command], product.environment(**variables)


def replay(parent, source, *flags, cues=(), mode="trace", loading="CUDA_INJECTION64_PATH", **variables):
    """`source` is a recording's name or path. `loading` is the variable that names the agent, or "run"."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=parent))
    variables = {"STEPSCOPE_MODE": mode, **variables}
    command, environment = command_for(folder, source, flags, cues, loading, variables)
    with open(folder / "stderr", "w") as stderr:
        process = subprocess.Popen(
            ["timeout", "--signal=KILL", "280", *command],
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            env=environment,
            cwd=folder,
        )
    stdout, last_line = [], time.monotonic()
    with process:
        for line in process.stdout:
            stdout.append(line.rstrip("\n"))
            last_line = time.monotonic()
    exit_delay = time.monotonic() - last_line
    lines = [line.split(" ", 1) for line in (folder / "log").read_text().splitlines()]
    log = [(float(seconds), what) for seconds, what in lines]
    stderr = (folder / "stderr").read_text(errors="replace")
    assert "Sanitizer" not in stderr and "runtime error" not in stderr, stderr
    return Job(process.returncode, stdout, stderr, log, folder / environment["STEPSCOPE_OUT"], exit_delay)
