#!/usr/bin/env python3
"""Trains a small transformer on random data. --fault plants one thing that slows it."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Step = Callable[[], object]


class Trainer:
    def __init__(
        self,
        width: int = 2048,
        depth: int = 6,
        batch: int = 8,
        length: int = 1024,
        dtype: Any = torch.bfloat16,
    ) -> None:
        layers = [
            nn.TransformerEncoderLayer(width, width // 128, 4 * width, dropout=0, batch_first=True)
            for _ in range(depth)
        ]
        self.model = nn.Sequential(*layers).to("cuda", dtype)
        if torch.distributed.is_initialized():
            self.model = nn.parallel.DistributedDataParallel(self.model)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)
        self.batch = torch.randn(batch, length, width, device="cuda", dtype=dtype)

    def step(self, batch: Any = None, read_norms: bool = False) -> Any:
        loss = self.model(self.batch if batch is None else batch).square().mean()
        loss.backward()
        if read_norms:
            for parameter in self.model.parameters():
                parameter.grad.norm().item()  # planted: sync
                parameter.norm().item()  # planted: sync
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss


def none() -> Step:
    """Large bf16 matrices; the host runs ahead of the GPU."""
    return Trainer().step


def loader() -> Step:
    """Each batch takes 40 ms to load, in the training thread."""
    trainer, batch = Trainer(), torch.randn(8, 1024, 64).bfloat16().pin_memory()

    def step() -> None:
        time.sleep(0.04)  # planted: loader
        trainer.step(batch.cuda(non_blocking=True).repeat(1, 1, 32)).item()

    return step


class SlowSamples(torch.utils.data.Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, _: int) -> Any:
        time.sleep(0.02)  # planted: workers
        return torch.zeros(1024, 64, dtype=torch.bfloat16)


def workers() -> Step:
    """Two DataLoader workers, forked after CUDA has started, deliver a batch every 80 ms."""
    trainer = Trainer()
    batches = iter(
        torch.utils.data.DataLoader(
            SlowSamples(), 8, num_workers=2, pin_memory=True, multiprocessing_context="fork"
        )
    )
    return lambda: trainer.step(next(batches).cuda(non_blocking=True).repeat(1, 1, 32)).item()


def graph() -> Step:
    """Forward and backward are replayed as one CUDA graph."""
    trainer, captured, side = Trainer(depth=2), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            trainer.step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(captured):
        loss = trainer.model(trainer.batch).square().mean()
        loss.backward()
    return lambda: (captured.replay(), loss.item())


def launch() -> Step:
    """Hundreds of kernels of a few microseconds each."""
    return Trainer(width=128, depth=12, batch=4, length=64).step


def sync() -> Step:
    """Two norms of every parameter are read back with .item()."""
    trainer = Trainer(width=1024, depth=8)
    return lambda: trainer.step(read_norms=True)


def pageable() -> Step:
    """256 MiB are copied from pageable memory before each step."""
    trainer, batches = Trainer(), torch.randn(8, 8, 1024, 2048).bfloat16()
    return lambda: trainer.step(batches.cuda()[0])


def allocator() -> Step:
    """empty_cache() follows each step."""
    trainer = Trainer()
    return lambda: (trainer.step(), torch.cuda.empty_cache())


def fp32() -> Step:
    """Strict fp32 keeps the GPU busy and its tensor cores idle."""
    return Trainer(depth=2, batch=4, dtype=torch.float32).step


def ddp(late_seconds: float = 0) -> Step:
    """Data-parallel ranks with much to reduce and little to compute. Start it with torchrun."""
    torch.distributed.init_process_group("nccl")
    trainer = Trainer(width=512, depth=4)

    def step() -> None:
        time.sleep(late_seconds if torch.distributed.get_rank() == 1 else 0)
        trainer.step().item()

    return step


def ddp_straggler() -> Step:
    """The same, and rank 1 is 120 ms late for each step."""
    return ddp(late_seconds=0.12)


BUILDERS: list[Callable[[], Step]] = [
    none,
    loader,
    workers,
    graph,
    launch,
    sync,
    pageable,
    allocator,
    fp32,
    ddp,
    ddp_straggler,
]
FAULTS = {build.__name__: build for build in BUILDERS}


def run_steps(step: Step, count: int, seconds: float = 0) -> tuple[int, float]:
    """At least `count` steps, for at least `seconds`. Returns how many ran, and their mean in ms."""
    torch.cuda.synchronize()
    start, done = time.perf_counter(), 0
    while done < count or time.perf_counter() - start < seconds:
        with torch.cuda.nvtx.range("step"):
            step()
        done += 1
    torch.cuda.synchronize()
    return done, (time.perf_counter() - start) * 1e3 / done


def resident_mib() -> int:
    with open("/proc/self/statm") as figures:
        return int(figures.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:15}{build.__doc__}" for name, build in FAULTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--fault", choices=FAULTS, default="none")
    parser.add_argument("--steps", type=int, default=40, help="how many are timed")
    parser.add_argument("--seconds", type=float, default=0, help="go on for this long; for one rank only")
    parser.add_argument("--warmup", type=int, default=3, help="how many steps come before those")
    parser.add_argument("--warmup-seconds", type=float, default=0)
    parser.add_argument("--torch-profiler", action="store_true", help="run the timed steps under it")
    parser.add_argument("--cpu-profile", action="store_true", help="profile 3 steps, CPU only, before them")
    args = parser.parse_args()

    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    step = FAULTS[args.fault]()
    warmup, _ = run_steps(step, max(args.warmup, 1), args.warmup_seconds)
    if args.cpu_profile:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
            warmup += run_steps(step, 3)[0]
    print("started", flush=True)
    resident = resident_mib()
    if args.torch_profiler:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            steps, step_ms = run_steps(step, args.steps, args.seconds)
        on_gpu = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())
        print(f"profiler_records={on_gpu}")
    else:
        steps, step_ms = run_steps(step, args.steps, args.seconds)
    print(f"steps={warmup + steps} step_ms={step_ms:.3f} grown_mib={max(resident_mib() - resident, 0)}")
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
