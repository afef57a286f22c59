"""What a job tells the agent, and what it can ask. Nothing here raises, with the agent or without."""

from __future__ import annotations

import ctypes
import json
from typing import Any

from stepscope._agent import begin_step, end_step, pop_range, push_range, read_latest

_ROOM_FOR_FIGURES = 4096
_last_figures = b""
_classes_seen: set[str] = set()


class _OpenStep:
    __slots__ = ()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        end_step(0)


_OPEN_STEP = _OpenStep()


def _whole_number(value: Any, otherwise: int) -> int:
    try:
        return int(value)
    except Exception:
        return otherwise


def step(number: int, tokens: int | None = 0) -> _OpenStep:
    """Begins the job's step of this number. It ends with its `with` block, or else where the next one begins.

    `tokens` are those of the whole step, on all ranks together. Give plain numbers: reading one from a tensor
    waits for the GPU.
    """
    try:
        begin_step(number, 0 if tokens is None else tokens)
    except Exception:
        begin_step(_whole_number(number, -1), _whole_number(tokens, 0))
    return _OPEN_STEP


class range:
    """Names the part of a step that its `with` block runs, as an NVTX range does."""

    __slots__ = ("_label",)

    def __init__(self, name: str) -> None:
        try:
            self._label = str(name).encode("utf-8", "replace")
        except Exception:
            self._label = b"(unnamed)"

    def __enter__(self) -> None:
        push_range(self._label)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pop_range()


def latest() -> dict[str, Any]:
    """How the job has done in the last half minute. Figures that are not known yet are left out.

    The keys are `job_step` (the newest step counted), `class`, `step_ms`, `compute_ms`, `communication_ms`,
    `transfer_ms`, `idle_ms`, `goodput` and `tokens_per_second`.
    """
    global _last_figures
    text = ctypes.create_string_buffer(_ROOM_FOR_FIGURES)
    if read_latest(text, len(text)) >= 0:  # Otherwise the agent is writing them, and we never wait for it.
        _last_figures = text.value
    figures: dict[str, Any] = json.loads(_last_figures or b"{}")
    return figures


def scalars() -> dict[str, float]:
    """`latest()` for loggers that take only numbers, with "stepscope/" before each key.

    The class becomes a key such as "stepscope/class/input_bound", which is 1 while it holds and 0 afterwards.
    """
    figures = latest()
    if not figures:
        return {}
    current = figures.pop("class")
    figures.pop("job_step", None)
    _classes_seen.add(current)
    figures.update({f"class/{name}": name == current for name in sorted(_classes_seen)})
    return {f"stepscope/{name}": float(value) for name, value in figures.items()}
