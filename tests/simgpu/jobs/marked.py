"""Marks its steps through the package, which it imports before the GPU starts, and prints its figures."""

import argparse
import json
import os
import time

import simgpu
import stepscope

FIRST, TOKENS = 3900, 1000


def fork_and_mark():
    if (child := os.fork()) == 0:
        with stepscope.step(7), stepscope.range("in the child"):
            os._exit(stepscope.latest() != {})
    assert os.waitpid(child, 0)[1] == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3)
    parser.add_argument("--until-figures", action="store_true", help="go on until latest() has a goodput")
    parser.add_argument("--leak", type=int, default=0, help="KiB of host memory to keep in each step")
    args = parser.parse_args()

    assert stepscope.latest() == {}
    kept, number, began = [], FIRST, time.monotonic()
    while (
        time.monotonic() - began < args.seconds
        or number < FIRST + 12
        or (args.until_figures and "goodput" not in stepscope.latest() and time.monotonic() - began < 60)
    ):
        with stepscope.step(number, tokens=TOKENS):
            # By themselves, the launches would make each of these a step.
            for _ in range(2):
                with stepscope.range("forward <é>"):
                    simgpu.launch("gemm", 10_000)
                simgpu.launch("multi_tensor_apply_kernel<FusedAdamMathFunctor>", 2000)
            kept.append(b"x" * (args.leak << 10))
            simgpu.item()
        number += 1
    figures = stepscope.latest()
    fork_and_mark()
    print(json.dumps({"last": number - 1, "latest": figures, "scalars": stepscope.scalars()}))


if __name__ == "__main__":
    main()
