"""The time of one run on a model's own inputs, against the faster of ONNX Runtime and OpenVINO.

Each engine has a fresh process for each file and number of threads. A figure is the wall-clock
time of its fastest run after warming up, with default settings. Lower ratios are better.

The engines take turns for several rounds. A virtual machine's cores move between the host's caches
every few seconds, which changes the time of two threads by up to half.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import engines
import harness
import numpy as np
from engines import PEERS

TARGET, WORST = 0.85, 0.85 * 1.4
WARM_UP_RUNS = range(20, 200)
"""Small programs get the most, since xpir compiles them late. The rest stop after a second."""


class Timing(NamedTuple):
    seconds: float
    magnitude: float
    """The sum of the outputs' absolute values, to show that two engines did the same work."""


def work(engine: str, model: str, inputs: str, threads: int, seconds: float) -> None:
    loaded, names = engines.load(engine, model, threads)
    feeds = {name: array for name, array in np.load(inputs).items() if name in names}
    run, clock = partial(loaded, feeds), time.perf_counter
    magnitude = sum(np.abs(output.astype(np.float64)).sum() for output in run())
    start = clock()
    for count in range(WARM_UP_RUNS.stop):
        run()
        if count in WARM_UP_RUNS and clock() > start + 1:
            break
    times, end = [], clock() + seconds
    while (start := clock()) < end or len(times) < 5:
        run()
        times.append(clock() - start)
    print(json.dumps([min(times), magnitude]))


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.notes: dict[str, None] = {}

    def time(self, engine: str, model: Path, folder: Path, threads: int) -> Timing:
        job = [engine, model, folder / "inputs.npz", threads, self.args.seconds]
        return Timing(*engines.in_new_process(self.args, job, threads, self.scratch))

    def peer(
        self, engine: str, files: dict[str, Path], folder: Path, threads: int, ours: Timing
    ) -> float:
        """Its seconds on the faster of the files that it gets right."""
        best = math.inf
        for writer, file in files.items():
            subject = f"{PEERS[engine]} on {writer}'s file of {folder.name}"
            try:
                timing = self.time(engine, file, folder, threads)
            except harness.Failure as failure:
                self.notes[f"{subject} fails: {failure.reason}"] = None
                continue
            if math.isclose(timing.magnitude, ours.magnitude, rel_tol=0.01):
                best = min(best, timing.seconds)
            else:
                self.notes[f"{subject} gives other results, and is left out"] = None
        return best

    def round(self, files: dict[str, Path], folder: Path, threads: int) -> list[float]:
        """The seconds of each peer, and then xpir's."""
        ours = self.time("xpir", folder, folder, threads)
        return [
            *(self.peer(engine, files, folder, threads, ours) for engine in PEERS),
            ours.seconds,
        ]

    def compare(self, folder: Path) -> list[float | None]:
        """Prints a model's row, and returns its ratio for each number of threads."""
        files, cells, ratios = engines.onnx_files(self.args, folder, self.scratch), [], []
        for threads in self.args.threads:
            rounds = [self.round(files, folder, threads) for _ in range(self.args.rounds)]
            *peers, ours = map(min, zip(*rounds, strict=True))
            ratios.append(ours / min(peers) if min(peers) < math.inf else None)
            cells += [f"{s * 1e3:.3f}" if s < math.inf else "-" for s in (*peers, ours)]
            cells.append(f"{ratios[-1]:.2f}x" if ratios[-1] else "-")
        harness.print_row([folder.name, *cells])
        return ratios


def print_summary(threads: Sequence[int], rows: dict[str, list[float | None]]) -> None:
    harness.print_header("threads", "target", "geometric mean", "worst", "models", "holds")
    for column, count in enumerate(threads):
        if ratios := {name: row[column] for name, row in rows.items() if row[column]}:
            mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.get)
            holds = "yes" if mean <= TARGET and ratios[worst] <= WORST else "no"
            figures = f"{TARGET:.2f}x", f"{mean:.2f}x", f"{ratios[worst]:.2f}x {worst}"
            harness.print_row([count, *figures, len(ratios), holds])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="model folders, each with inputs.npz")
    add("--threads", type=int, nargs="+", default=[1, 2], help="the numbers to try (default 1 2)")
    add("--seconds", type=float, default=0.5, help="for timing each figure (default 0.5)")
    add("--rounds", type=int, default=3, help="processes for each figure (default 3)")
    engines.add_options(parser)
    args = parser.parse_args()
    if args.work:
        work(*args.work)
        return
    if not args.models:
        parser.error("give at least one model folder")
    for folder in args.models:
        if not (folder / "inputs.npz").is_file():
            parser.error(f"{folder} has no inputs.npz")

    titles = (*(f"{name}, ms" for name in (*PEERS.values(), "xpir")), "ratio")
    harness.print_header("model", *(f"{t} ({n})" for n in args.threads for t in titles))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, Path(scratch))
        try:
            rows = {folder.name: bench.compare(folder) for folder in args.models}
        except harness.Failure as failure:
            sys.exit(str(failure))
    print_summary(args.threads, rows)
    print("", *bench.notes, sep="\n")


if __name__ == "__main__":
    main()
