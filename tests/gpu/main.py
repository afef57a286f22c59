"""Runs the checks in order of importance, prints each result at once, and keeps to the time limit."""

import argparse
import collections
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time

from gpu import checks, results
from gpu.machine import Machine, NotRun

# Half a minute of the 8 is kept for packing the results.
SECONDS_FOR_CHECKS = 450


def parse_arguments():
    parser = argparse.ArgumentParser(prog="check", description="Checks stepscope on this machine's GPU.")
    parser.add_argument(
        "--out", required=True, type=pathlib.Path, help="a new or empty folder for the results"
    )
    parser.add_argument(
        "--simulated", action="store_true", help="use a simulated GPU, to try the bundle itself"
    )
    parser.add_argument(
        "--part", action="append", choices=checks.PARTS, help="only this part (default: 1 to 7)"
    )
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has PyTorch and JAX")
    arguments = parser.parse_args()
    if arguments.out.exists() and (not arguments.out.is_dir() or any(arguments.out.iterdir())):
        parser.error(f"{arguments.out} is not an empty folder, and nothing in it will be overwritten")
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"{arguments.out} cannot be made: {error.strerror}")
    return arguments


def attempt(check, machine):
    """The outcome, and a line about it."""
    if machine.seconds_left() < check.seconds:
        return "not run", f"no time is left; run it with --part {check.part}"
    try:
        return "passed", check.run(machine) or ""
    except NotRun as reason:
        return "not run", str(reason)
    except subprocess.TimeoutExpired as error:
        return "FAILED", f"the job was still running after {error.timeout:.0f} s"
    except Exception as error:  # One broken check must not cost the rest.
        return "FAILED", str(error) if isinstance(error, AssertionError) else repr(error)


def main():
    arguments = parse_arguments()
    chosen = [check for check in checks.ALL if check.part in (arguments.part or checks.DEFAULT_PARTS)]
    scratch = pathlib.Path(tempfile.mkdtemp(prefix="stepscope-check-"))
    machine = Machine(arguments.python, arguments.simulated, time.monotonic() + SECONDS_FOR_CHECKS)
    tally, folders = collections.Counter(), []
    with open(arguments.out / "summary.txt", "w", encoding="utf-8") as summary:

        def say(line):
            for file in (sys.stdout, summary):
                print(line, file=file, flush=True)

        try:
            machine.enter(scratch / "doctor")
            if obstacle := machine.inspect(say):
                say(f"FAILED   {obstacle}")
                tally.update({"FAILED": 1, "not run": len(chosen)})
                chosen = []
            for number, check in enumerate(chosen, 1):
                machine.enter(scratch / f"{number:02}-part-{check.part}")
                began = time.monotonic()
                outcome, remark = attempt(check, machine)
                machine.end_jobs()
                tally[outcome] += 1
                folders.insert(0 if outcome == "FAILED" else len(folders), machine.folder)
                took = f" ({time.monotonic() - began:.0f} s)" * (outcome != "not run")
                say(f"{outcome:9}{number:2}. part {check.part}: {check.title}{took}{remark and ': '}{remark}")
        finally:
            machine.end_jobs()
            for remark in results.pack(scratch, folders, arguments.out):
                say(remark)
            shutil.rmtree(scratch)
        say(f"{tally['passed']} passed, {tally['FAILED']} failed, {tally['not run']} not run")
    return 1 if tally["FAILED"] or not tally["passed"] else 0
