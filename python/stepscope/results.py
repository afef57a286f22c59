"""The objects inside an `Analysis` and a `Comparison`. docs/reference/json.md explains their fields.

What was not measured is None.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from stepscope._record import Record
from stepscope._table import steps_table

if TYPE_CHECKING:
    import pandas


class Budget(Record):
    compute: float
    communication: float
    transfer: float
    idle: float


class IdleCauses(Record):
    input: float
    host: float
    launch: float
    sync: float
    allocator: float
    queued: float
    unexplained: float


class Ledger(Record):
    startup: float
    steps: float
    pauses: float
    stalled: float
    unobserved: float


class Job(Record):
    job_id: str | None
    name: str | None
    user: str | None
    account: str | None
    partition: str | None
    program: str | None
    restart_count: int | None


class Verdict(Record):
    class_: str
    gpu_limit: str
    stalled: bool
    summary: str
    bars_ms: Mapping[str, float] | None
    ruled_out: list[str]
    not_measured: list[str]


class Site(Record):
    file: str | None
    line: int | None
    function: str | None
    process: str
    reason: str | None
    share: float
    samples: int | None


class Finding(Record):
    id: str
    recoverable_ms: float | None
    speedup_ceiling: float | None
    predicted_step_ms: float | None
    next_limit: str | None
    cost_per_day: float | None
    evidence: str
    remedy: str
    sites: list[Site]
    time_left_ms: float | None
    since_step: int | None
    since_ns: int | None


class Notice(Record):
    id: str
    message: str


class Efficiency(Record):
    mfu: float | None
    tflops_per_gpu: float | None
    peak_tflops: float | None
    dtype: str
    gpus: int
    tokens_per_second: float | None
    cost_per_day: float | None


class Straggler(Record):
    rank: int
    host: str | None
    late_ms: float
    late_steps: int
    steps: int
    cause: str
    detail: str


class Collective(Record):
    operation: str
    group_size: int | None
    calls: float
    bytes_per_call: float | None
    time_ms: float
    exposed_ms: float
    overlapped_ms: float
    waiting_ms: float | None
    transferring_ms: float | None


class Hang(Record):
    operation: str
    sequence: int
    enqueued: list[int]
    missing: list[int]


class Step(Record):
    """One step, or the sum of `count` neighbours."""

    index: int
    count: int
    job_step: int | None
    unix_ns: int | None
    tokens: int | None
    start_ns: int
    end_ns: int
    length_ms: float
    warmup: bool
    slow: bool
    class_: str
    gpu_limit: str
    budget_ms: Budget | None
    idle_ms: IdleCauses | None
    counters: Mapping[str, Mapping[str, float]] | None


class Work(Record):
    name: str
    work_ms: float


class Kernel(Work):
    short_name: str
    kind: str
    launches: int
    gpu_limit: str


class Operator(Work):
    tflops: float | None
    gb_per_second: float | None


class Rank(Record):
    rank: int
    host: str | None
    pid: int
    device: int
    gpu: str | None
    file: str
    recorder: str
    epoch_ns: int | None
    class_: str
    gpu_limit: str
    step_source: str
    step_marker: str | None
    step_ms: float | None
    step_count: int
    elapsed_ms: float
    time_ms: Ledger
    goodput: float | None
    budget_ms: Budget | None
    idle_ms: IdleCauses | None
    counters: Mapping[str, Mapping[str, float]] | None
    losses: Mapping[str, int]
    steps: list[Step]
    untraced_steps: list[Step]
    slices: list[Step]
    kernels: list[Kernel]
    kernel_kinds: list[Work]
    ranges: list[Work]
    operators: list[Operator]
    modules: list[Work]

    def steps_table(self) -> pandas.DataFrame:
        """A row for each step, traced or not, in order. It needs pandas.

        The columns are named as in `stepscope export --format csv`, and `time` is the step's start in UTC.
        A row that stands for several `steps` has the number of the first, and the means for one.
        """
        return steps_table([self.to_dict()])


class Change(Record):
    outcome: str
    before_ms: float | None
    after_ms: float | None
    change_ms: float | None
    change_percent: float | None
    interval_ms: list[float] | None


class PartChange(Change):
    name: str
    idle: bool


class KernelChange(Change):
    name: str
    short_name: str
    fate: str
    launches_before: float
    launches_after: float


class BriefFinding(Record):
    id: str
    recoverable_ms: float | None
    evidence: str


class FindingChanges(Record):
    resolved: list[BriefFinding]
    new: list[BriefFinding]


class Run(Record):
    """One side of a comparison."""

    label: str
    problems: list[str]
    recorder: str
    gpu: str | None
    ranks: int
    class_: str
    steps: int
    step_ms: float | None
    median_step_ms: float | None
    budget_ms: Budget | None
    idle_ms: IdleCauses | None
    tokens_per_second: float | None
    mfu: float | None
    findings: list[BriefFinding]
