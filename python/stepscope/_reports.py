"""Judges recordings, and shows the results in a notebook."""

from __future__ import annotations

import html
import json
import os
from typing import TYPE_CHECKING, Any

from stepscope import results
from stepscope._command import Request
from stepscope._record import Record
from stepscope._table import steps_table

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pandas

    Path = str | os.PathLike[str]


class _Report(Record):
    def __init__(self, text: str, request: Request, page_command: tuple[str, ...]) -> None:
        super().__init__(json.loads(text))
        self._request, self._page_command = request, page_command

    def html(self) -> str:
        """The offline page. This reads the recordings again."""
        return self._request.run(*self._page_command)

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe title="stepscope" sandbox="allow-scripts" srcdoc="{html.escape(self.html())}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )


class Analysis(_Report):
    """What `stepscope analyze --json` writes. As the last value of a notebook's cell, it shows the page."""

    format: int
    job: results.Job
    verdict: results.Verdict
    findings: list[results.Finding]
    warnings: list[results.Notice]
    efficiency: results.Efficiency
    imbalance: str
    stragglers: list[results.Straggler]
    collectives: list[results.Collective]
    hangs: list[results.Hang]
    ranks: list[results.Rank]

    def steps_table(self) -> pandas.DataFrame:
        """A row for each step of each rank, traced or not. See `Rank.steps_table`."""
        return steps_table(self.to_dict()["ranks"])

    def __repr__(self) -> str:
        return f"<Analysis: {self.verdict.summary}>"


class Comparison(_Report):
    """What `stepscope compare --json` writes. As the last value of a notebook's cell, it shows the page."""

    format: int
    outcome: str
    summary: str
    cause: str | None
    speedup: float | None
    fail_above: float | None
    strict: bool
    failed: bool
    step: results.Change
    judged: results.Change
    parts: list[results.PartChange]
    kernels: list[results.KernelChange]
    findings: results.FindingChanges
    warnings: list[results.Notice]
    before: results.Run
    after: results.Run

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary}>"


def analyze(*paths: Path | Iterable[Path], **options: Any) -> Analysis:
    """Gives the verdict on one job's recordings, nsys exports or torch.profiler traces. Raises `Error`.

    A list of paths, such as `glob` gives, stands for its members. The options are the command's:
    `step_range="iteration"`, `from_="90s"`, `params=7e9` and so on.
    """
    files = [file for one in paths for file in ([one] if isinstance(one, (str, os.PathLike)) else one)]
    baseline = options.pop("save_baseline", None)  # The page's command lacks this one.
    text = Request.of(files, {**options, "save_baseline": baseline}).run("analyze", "--json")
    return Analysis(text, Request.of(files, options), ("report", "-o", "-"))


def compare(before: Path, after: Path, **options: Any) -> Comparison:
    """Tells what changed between two runs, each a trace, a folder or a baseline. Raises `Error`.

    The options are the command's. With `fail_above=5` or `strict=True`, the result's `failed` is the answer.
    """
    request = Request.of((before, after), options)
    return Comparison(request.run("compare", "--json"), request, ("compare", "--format", "html"))
