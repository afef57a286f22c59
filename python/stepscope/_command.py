"""Runs the stepscope command."""

from __future__ import annotations

import dataclasses
import os
import pathlib
import shutil
import subprocess
import warnings
from collections.abc import Iterable


class Error(Exception):
    """The command is missing, or has refused its input. The message says why."""


def find_command() -> str:
    """The command that was installed with this package, or else the one on the PATH."""
    site = pathlib.Path(__file__).resolve().parents[1]
    # pip puts us in PREFIX/lib/python3.N/site-packages, or with --target in PREFIX itself.
    prefix = site.parent.parent.parent if site.name.endswith("-packages") else site
    command = shutil.which(str(prefix / "bin/stepscope")) or shutil.which("stepscope")
    if command is None:
        raise Error(f"the stepscope command is neither in {prefix / 'bin'} nor on the PATH")
    return command


def _flags(options: dict[str, object]) -> Iterable[str]:
    for name, value in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, (list, tuple)):
            yield f"{flag}={','.join(map(str, value))}"
        elif value is not None and value is not False:
            yield f"{flag}={value}"


@dataclasses.dataclass(frozen=True)
class Request:
    """Paths and options, which can be given to one command and later to another."""

    arguments: tuple[str, ...]
    folder: str

    @classmethod
    def of(cls, paths: Iterable[str | os.PathLike[str]], options: dict[str, object]) -> Request:
        return cls((*_flags(options), "--", *map(os.path.expanduser, paths)), os.getcwd())

    def run(self, *command: str) -> str:
        done = subprocess.run(
            [find_command(), *command, *self.arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=self.folder,
            encoding="utf-8",
            errors="replace",
        )
        # Status 1 is a threshold that failed, which the result tells.
        if done.returncode not in (0, 1) or not done.stdout:
            raise Error(done.stderr.strip() or f"stepscope {command[0]} ended with status {done.returncode}")
        if done.returncode == 0 and (remarks := done.stderr.strip()):
            warnings.warn(remarks, stacklevel=3)  # The line that called us, through analyze() or the like.
        return done.stdout
