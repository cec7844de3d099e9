"""Inference against Paddle Inference with oneDNN and against ONNX Runtime, side by side.

Each figure is a ratio of xpir's cost to its peer's, so lower is better.
"""

import argparse
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import harness
import networks
import numpy as np
from threadpoolctl import threadpool_limits

import xpir
from xpir.formats.folder import combined_weights, find_program
from xpir.tools.arrays import random_feeds

BUILT = {"resnet18": networks.resnet18, "encoder": networks.encoder}
LOW = [f"1:auto-cast{{level=O2 dtype={dtype}}}" for dtype in ("float16", "bfloat16")]


class Reports(NamedTuple):
    """What the workers measured for one model. A peer that cannot run it has `None`."""

    ours: harness.Report
    """Its `later` times are for two threads, float16 and bfloat16."""
    warm: harness.Report
    cold: harness.Report
    paddle: harness.Report | None
    onnx: harness.Report | None


class Figure(NamedTuple):
    title: str
    target: float
    ratio: Callable[[Reports], float | None]


FIGURES = [
    Figure("float32", 0.9, lambda r: r.paddle and r.ours.run / r.paddle.run),
    Figure("2 threads", 0.9, lambda r: r.paddle and r.ours.later[0] / r.paddle.later[0]),
    Figure("O2 float16", 1.0, lambda r: r.paddle and r.ours.later[1] / r.paddle.run),
    Figure("O2 bfloat16", 1.0, lambda r: r.paddle and r.ours.later[2] / r.paddle.run),
    Figure("float16 / own", 1.15, lambda r: r.ours.later[1] / r.ours.run),
    Figure("bfloat16 / own", 1.15, lambda r: r.ours.later[2] / r.ours.run),
    Figure("ONNX Runtime", 1.0, lambda r: r.onnx and r.ours.run / r.onnx.run),
    Figure("warm start", 0.6, lambda r: r.paddle and r.warm.start / r.paddle.start),
    Figure("cold start", 1.0, lambda r: r.paddle and r.cold.start / r.paddle.start),
    Figure("peak memory", 0.6, lambda r: r.paddle and r.warm.memory / r.paddle.memory),
]


def built_folder(name: str, cache: Path) -> Path:
    if not (inputs := cache / name / "inputs.npz").exists():
        inputs.parent.mkdir(exist_ok=True)
        (program := BUILT[name]()).save(inputs.with_name("model.pdmodel"))
        np.savez(inputs, **random_feeds(program, {}, 1, 0))
    return inputs.parent


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.notes: list[str] = []
        # Every engine starts from bytecode, as it would after pip has installed it.
        self.environment = {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(args.cache / "bytecode"),
            "XPIR_CACHE_DIR": str(args.cache / "kernels"),
        }

    def measure(self, folder: Path) -> Reports:
        model, inputs = find_program(folder), ("--inputs", folder / "inputs.npz")
        timed = (*inputs, "--threads", 1, "--seconds", self.args.seconds)
        ours = self.run(harness.in_xpir(model, *timed, "--then", "2:", *LOW))
        warm = self.run(harness.in_xpir(model, *inputs, "--runs", 6))
        with tempfile.TemporaryDirectory() as empty:
            cold = self.run(harness.in_xpir(model, *inputs, "--runs", 0), XPIR_CACHE_DIR=empty)
        python, _, *job = harness.in_paddle(self.args, model, *timed, "--then", "2:")
        if weights := combined_weights(model):
            job += ["--weights", weights]
        paddle = self.peer("Paddle Inference", folder, [python, "inference", *job], ours)
        onnx = None
        if self.args.onnx and (converted := self.converted(model)):
            onnx = self.peer(
                "ONNX Runtime", folder, [self.args.onnx, "onnx", converted, *timed], ours
            )
        return Reports(ours, warm, cold, paddle, onnx)

    def run(self, job: harness.Job, **environment: str) -> harness.Report:
        return harness.run(job, self.environment | environment)

    def peer(
        self, name: str, folder: Path, job: harness.Job, ours: harness.Report
    ) -> harness.Report | None:
        try:
            report = self.run(job)
        except harness.Failure as failure:
            self.notes.append(f"{name} cannot run {folder.name}: {failure.reason}")
            return None
        if not np.isclose(report.magnitude, ours.magnitude, rtol=0.01):
            self.notes.append(
                f"{name}'s outputs for {folder.name} have the magnitude {report.magnitude:.6g}, "
                f"and xpir's {ours.magnitude:.6g}"
            )
        return report

    def converted(self, model: Path) -> Path | None:
        """The model as ONNX. The cache keeps the result, or why there is none."""
        name = model.parent.name
        onnx, refusal = (self.args.cache / f"{name}.{suffix}" for suffix in ("onnx", "refused"))
        if not (onnx.exists() or refusal.exists()):
            with tempfile.TemporaryDirectory() as scratch:
                # Paddle2ONNX reads only some layouts, so it also gets the model as xpir saves it.
                xpir.load(model).save(saved := Path(scratch, "model.json"), paddle_version="3.0")
                for source in (model, saved) if model.suffix and name not in BUILT else (saved,):
                    options = ("--weights", combined_weights(source), "--convert", onnx)
                    try:
                        self.run([self.args.onnx, "onnx", source, *options])
                        break
                    except harness.Failure as failure:
                        onnx.unlink(missing_ok=True)
                        reason = failure.reason
                else:
                    refusal.write_text(reason)
        if refusal.exists():
            self.notes.append(f"Paddle2ONNX cannot convert {name}: {refusal.read_text()}")
        return onnx if onnx.exists() else None


def best_gemm() -> float:
    """In FLOP/s: the best of BLAS's square float32 products on one thread."""

    def rate(size: int) -> float:
        a, b, out = np.random.default_rng(0).random((3, size, size), "float32")
        return 2 * size**3 / min(timeit.repeat(lambda: np.matmul(a, b, out), number=1, repeat=8))

    with threadpool_limits(1):
        return max(map(rate, (256, 512, 1024, 1536)))


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def print_summary(reports: dict[str, Reports]) -> None:
    harness.print_header("figure", "target", "geometric mean", "worst", "models", "holds")
    for title, target, ratio in FIGURES:
        if ratios := {name: x for name, each in reports.items() if (x := ratio(each))}:
            mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.get)
            holds = "yes" if mean <= target and ratios[worst] <= 2 * target else "no"
            worst = f"{times(ratios[worst])} {worst}"
            harness.print_row([title, times(target), times(mean), worst, len(ratios), holds])
    if resnet := reports.get("resnet18"):
        rate, peak = networks.flops(networks.resnet18()) / resnet.ours.run, best_gemm()
        print(
            f"\nResNet18 runs at {rate / 1e9:.0f} GFLOP/s on one thread, "
            f"{rate / peak:.0%} of the best GEMM's {peak / 1e9:.0f}."
        )


def main() -> None:
    parser = harness.parser(__doc__, rounds=False)
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="model folders, each with inputs.npz")
    add("--built", nargs="*", choices=BUILT, default=list(BUILT), help="networks to add to them")
    add("--onnx", help="a Python with onnxruntime, paddle2onnx and Paddle 3.0")
    add("--cache", type=Path, required=True, help="keeps ONNX files, bytecode and compiled kernels")
    add("--seconds", type=float, default=0.3, help="for timing each figure (default 0.3)")
    args = parser.parse_args()
    args.cache = args.cache.resolve()
    if not (args.cache / "bytecode").exists():
        print("The cache is new: run again for fair start-up times.", file=sys.stderr)
    args.cache.mkdir(parents=True, exist_ok=True)

    bench, reports = Bench(args), dict[str, Reports]()
    harness.print_header("model", "xpir", "Paddle Inference", *(each.title for each in FIGURES))
    try:
        for folder in [*(built_folder(name, args.cache) for name in args.built), *args.models]:
            try:
                report = reports[folder.name] = bench.measure(folder)
            except harness.Failure as failure:
                bench.notes.append(f"xpir cannot run {folder.name}: {failure.reason}")
                continue
            ours = report.warm._replace(run=report.ours.run)
            costs = (
                f"{r.run * 1e3:.2f} ms, {r.memory / 2**20:.0f} MiB, {r.start:.2f} s" if r else "-"
                for r in (ours, report.paddle)
            )
            harness.print_row(
                [folder.name, *costs, *(times(each.ratio(report)) for each in FIGURES)]
            )
    except KeyboardInterrupt:
        bench.notes.append(f"Interrupted after {len(reports)} models.")
    print_summary(reports)
    print("", *bench.notes, sep="\n")


if __name__ == "__main__":
    main()
