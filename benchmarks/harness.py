"""Measures xpir and Paddle side by side: each in fresh processes, in turns, on one thread."""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Job = Sequence[object]
"""A Python, then the arguments of worker.py."""


class Cost(NamedTuple):
    start: float
    """Seconds from process start to the first result, or to the loaded or saved model."""
    run: float
    """Seconds for the fastest of the later runs."""
    memory: int
    """Peak resident bytes."""


class Report(NamedTuple):
    """A `Cost`, and what else a worker prints."""

    start: float
    run: float
    memory: int
    later: list[float]
    """Seconds for a run in each setting of `--then`."""
    magnitude: float
    """The sum of the outputs' absolute values, to show that two engines did the same work."""


class Failure(Exception):
    def __init__(self, done: subprocess.CompletedProcess[str]) -> None:
        super().__init__(f"{' '.join(done.args)} failed:\n{done.stderr[-2000:]}")
        errors = re.findall(
            r"(?:\w+Error: |\[ERROR\]|\[ONNXRuntimeError\]).*", done.stderr + done.stdout
        )
        self.reason = errors[-1][:200] if errors else f"exit status {done.returncode}"


def parser(description: str | None, rounds: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--paddle2", help="a Python with Paddle 2.6, for legacy files")
    parser.add_argument("--paddle3", help="a Python with Paddle 3, for JSON files")
    if rounds:
        parser.add_argument("--rounds", type=int, default=3, help="processes for each figure")
    return parser


def in_xpir(model: Path, *arguments: object) -> Job:
    return [sys.executable, "xpir", model, *arguments]


def in_paddle(args: argparse.Namespace, model: Path, *arguments: object) -> Job:
    flag = "paddle3" if model.suffix == ".json" else "paddle2"
    return [getattr(args, flag) or sys.exit(f"{model} needs --{flag}"), "paddle", model, *arguments]


def measure(jobs: Sequence[Job], rounds: int) -> list[Cost]:
    """The best of each figure over the rounds."""
    samples = [[_cost(job) for job in jobs] for _ in range(rounds)]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*samples, strict=True)]


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Holds the kernels that xpir compiles, until the benchmark ends."""
    return tempfile.TemporaryDirectory()


def _cost(job: Job) -> Cost:
    try:
        return Cost(*run(job, {"XPIR_CACHE_DIR": _scratch().name})[:3])
    except Failure as failure:
        sys.exit(str(failure))


def run(job: Job, environment: Mapping[str, str] | None = None) -> Report:
    python, *arguments = map(str, job)
    command = [python, str(Path(__file__).with_name("worker.py")), *arguments]
    environment = {**os.environ, **ONE_THREAD, **(environment or {})}
    start = time.time()
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode:
        raise Failure(done)
    # Native code may flush its own output after ours.
    report = json.loads(re.findall(r'\{"ready".*\}', done.stdout)[-1])
    return Report(report.pop("ready") - start, **report)


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---"] * len(titles))


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
