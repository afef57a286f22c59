#!/usr/bin/env python3
"""Trains a small model that keeps the GPU busy with avoidable work. --fixed applies the remedy."""

from __future__ import annotations

import argparse
import dataclasses
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from train_torch import Step, run_steps


@dataclasses.dataclass(frozen=True)
class Recipe:
    width: int = 2048
    batch: int = 8
    length: int = 1024
    vocabulary: int = 4096
    precision: str = "bf16"
    by_hand: bool = False  # The norm and the activation are chains of elementwise operators.
    compiled: bool = False
    fused_attention: bool = True
    fused_optimizer: bool = True
    convolutions: torch.memory_format | None = None  # With a layout, the model is a stack of convolutions.


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, width = recipe, recipe.width
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def norm(self, x: Any) -> Any:
        if not self.recipe.by_hand:
            return functional.layer_norm(x, x.shape[-1:])
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    def activate(self, x: Any) -> Any:
        if not self.recipe.by_hand:
            return functional.gelu(x)
        return 0.5 * x * (1 + torch.tanh(0.7979 * (x + 0.0447 * x.pow(3))))

    def attend(self, x: Any) -> Any:
        q, k, v = self.qkv(x).unflatten(-1, (3, -1, 128)).permute(2, 0, 3, 1, 4)
        if self.recipe.fused_attention:
            mixed = functional.scaled_dot_product_attention(q, k, v)
        else:
            mixed = (q @ k.transpose(-1, -2) / 128**0.5).softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))

    def forward(self, x: Any) -> Any:
        x = x + self.attend(self.norm(x))
        return x + self.down(self.activate(self.up(self.norm(x))))


def build(recipe: Recipe) -> Step:
    torch.backends.cuda.matmul.allow_tf32 = recipe.precision == "tf32"
    dtype = torch.bfloat16 if recipe.precision == "bf16" else torch.float32
    with torch.device("cuda"):
        if recipe.convolutions is None:
            blocks = [Block(recipe) for _ in range(4)]
            model = nn.Sequential(*blocks, nn.Linear(recipe.width, recipe.vocabulary))
            batch = torch.randn(recipe.batch, recipe.length, recipe.width, dtype=dtype)
        else:
            blocks = [nn.Sequential(nn.Conv2d(64, 64, 3, padding=1, bias=False), nn.ReLU()) for _ in range(8)]
            model = nn.Sequential(*blocks).to(memory_format=recipe.convolutions)
            batch = torch.randn(128, 64, 112, 112, dtype=dtype).to(memory_format=recipe.convolutions)
    model.to(dtype)
    for block in blocks if recipe.compiled else []:
        block.compile()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, foreach=False, fused=recipe.fused_optimizer)

    def step() -> None:
        model(batch).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


# For each pair: the job, and what its remedy changes.
PAIRS: dict[str, tuple[Recipe, dict[str, Any]]] = {
    "eager": (Recipe(width=1024, batch=32, by_hand=True), {"compiled": True}),
    "fp32": (Recipe(batch=4, precision="fp32"), {"precision": "bf16"}),
    "tf32": (Recipe(precision="tf32"), {"precision": "bf16"}),
    "attention": (Recipe(width=1024, batch=4, length=4096, fused_attention=False), {"fused_attention": True}),
    "optimizer": (Recipe(width=4096, batch=2, fused_optimizer=False), {"fused_optimizer": True}),
    "layout": (Recipe(convolutions=torch.contiguous_format), {"convolutions": torch.channels_last}),
    "alignment": (Recipe(width=1024, batch=16, vocabulary=50257), {"vocabulary": 50304}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", choices=PAIRS, required=True)
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=20, help="how many are timed")
    args = parser.parse_args()

    recipe, remedy = PAIRS[args.fault]
    step = build(dataclasses.replace(recipe, **remedy) if args.fixed else recipe)
    warmup, _ = run_steps(step, 3)
    steps, step_ms = run_steps(step, args.steps)
    print(f"steps={warmup + steps} step_ms={step_ms:.3f}")


if __name__ == "__main__":
    main()
