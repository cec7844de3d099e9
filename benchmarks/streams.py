"""CPU time and peak memory on a stream of inputs whose sizes keep changing, as text's do.

Each figure comes from a fresh process on one thread, from loading the model to the last result.
The engines take turns for several rounds, and the best round of each counts.
The peer is the faster of ONNX Runtime and OpenVINO, on xpir's ONNX file or Paddle2ONNX's.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import engines
import harness
import numpy as np
from worker import peak_memory

TARGETS = {"warm": 0.9, "float16": 1.05, "cold": 1.2, "peak memory": 1.0}


def shapes(count: int, height: int) -> list[tuple[int, ...]]:
    """Batches of lines of that height, or single pages if it is 0."""
    draw = np.random.default_rng(0).integers
    if height:
        return [(draw(1, 7), 3, height, draw(64, 400)) for _ in range(count)]
    return [(1, 3, 32 * draw(6, 21), 32 * draw(6, 21)) for _ in range(count)]


def work(engine: str, model: str, passes: str, count: int, height: int) -> None:
    __import__(engine)
    stream = shapes(count, height)
    pixels = np.random.default_rng(0).uniform(-1, 1, max(map(np.prod, stream))).astype("float32")
    start = time.process_time()
    run, (name,) = engines.load(engine, model, 1, passes)
    for shape in stream:
        run({name: pixels[: np.prod(shape)].reshape(shape)})
    print(json.dumps([time.process_time() - start, peak_memory()]))


def compare(folder: Path, height: int, args: argparse.Namespace, scratch: Path) -> list[float]:
    """Prints a model's row, and returns its ratios in the order of `TARGETS`."""

    def cost(engine: str, model: Path, passes: str = "", count: int = args.count) -> list[float]:
        return engines.in_new_process(args, [engine, model, passes, count, height], 1, scratch)

    def peer_cost(engine: str) -> list[float]:
        """On the faster of the files that it can run."""
        costs = []
        for writer, file in files.items():
            try:
                costs.append(cost(engine, file))
            except harness.Failure:
                if writer == "xpir":
                    raise
        return min(costs)

    def one_round() -> list[float]:
        shutil.rmtree(scratch / "kernels", ignore_errors=True)
        (cold, _), onnx_runtime = cost("xpir", folder), peer_cost("onnxruntime")
        warm, (openvino, _) = cost("xpir", folder), peer_cost("openvino")
        cost("xpir", folder, "auto-cast{level=O2}", count=12)  # fills the cache
        low, _ = cost("xpir", folder, "auto-cast{level=O2}")
        return [cold, *warm, low, *onnx_runtime, openvino]

    files = engines.onnx_files(args, folder, scratch)
    best = map(min, zip(*(one_round() for _ in range(args.rounds)), strict=True))
    cold, warm, memory, low, onnx_runtime, their_memory, openvino = best
    peer = min(onnx_runtime, openvino)
    ratios = [warm / peer, low / peer, cold / peer, memory / their_memory]
    seconds = (f"{each:.2f} s" for each in (onnx_runtime, openvino, warm))
    harness.print_row([folder.name, *seconds, *(f"{ratio:.2f}x" for ratio in ratios)])
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--pages", action="append", default=[], metavar="MODEL", help="a text detector")
    add(
        "--lines",
        action="append",
        default=[],
        nargs=2,
        metavar=("MODEL", "HEIGHT"),
        help="a recogniser",
    )
    add("--count", type=int, default=200, help="inputs in each stream (default 200)")
    add("--rounds", type=int, default=2, help="processes for each figure (default 2)")
    engines.add_options(parser)
    args = parser.parse_args()
    if args.work:
        work(*args.work)
        return
    if not (args.pages or args.lines):
        parser.error("give at least one model, with --pages or --lines")

    harness.print_header("model", "ONNX Runtime", "OpenVINO", "xpir", *TARGETS)
    rows = []
    for model, height in [*((model, 0) for model in args.pages), *args.lines]:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                rows.append(compare(Path(model), int(height), args, Path(scratch)))
            except harness.Failure as failure:
                sys.exit(str(failure))
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    harness.print_row(["geometric mean", "", "", "", *(f"{mean:.2f}x" for mean in means)])
    harness.print_row(["target", "", "", "", *(f"{each:.2f}x" for each in TARGETS.values())])


if __name__ == "__main__":
    main()
