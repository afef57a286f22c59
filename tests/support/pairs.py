"""Real jobs with a fault, each with a recording of the same job after the fix."""

import contextlib
import sqlite3
import statistics
import tempfile
from typing import NamedTuple

from support.product import analyze, recording, unpacked

PAIRS = [
    ("nsys/loader", "nsys/loader_fixed", "input_stall"),
    ("nsys/launch", "nsys/launch_fixed", "launch_overhead"),
    ("nsys/sync", "nsys/sync_fixed", "sync_stall"),
    ("nsys/pageable", "nsys/pageable_fixed", "exposed_transfer"),
    ("nsys/fp32", "nsys/fp32_fixed", "tensor_cores_unused"),
    ("nsys/allocator", "nsys/healthy", "allocator_stall"),
    ("nsys/ddp_straggler", "nsys/ddp", "straggler"),
    ("torch_profiler/resnet_no_workers", "torch_profiler/resnet_four_workers", "input_stall"),
]


class Pair(NamedTuple):
    """Steps in ms: today's, the shortest that the ceiling allows, the predicted one and the real one."""

    step: float
    ceiling: float
    predicted: float
    real: float
    next_limit: str
    real_class: str

    @property
    def step_error(self):
        return self.predicted / self.real - 1

    @property
    def saving_error(self):
        return (self.step - self.predicted) / (self.step - self.real) - 1


def files_of(job):
    if job.startswith("torch_profiler/"):
        return [recording(f"{job}.json.gz")]
    ranks = (".rank0", ".rank1") if job.startswith("nsys/ddp") else ("",)
    return [recording(f"{job}{rank}.sqlite.xz") for rank in ranks]


def mean_step(report):
    return sum(report["verdict"]["bars_ms"].values())


def finding_of(report, finding):
    return next((found for found in report["findings"] if found["id"] == finding), None)


def compare_pair(before, after, finding):
    """None if the finding, or its prediction, is missing."""
    today, fixed = analyze(*before), analyze(*after)
    found = finding_of(today, finding)
    if not found or found["predicted_step_ms"] is None:
        return None
    step = today["ranks"][0]["step_ms"]
    return Pair(
        step,
        mean_step(today) - found["recoverable_ms"],
        found["predicted_step_ms"],
        fixed["ranks"][0]["step_ms"],
        found["next_limit"],
        fixed["verdict"]["class"],
    )


class Saving(NamedTuple):
    """In ms a step."""

    predicted: float
    real: float

    @property
    def error(self):
        return self.predicted / self.real - 1


def host_time_after_backward(job):
    """The mean ms from the last call of autograd's thread to the end of the step, over the steady steps."""
    query = """SELECT step.end - max(call.end) FROM NVTX_EVENTS step JOIN CUPTI_ACTIVITY_KIND_RUNTIME call
               ON call.start BETWEEN step.start AND step.end AND call.globalTid != step.globalTid
               WHERE step.text LIKE 'step %' GROUP BY step.start ORDER BY step.start"""
    with tempfile.TemporaryDirectory() as folder:
        path = unpacked(f"{job}.sqlite.xz", folder)
        steps = analyze(path)["ranks"][0]["steps"]
        with contextlib.closing(sqlite3.connect(path)) as db:
            times = zip(steps, db.execute(query), strict=True)
            return statistics.mean(ns / 1e6 for step, (ns,) in times if not step["warmup"])


def saving_after_backward():
    """The fix of `sync` changes only the code after the backward pass, and the host limits both steps.

    The second recording's host is also a fifth faster before that, which this leaves out.
    """
    today = analyze(*files_of("nsys/sync"))
    return Saving(
        mean_step(today) - finding_of(today, "sync_stall")["predicted_step_ms"],
        host_time_after_backward("nsys/sync") - host_time_after_backward("nsys/sync_fixed"),
    )
