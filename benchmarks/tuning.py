"""The cost of tuning against one float32 run, and its result beside O1's and O2's.

Each folder holds a model and `inputs.npz`; a `case.json` there may state its `budget`.
"""

import argparse
import json
import os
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
    executor, runs = xpir.Executor(program), []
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--budget", type=float, help="instead of each model's own, or 0.01")
    args = parser.parse_args()
    os.environ.update(harness.ONE_THREAD)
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
