"""A callback for Lightning: `Trainer(callbacks=[StepscopeCallback()])`."""

from __future__ import annotations

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from stepscope._agent import end_step
from stepscope._marks import scalars, step

# Lightning comes under two names, which are often both installed, and whose classes do not mix.
if TYPE_CHECKING or (
    "lightning" in sys.modules
    or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning"))
):
    from lightning.pytorch import Callback
else:
    from pytorch_lightning import Callback


class StepscopeCallback(Callback):  # type: ignore[misc, unused-ignore]
    """Marks each step with the number that its loss is logged at, and gives `scalars()` to the loggers.

    `tokens_per_step` is for all ranks, and all accumulated batches, together.
    """

    def __init__(self, tokens_per_step: int | None = None) -> None:
        self._tokens_per_step = tokens_per_step
        self._began_at: int | None = None  # The global step, while a step is open.

    def on_train_batch_start(self, trainer: Any, *_: Any, **__: Any) -> None:
        if self._began_at != trainer.global_step:
            self._began_at = trainer.global_step
            step(_logged_step(trainer), self._tokens_per_step)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if self._began_at == trainer.global_step:  # The batch only added to the gradients.
            return
        self._began_at = None
        end_step(0)
        number, period = _logged_step(trainer), trainer.log_every_n_steps
        # LightningModule.log would copy each figure to the GPU, and wait for that.
        if period and (number + 1) % period == 0 and (figures := scalars()):
            for logger in trainer.loggers:
                logger.log_metrics(figures, step=number)


def _logged_step(trainer: Any) -> int:
    """The step of Lightning's own logs. `global_step` counts each optimizer, so it can differ."""
    return int(getattr(trainer.fit_loop.epoch_loop, "_batches_that_stepped", trainer.global_step))
