"""Tunes models to int8, and judges the ONNX files in ONNX Runtime on pictures that were not given.

Each case is a model and two folders of pictures: those to tune on, and those to judge by. The
pictures are scaled to [-1, 1]. Times are CPU times on one thread.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

import harness
import numpy as np
import onnx
import onnxruntime
from PIL import Image
from worker import peak_memory

import xpir
from xpir.dialects.core.types import Array
from xpir.precision import output_error
from xpir.tools import tune

Feeds = dict[str, Array]
Run = Callable[[Feeds], Any]

_LAYERS = ("Conv", "ConvTranspose", "MatMul", "Gemm")


def session(model: onnx.ModelProto) -> Any:
    options: Any = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def runner(model: onnx.ModelProto) -> Run:
    made = session(model)
    return lambda feeds: made.run(None, feeds)


def read_pictures(folder: Path, model: onnx.ModelProto) -> list[Feeds]:
    name, paths = model.graph.input[0].name, sorted(folder.iterdir())
    arrays = (np.atleast_3d(np.asarray(Image.open(path))) for path in paths)
    return [{name: (a.transpose(2, 0, 1)[None] / 127.5 - 1).astype("float32")} for a in arrays]


def mean_error(run: Run, exact: Run, samples: Sequence[Feeds]) -> float:
    return fmean(output_error(run(feeds), exact(feeds)) for feeds in samples)


def integer_share(model: onnx.ModelProto, feeds: Feeds) -> float:
    """Of the multiplications of layers, those whose operands are both dequantized."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    low = {node.output[0] for node in copy.graph.node if node.op_type == "DequantizeLinear"}
    layers = [node for node in copy.graph.node if node.op_type in _LAYERS]
    names = sorted({name for node in layers for name in (*node.input[:2], node.output[0])})
    known = {each.name for each in copy.graph.output}
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(names) - known)
    arrays = dict(zip(names, session(copy).run(names, feeds), strict=True))
    integer = total = 0
    for node in layers:
        x, weight, y = (arrays[name] for name in (*node.input[:2], node.output[0]))
        terms = weight[0].size if node.op_type.startswith("Conv") else x.shape[-1]
        work = terms * (x if node.op_type == "ConvTranspose" else y).size
        total += work
        integer += work if low.issuperset(node.input[:2]) else 0
    return integer / total


def milliseconds(runs: Sequence[Run], feeds: Feeds) -> list[float]:
    """The fastest of each one's runs, which take turns."""

    def once(run: Run) -> float:
        start = time.thread_time()
        run(feeds)
        return 1e3 * (time.thread_time() - start)

    return np.min([[once(run) for run in runs] for _ in range(50)], axis=0).tolist()


def with_xpir(model: Path, given: Path, unseen: Path, budget: float) -> list[str]:
    """Needs a fresh process, for its peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        wide, low, recipe = (Path(folder, name) for name in ("wide.onnx", "low.onnx", "r.json"))
        command = [model, "--inputs", given, "--mean", 0.5, "--std", 0.5, "--dtype", "int8"]
        command += ["--budget", budget, "-o", low, "--recipe", recipe]
        with open(os.devnull, "w") as sink, redirect_stdout(sink):
            tune.main(list(map(str, command)))
        seconds, memory = time.process_time(), peak_memory()
        program = xpir.load(model)
        program.save(wide)
        ours = xpir.Executor(program.apply(f"quantize{{recipe={recipe}}}"), kernels="numpy").run
        original, quantized = onnx.load(wide), onnx.load(low)
    exact, theirs = runner(original), runner(quantized)
    seen, samples = read_pictures(given, original), read_pictures(unseen, original)
    errors = [[mean_error(run, exact, each) for run in (ours, theirs)] for each in (seen, samples)]
    return [
        f"{integer_share(quantized, samples[0]):.0%}",
        *("{:.4f}, {:.4f}".format(*pair) for pair in errors),
        f"{original.ByteSize() / 1e3:,.0f} → {quantized.ByteSize() / 1e3:,.0f} kB",
        "{:.2f} → {:.2f} ms".format(*milliseconds([exact, theirs], samples[0])),
        f"{seconds:.0f} s, {memory / 2**20:.0f} MB",
    ]


def with_nncf(model: Path, given: Path, unseen: Path, budget: float) -> list[str]:
    """With accuracy control, on xpir's float32 file. The time leaves out writing that."""
    import nncf  # pyright: ignore[reportMissingImports]

    nncf.disable_logging()
    with tempfile.TemporaryDirectory() as folder:
        xpir.load(model).save(wide := Path(folder, "wide.onnx"))
        original = onnx.load(wide)
    exact, start = runner(original), time.process_time()
    seen = read_pictures(given, original)
    wanted = {id(feeds): exact(feeds) for feeds in seen}

    def accuracy(candidate: onnx.ModelProto, items: Sequence[Feeds]) -> tuple[float, list[float]]:
        run = runner(candidate)
        each = [1 - output_error(run(feeds), wanted[id(feeds)]) for feeds in items]
        return fmean(each), each

    data = nncf.Dataset(seen)
    with open(os.devnull, "w") as sink, redirect_stdout(sink):
        quantized = nncf.quantize_with_accuracy_control(
            original, data, data, accuracy, max_drop=budget, subset_size=len(seen)
        )
    seconds, samples = time.process_time() - start, read_pictures(unseen, original)
    error = mean_error(runner(quantized), exact, samples)
    return [f"{integer_share(quantized, samples[0]):.0%}", f"{error:.4f}", f"{seconds:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, metavar="MODEL GIVEN UNSEEN")
    parser.add_argument("--budget", type=float, default=0.05)
    parser.add_argument("--nncf", action="store_true", help="measure NNCF instead of xpir")
    args = parser.parse_args()
    if len(args.cases) % 3:
        parser.error("each model needs two folders of pictures")
    os.environ.update(harness.ONE_THREAD.items())
    if args.nncf:
        harness.print_header("model", "share", "unseen error", "tuning")
    else:
        print("Errors: in xpir, and in ONNX Runtime")
        titles = ("share", "given error", "unseen error", "file", "a run", "tuning")
        harness.print_header("model", *titles)
    measure = with_nncf if args.nncf else with_xpir
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for start in range(0, len(args.cases), 3):
            model, given, unseen = args.cases[start : start + 3]
            row = pool.submit(measure, model, given, unseen, args.budget).result()
            harness.print_row([model.name, *row])


if __name__ == "__main__":
    main()
