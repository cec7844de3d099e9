"""ONNX export against Paddle2ONNX: nodes, time in ONNX Runtime, and start to saved file.

Each model is a folder that also holds `inputs.npz`. Times are on one thread.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np
import onnx
import onnxruntime

from xpir.formats.folder import find_program

_SECONDS_PER_MODEL = 2.0


def converter_command(args: argparse.Namespace, model: Path, output: Path) -> list[object]:
    command = args.for_json if model.suffix == ".json" else args.for_legacy
    files = (model.with_suffix(".pdiparams"), model.with_name("params"))
    weights = [item for f in files if f.exists() for item in ("--params_filename", f.name)]
    return [
        *(command, "--model_dir", model.parent, "--model_filename", model.name, *weights),
        *("--save_file", output, "--opset_version", 17),
        *(("--optimize_tool", "None") if model.suffix == ".json" else ()),
    ]


def cpu_seconds(command: list[object]) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run([*map(str, command)], capture_output=True, env=os.environ | harness.ONE_THREAD)
    return spent() - before


def node_count(graph: onnx.GraphProto) -> int:
    """Without Constant nodes, which is how Paddle2ONNX holds the weights."""
    inner = (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(node_count, inner))


def run_times(files: list[Path], feeds: dict[str, np.ndarray]) -> list[float] | None:
    """The fastest run of each file, in turns, if the second gives the results of the first."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sessions = [onnxruntime.InferenceSession(files[0], options)]
    expected = sessions[0].run(None, feeds)
    try:
        sessions.append(onnxruntime.InferenceSession(files[1], options))
        for got, want in zip(sessions[1].run(None, feeds), expected, strict=True):
            np.testing.assert_allclose(got, want, atol=0.05 * np.abs(want).max(initial=0))
    except Exception:  # ONNX Runtime's errors have no common base
        return None
    best, end = [np.inf, np.inf], time.process_time() + _SECONDS_PER_MODEL
    while time.process_time() < end:
        for index, session in enumerate(sessions):
            start = time.perf_counter()  # CPU time can stand still over a run of microseconds
            session.run(None, feeds)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--for-legacy", required=True, help="the command of Paddle2ONNX 1.3.1")
    parser.add_argument("--for-json", required=True, help="the command of Paddle2ONNX 2.1.0")
    args = parser.parse_args()
    harness.print_header("model", "nodes", "Paddle2ONNX's", "time to run", "time to export")
    ratios: list[tuple[float, float]] = []
    for folder in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            model, files = find_program(folder), [Path(scratch, n) for n in ("a.onnx", "b.onnx")]
            ours = cpu_seconds([Path(sys.executable).with_name("xpir-opt"), model, "-o", files[0]])
            theirs = cpu_seconds(converter_command(args, model, files[1]))
            nodes = node_count(onnx.load(files[0]).graph)
            if not (times := run_times(files, dict(np.load(folder / "inputs.npz")))):
                harness.print_row([folder.name, nodes, "fails", "", ""])
                continue
            ratios.append((times[0] / times[1], ours / theirs))
            cells = [nodes, node_count(onnx.load(files[1]).graph)]
            harness.print_row([folder.name, *cells, *(f"{each:.2f}x" for each in ratios[-1])])
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    harness.print_row(["geometric mean", "", "", *(f"{mean:.2f}x" for mean in means)])


if __name__ == "__main__":
    main()
