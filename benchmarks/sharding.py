"""Data-parallel throughput against one process, and a rank's weights under tensor parallelism."""

import json
import os
import tempfile
import time
from pathlib import Path

import harness

os.environ.update(harness.ONE_THREAD)

import training

import xpir
from xpir.distributed.boundary import Boundary


def sharded(program: xpir.Program, mesh: dict[str, int], tensors: dict) -> xpir.Program:
    with tempfile.TemporaryDirectory() as scratch:
        (plan := Path(scratch, "plan.json")).write_text(
            json.dumps({"mesh": mesh, "tensors": tensors})
        )
        return program.apply(f'shard{{plan="{plan}"}}')


def best_steps(executors: list[xpir.Executor], feeds: training.Feeds) -> list[float]:
    def step(executor: xpir.Executor) -> float:
        start = time.perf_counter()
        executor.run(feeds)
        return time.perf_counter() - start

    return [
        min(times) for times in zip(*([step(e) for e in executors] for _ in range(10)), strict=True)
    ]


def main() -> None:
    forward, feeds = training.encoder(4, batch=32)
    program = forward.apply(training.TRAIN)
    harness.print_header("4-layer encoder, training", "measured")
    split = sharded(program, {"dp": 2}, {"x": ["dp", None, None]})
    with xpir.Executor(program, threads=1) as one, xpir.Executor(split, threads=1) as two:
        alone, together = best_steps([one, two], feeds)
    harness.print_row(["throughput of 2 data-parallel ranks", f"{alone / together:.2f}x of one"])

    # Of each layer's six linear layers, the fourth and sixth go by rows, and the rest by columns.
    megatron = {
        f"linear_{n}.w_0": ["mp", None] if n % 6 in (3, 5) else [None, "mp"] for n in range(24)
    }
    split = sharded(program, {"mp": 4}, megatron)
    boundary = Boundary(split.module)
    held = boundary.cut(split.parameters, boundary.parameters, 0)
    ours, whole = (
        sum(array.nbytes for array in each.values()) for each in (held, split.parameters)
    )
    harness.print_row(
        ["weights and optimizer state on 1 of 4 ranks", f"{ours / whole:.2f}x of all"]
    )


if __name__ == "__main__":
    main()
