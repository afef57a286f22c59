"""Trains tiny models with Hugging Face's Trainer and with Lightning, on the simulated GPU, into TensorBoard.

It prints what TensorBoard then holds: for each framework, each tag's steps and values.
"""

import json
import os
import sys
import time

import simgpu
import stepscope
import torch

HF_FIRST, LIGHTNING_FIRST, LOGS_EVERY, ACCUMULATED, BATCH, LENGTH = 1000, 5000, 5, 2, 2, 8
PATIENCE = 60


class Progress:
    """Says when the agent has judged a loop's steps, and they have been logged."""

    def __init__(self, first):
        self.first, self.since, self.began = first, 0, time.monotonic()

    def done(self):
        self.since += stepscope.latest().get("job_step", 0) > self.first and "goodput" in stepscope.latest()
        return self.since > 2 * LOGS_EVERY * ACCUMULATED or time.monotonic() - self.began > PATIENCE


def heavy_kernel():
    """The models are tiny, so this gives the GPU something to do, and keeps the CPU's part small."""
    simgpu.launch("gemm", 20_000)


def run_trainer(device):
    os.environ["ACCELERATE_TORCH_DEVICE"], os.environ["TENSORBOARD_LOGGING_DIR"] = str(device), "hf"
    torch.accelerator.empty_cache = lambda: None  # The simulated GPU has no caching allocator.
    import transformers
    from stepscope.huggingface import StepscopeCallback

    progress = Progress(HF_FIRST)

    class Resumed(transformers.TrainerCallback):
        def on_train_begin(self, args, state, control, **_):
            state.global_step = HF_FIRST

        def on_pre_optimizer_step(self, args, state, control, **_):
            heavy_kernel()

        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = progress.done()

    config = transformers.GPT2Config(
        vocab_size=16, n_positions=LENGTH, n_embd=8, n_layer=0, n_head=1, bos_token_id=0, eos_token_id=0
    )
    config.embd_pdrop = 0
    tokens = torch.randint(16, (4096, LENGTH))
    arguments = transformers.TrainingArguments(
        "hf",
        max_steps=10**6,
        per_device_train_batch_size=BATCH,
        gradient_accumulation_steps=ACCUMULATED,
        include_num_input_tokens_seen="all",
        logging_steps=LOGS_EVERY,
        report_to="tensorboard",
        save_strategy="no",
        optim="sgd",
        max_grad_norm=0,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
        callbacks=[Resumed(), StepscopeCallback()],
    )
    trainer.train()
    assert trainer.model.device.type == device.type


def run_lightning(device):
    import lightning
    from lightning.pytorch import accelerators, loggers, strategies
    from stepscope.lightning import StepscopeCallback

    progress = Progress(LIGHTNING_FIRST)

    class Simulated(accelerators.CPUAccelerator):
        def setup_device(self, device):
            pass

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(LENGTH, 1)

        def on_train_start(self):
            self.trainer.fit_loop.epoch_loop._batches_that_stepped = LIGHTNING_FIRST  # As a checkpoint would.

        def training_step(self, batch):
            assert batch.device.type == device.type
            heavy_kernel()
            loss = self.layer(batch).square().mean()
            self.log("loss", loss)
            self.trainer.should_stop = (
                progress.done() and self.trainer.global_step % LOGS_EVERY == LOGS_EVERY - 1
            )
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    trainer = lightning.Trainer(
        strategy=strategies.SingleDeviceStrategy(device, accelerator=Simulated()),
        logger=loggers.TensorBoardLogger(".", name="lightning", version=""),
        callbacks=[StepscopeCallback(tokens_per_step=4096)],
        accumulate_grad_batches=ACCUMULATED,
        log_every_n_steps=LOGS_EVERY,
        max_epochs=1,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(10**5, LENGTH), BATCH))


def logged(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(folder).Reload()
    return {tag: [(one.step, one.value) for one in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def main():
    torch.set_num_threads(1)
    device = simgpu.torch_device()
    runs = {"hf": run_trainer, "lightning": run_lightning}
    for name in sys.argv[1:]:
        runs[name](device)
    print(json.dumps({name: logged(name) for name in sys.argv[1:]}))


if __name__ == "__main__":
    main()
