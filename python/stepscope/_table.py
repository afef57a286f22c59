"""Steps as a pandas table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

# These come first, and are there even if no step was found.
_COLUMNS = ("rank", "job_step", "time", "step_ms", "class", "step", "steps", "traced", "warmup", "slow")


def _row(rank: int, step: dict[str, Any]) -> dict[str, Any]:
    count = step["count"]
    return {
        "rank": rank,
        "step": step["index"],
        "steps": count,
        "step_ms": step["length_ms"] / count,
        "traced": step["budget_ms"] is not None,
        **{name: step[name] for name in ("class", "warmup", "slow", "gpu_limit", "start_ns", "end_ns")},
        "tokens": step["tokens"] / count if step.get("tokens") else float("nan"),
        **{f"{part}_ms": time / count for part, time in (step["budget_ms"] or {}).items()},
        **{f"idle_{cause}_ms": time / count for cause, time in (step["idle_ms"] or {}).items()},
        **{name: counter["mean"] for name, counter in (step["counters"] or {}).items()},
    }


def steps_table(ranks: Iterable[dict[str, Any]]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("steps_table() needs pandas: pip install pandas") from error

    steps = [
        (rank["rank"], step)
        for rank in ranks
        for step in sorted(rank["steps"] + rank["untraced_steps"], key=lambda step: step["start_ns"])
    ]
    table = pandas.DataFrame([_row(*step) for step in steps])
    # Whole numbers with gaps would otherwise become floats, which cannot hold a time in nanoseconds.
    for name in ("job_step", "unix_ns"):
        table[name] = pandas.array([step.get(name) for _, step in steps], dtype="Int64")
    table["time"] = pandas.to_datetime(table["unix_ns"], unit="ns", utc=True)
    return table.reindex(columns=[*_COLUMNS, *(name for name in table if name not in _COLUMNS)])
