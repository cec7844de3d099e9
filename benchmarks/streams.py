"""CPU time and peak memory on a stream of inputs whose sizes keep changing, as text's do.

Each figure comes from a fresh process on one thread, from loading the model to the last result.
The peer is the faster of ONNX Runtime and OpenVINO, on xpir's ONNX file.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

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


def load(engine: str, model: str, passes: str) -> Callable[[np.ndarray], object]:
    library = sys.modules[engine]
    if engine == "xpir":
        program = library.load(model)
        executor = library.Executor(program.apply(passes) if passes else program, threads=1)
        (name,) = program.input_names
        return lambda x: executor.run({name: x})
    if engine == "onnxruntime":
        options = library.SessionOptions()
        options.intra_op_num_threads = 1
        session = library.InferenceSession(model, options, ["CPUExecutionProvider"])
        name = session.get_inputs()[0].name
        return lambda x: session.run(None, {name: x})
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    return library.Core().compile_model(model, "CPU", settings)


def work(engine: str, model: str, passes: str, count: int, height: int) -> None:
    __import__(engine)
    stream = shapes(count, height)
    pixels = np.random.default_rng(0).uniform(-1, 1, max(map(np.prod, stream))).astype("float32")
    start = time.process_time()
    run = load(engine, model, passes)
    for shape in stream:
        run(pixels[: np.prod(shape)].reshape(shape))
    print(json.dumps([time.process_time() - start, peak_memory()]))


def compare(model: Path, height: int, args: argparse.Namespace, scratch: str) -> list[float]:
    """Prints a model's row, and returns its ratios in the order of `TARGETS`."""
    import xpir

    def cost(engine: str, file: Path, passes: str = "", count: int = args.count) -> list[float]:
        python = sys.executable if engine == "xpir" else args.peers
        job = json.dumps([engine, str(file), passes, count, height])
        environment = os.environ | harness.ONE_THREAD | {"XPIR_CACHE_DIR": scratch}
        command = [python, __file__, "--work", job]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        if done.returncode:
            sys.exit(str(harness.Failure(done)))
        return json.loads(done.stdout.splitlines()[-1])

    xpir.load(model).save(onnx := Path(scratch, "model.onnx"))
    (cold, _), (onnx_runtime, their_memory) = cost("xpir", model), cost("onnxruntime", onnx)
    (warm, memory), (openvino, _) = cost("xpir", model), cost("openvino", onnx)
    cost("xpir", model, "auto-cast{level=O2}", count=12)  # fills the cache
    low, _ = cost("xpir", model, "auto-cast{level=O2}")
    peer = min(onnx_runtime, openvino)
    ratios = [warm / peer, low / peer, cold / peer, memory / their_memory]
    seconds = (f"{each:.2f} s" for each in (onnx_runtime, openvino, warm))
    harness.print_row([model.parent.name, *seconds, *(f"{ratio:.2f}x" for ratio in ratios)])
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
    add("--peers", default=sys.executable, help="a Python with onnxruntime and openvino")
    add("--count", type=int, default=200, help="inputs in each stream (default 200)")
    add("--work", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        work(*args.work)
        return
    if not (args.pages or args.lines):
        parser.error("give at least one model, with --pages or --lines")

    from xpir.formats.folder import find_program

    harness.print_header("model", "ONNX Runtime", "OpenVINO", "xpir", *TARGETS)
    rows = []
    for model, height in [*((model, 0) for model in args.pages), *args.lines]:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(compare(find_program(Path(model)), int(height), args, scratch))
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    harness.print_row(["geometric mean", "", "", "", *(f"{mean:.2f}x" for mean in means)])
    harness.print_row(["target", "", "", "", *(f"{each:.2f}x" for each in TARGETS.values())])


if __name__ == "__main__":
    main()
