"""The cost of converting: against Paddle's loading, by program size, and by weight size."""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import harness
import numpy as np

import xpir
from xpir.formats.folder import find_program

FORMATS = (".json", ".pdmodel", ".mlir")


def against_paddle(args: argparse.Namespace, scratch: Path) -> None:
    harness.print_header(
        "model", "Paddle starts and loads", *(f"to {suffix}" for suffix in FORMATS)
    )
    for folder in args.models:
        model = find_program(folder)
        outputs = [scratch / f"{folder.name}_{suffix[1:]}{suffix}" for suffix in FORMATS]
        jobs = [harness.in_xpir(model, "--convert", output) for output in outputs]
        paddle, *ours = harness.measure([harness.in_paddle(args, model), *jobs], args.rounds)
        ratios = [f"{cost.start / paddle.start:.2f}x" for cost in ours]
        harness.print_row([folder.name, f"{paddle.start:.1f} s", *ratios])


def chain(count: int) -> xpir.Program:
    b = xpir.Builder()
    x = y = b.input("x", [-1, 8])
    for _ in range(count // 2):
        y = b.tanh(y + x)
    b.output("y", y)
    return b.program()


def by_op_count(scratch: Path) -> None:
    """Each format is read and written once. Growth is linear if the ratios are 10 or less."""
    harness.print_header("conversion", "10,000 ops", "100,000 ops", "time", "memory")
    counts = (10_000, 100_000)
    for count in counts:
        chain(count).save(scratch / f"{count}_0.json")
    route = (*FORMATS, FORMATS[0])
    for step, (source, target) in enumerate(pairwise(route)):
        jobs = [
            harness.in_xpir(
                scratch / f"{n}_{step}{source}", "--convert", scratch / f"{n}_{step + 1}{target}"
            )
            for n in counts
        ]
        small, large = harness.measure(jobs, 1)
        costs = [f"{cost.start:.1f} s, {cost.memory / 2**20:.0f} MiB" for cost in (small, large)]
        growth = [f"{large.start / small.start:.1f}x", f"{large.memory / small.memory:.1f}x"]
        harness.print_row([f"{source} to {target}", *costs, *growth])


def by_weight_size(scratch: Path) -> None:
    harness.print_header("1 GB of weights", "peak memory over their size")
    b = xpir.Builder()
    for index in range(4):
        b.output(
            f"y{index}", b.relu(b.parameter(f"w{index}", np.full(62_500_000, index, "float32")))
        )
    b.program().save(source := scratch / "large.json")
    for suffix in FORMATS:
        output = scratch / f"copy{suffix}"
        (cost,) = harness.measure([harness.in_xpir(source, "--convert", output)], 1)
        harness.print_row([f"to {suffix}", f"{cost.memory / 1e9:.2f}x"])
        output.unlink()
        output.with_suffix(".pdiparams").unlink()


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="model folders")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        against_paddle(args, Path(scratch))
        by_op_count(Path(scratch))
        by_weight_size(Path(scratch))


if __name__ == "__main__":
    main()
