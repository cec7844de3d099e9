"""The cost of tuning against one run on numpy, and its result beside O1's and O2's.

Each folder holds a model and `inputs.npz`; a `case.json` there may state its `budget`.

With `--earlier` it times tuning on pictures instead, against an earlier xpir, each in fresh
processes and in turns. A picture is fed as RGB, channels first, scaled to [-1, 1].
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import harness
import numpy as np
from worker import peak_memory

import xpir


def measure(folder: Path, budget: float) -> list[str]:
    """Needs a fresh process, for its peak memory. Times are CPU time."""
    program, feeds = xpir.load(folder), dict(np.load(folder / "inputs.npz"))
    executor, runs = xpir.Executor(program, kernels="numpy"), []
    for _ in range(3):
        start = time.process_time()
        executor.run(feeds)
        runs.append(time.process_time() - start)
    run_memory = peak_memory()
    del executor

    start = time.process_time()
    tuned = xpir.tune(program, [feeds], budget=budget)
    seconds, memory = time.process_time() - start, peak_memory()
    results = (tuned.alternatives[name] for name in ("O1", "O2", "tuned"))
    return [
        f"{seconds:.1f} s",
        f"{seconds / min(runs):.0f}x",
        f"{memory / run_memory:.1f}x",
        *(f"{each.error:.2g}, {each.low_compute:.0%}, {each.casts}" for each in results),
    ]


def time_on_pictures(model: Path, pictures: Path, budget: float) -> float:
    """CPU seconds, with the imports that tuning needs."""
    from PIL import Image

    program = xpir.load(model)
    arrays = (np.atleast_3d(np.asarray(Image.open(path))) for path in sorted(pictures.iterdir()))
    scaled = (np.ascontiguousarray(a.transpose(2, 0, 1)[None] / 127.5 - 1, "f") for a in arrays)
    samples = [{program.input_names[0]: array} for array in scaled]
    start = time.process_time()
    xpir.tune(program, samples, budget=budget)
    return time.process_time() - start


def compare(args: argparse.Namespace) -> None:
    def seconds(model: Path, **environment: str) -> float:
        options = ["--pictures", args.pictures, "--budget", str(args.budget or 0.01)]
        command = [sys.executable, __file__, model, "--work", *options]
        return float(subprocess.check_output(command, env=os.environ | environment))

    def one_round(model: Path) -> list[float]:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (seconds(model, XPIR_CACHE_DIR=cache) for _ in range(2))
            return [seconds(model, XPIR_CACHE_DIR=cache, PYTHONPATH=args.earlier), warm, cold]

    harness.print_header("model", "the earlier xpir", "xpir", "warm cache", "cold cache")
    ratios: list[tuple[float, float]] = []
    for model in args.models:
        rounds = [one_round(model) for _ in range(args.rounds)]
        earlier, warm, cold = map(min, zip(*rounds, strict=True))
        ratios.append((warm / earlier, cold / earlier))
        times = (f"{each:.1f} s" for each in (earlier, warm))
        harness.print_row([model.name, *times, *(f"{ratio:.2f}x" for ratio in ratios[-1])])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    harness.print_row(["geometric mean", "", "", *(f"{mean:.2f}x" for mean in means)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--budget", type=float, help="instead of each model's own, or 0.01")
    parser.add_argument("--earlier", help="the src folder of an earlier release")
    parser.add_argument("--pictures", type=Path, help="holds a folder for each model, by its name")
    parser.add_argument("--rounds", type=int, default=2, help="processes for each figure")
    parser.add_argument("--work", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        (model,) = args.models
        print(time_on_pictures(model, args.pictures / model.name, args.budget))
        return
    if bool(args.earlier) != bool(args.pictures):
        parser.error("--earlier and --pictures go together")
    os.environ.update(harness.ONE_THREAD)
    if args.earlier:
        compare(args)
        return
    print("O1, O2 and tuned: the error, the share of compute in float16, and the casts")
    harness.print_header("model", "budget", "time", "runs", "memory", "O1", "O2", "tuned")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for folder in args.models:
            notes = folder / "case.json"
            stated = json.loads(notes.read_text()) if notes.exists() else {}
            budget = args.budget or stated.get("budget", 0.01)
            harness.print_row([folder.name, budget, *pool.submit(measure, folder, budget).result()])


if __name__ == "__main__":
    main()
