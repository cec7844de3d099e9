"""Loads a model in xpir, ONNX Runtime or OpenVINO, in a process of the engine's own Python."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import harness
import numpy as np

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}

Run = Callable[[Mapping[str, np.ndarray]], Sequence[np.ndarray]]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--peers", default=sys.executable, help="a Python with onnxruntime and openvino")
    add("--paddle2onnx", type=Path, metavar="FOLDER", help="holds Paddle2ONNX's MODEL.onnx files")
    add("--work", type=json.loads, help=argparse.SUPPRESS)


def load(engine: str, model: str, threads: int, passes: str = "") -> tuple[Run, list[str]]:
    """What runs it, and the names of its inputs. `passes` are for xpir."""
    library = __import__(engine)
    if engine == "xpir":
        program = library.load(model)
        executor = library.Executor(program.apply(passes) if passes else program, threads=threads)
        return executor.run, program.input_names
    if engine == "onnxruntime":
        options = library.SessionOptions()
        options.intra_op_num_threads = threads
        session = library.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds), [each.name for each in session.get_inputs()]
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = library.Core().compile_model(model, "CPU", settings)
    return lambda feeds: compiled(feeds).to_tuple(), [each.any_name for each in compiled.inputs]


def onnx_files(args: argparse.Namespace, folder: Path, scratch: Path) -> dict[str, Path]:
    """The model's ONNX files, by who wrote them."""
    import xpir

    files = {"xpir": scratch / f"{folder.name}.onnx"}
    xpir.load(folder).save(files["xpir"])
    if args.paddle2onnx and (theirs := args.paddle2onnx / f"{folder.name}.onnx").exists():
        files["Paddle2ONNX"] = theirs
    return files


def in_new_process(
    args: argparse.Namespace, job: Sequence[object], threads: int, scratch: Path
) -> Any:
    """Runs the current script with `--work`, and returns the JSON that it prints last.

    The job starts with the engine's name. xpir keeps its compiled kernels in `scratch`.
    """
    python = sys.executable if job[0] == "xpir" else args.peers
    limits = dict.fromkeys(harness.ONE_THREAD, str(threads))
    environment = os.environ | limits | {"XPIR_CACHE_DIR": str(scratch / "kernels")}
    command = [python, sys.argv[0], "--work", json.dumps(job, default=str)]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode:
        raise harness.Failure(done)
    return json.loads(done.stdout.splitlines()[-1])
