"""A callback for Hugging Face's Trainer: `Trainer(..., callbacks=[StepscopeCallback()])`."""

from __future__ import annotations

import inspect
from typing import Any

from transformers.trainer_callback import CallbackHandler, TrainerCallback

from stepscope._agent import end_step
from stepscope._marks import scalars, step


class StepscopeCallback(TrainerCallback):  # type: ignore[misc, unused-ignore]
    """Marks each step with the number that its loss is logged at, and adds `scalars()` to the Trainer's logs.

    `tokens_per_step` is for all ranks together. With `include_num_input_tokens_seen`, the Trainer's own count
    is used instead.
    """

    def __init__(self, tokens_per_step: int | None = None) -> None:
        self._tokens_per_step = tokens_per_step
        self._tokens_before = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The Trainer calls its loggers before the user's callbacks, so they would never see what we add. It
        # has no way to ask for another order, and does not pass its handler, which is therefore our caller.
        frame = inspect.currentframe()
        while frame is not None and not isinstance(frame.f_locals.get("self"), CallbackHandler):
            frame = frame.f_back
        if frame is not None:
            handler = frame.f_locals["self"]
            # A new list, since the handler is going through the old one.
            handler.callbacks = sorted(handler.callbacks, key=lambda callback: callback is not self)

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._tokens_before = _tokens_seen(state)
        step(state.global_step + 1, self._tokens_per_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        end_step(_tokens_seen(state) - self._tokens_before)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if logs and "loss" in logs:  # Evaluations and the final summary are logged apart.
            logs.update(scalars())


def _tokens_seen(state: Any) -> int:
    return int(getattr(state, "num_input_tokens_seen", 0))
