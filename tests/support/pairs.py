"""Real jobs with a fault, each with a recording of the same job after the fix."""

from typing import NamedTuple

from support.product import analyze, recording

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
