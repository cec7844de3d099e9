"""Loads and runs one model in a fresh process, and prints what that cost as JSON.

It runs under each engine's own Python, so it imports an engine only when asked to.
"""

import argparse
import json
import re
import time
from collections.abc import Callable
from pathlib import Path

Run = Callable[[dict], list]

WARM_UP = {"xpir": 12}
"""Enough runs for xpir to have compiled its kernels. The others are steady after one."""


def load_in_xpir(model: Path, passes: str, threads: int | None) -> Run:
    import xpir

    program = xpir.load(model)
    return xpir.Executor(program.apply(passes) if passes else program, threads=threads).run


def load_in_paddle(model: Path) -> Run:
    import paddle

    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    if model.suffix:
        loaded = paddle.static.load_inference_model(str(model.with_suffix("")), executor)
    else:
        combined = next((n for n in ("params", "__params__") if model.with_name(n).exists()), None)
        loaded = paddle.static.load_inference_model(
            str(model.parent), executor, model_filename=model.name, params_filename=combined
        )
    program, _, fetches = loaded

    def with_lods(feeds: dict) -> dict:
        """`NAME.lod0` becomes the LoD of `NAME`."""
        feeds = dict(feeds)
        for name in [name for name in feeds if f"{name}.lod0" in feeds]:
            tensor = paddle.base.core.LoDTensor()
            tensor.set(feeds[name], paddle.CPUPlace())
            tensor.set_lod([feeds.pop(f"{name}.lod0").tolist()])
            feeds[name] = tensor
        return feeds

    return lambda feeds: executor.run(program, feed=with_lods(feeds), fetch_list=fetches)


def load_in_paddle_inference(model: Path, weights: str | None, threads: int) -> Run:
    from paddle import inference

    config = inference.Config(*((str(model), weights) if weights else (str(model.parent),)))
    config.disable_gpu()
    config.disable_glog_info()
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(threads)
    if model.suffix != ".json":
        config.enable_memory_optim()
    predictor = inference.create_predictor(config)
    inputs = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    outputs = [predictor.get_output_handle(name) for name in predictor.get_output_names()]

    def run(feeds: dict) -> list:
        for name, handle in inputs.items():
            handle.copy_from_cpu(feeds[name])
        predictor.run()
        return [handle.copy_to_cpu() for handle in outputs]

    return run


def load_in_onnx_runtime(model: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def load(args: argparse.Namespace, passes: str, threads: int | None) -> Run:
    match args.engine:
        case "xpir":
            return load_in_xpir(args.model, passes, threads)
        case "paddle":
            return load_in_paddle(args.model)
        case "inference":
            return load_in_paddle_inference(args.model, args.weights, threads or 1)
        case _:
            return load_in_onnx_runtime(args.model, threads or 1)


def convert(args: argparse.Namespace) -> None:
    if args.engine == "onnx":
        import paddle2onnx

        paddle2onnx.export(str(args.model), args.weights, args.convert, 16, optimize_tool=None)
    else:
        import xpir

        xpir.load(args.model).apply(args.passes).save(args.convert)


def fastest(run: Run, feeds: dict, args: argparse.Namespace) -> float:
    """Seconds for the best of `--runs` runs, or of a warm-up and then `--seconds` of runs."""

    def once() -> float:
        start = time.perf_counter()
        run(feeds)
        return time.perf_counter() - start

    times = [once() for _ in range(WARM_UP.get(args.engine, 2) if args.seconds else args.runs)]
    end = time.perf_counter() + args.seconds
    while time.perf_counter() < end:
        times.append(once())
    return min(times, default=0)


def peak_memory() -> int:
    """In bytes. Unlike getrusage, this does not count the parent's peak from before the exec."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["xpir", "paddle", "inference", "onnx"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--passes", default="")
    parser.add_argument("--inputs", help="run on this .npz")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=0, help="instead of --runs")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--weights", help="the combined weights file, for a peer")
    parser.add_argument(
        "--then", nargs="+", default=[], metavar="THREADS:PASSES", help="time these too"
    )
    parser.add_argument("--convert", help="only save the model here")
    args = parser.parse_args()

    run = convert(args) if args.convert else load(args, args.passes, args.threads)
    feeds, outputs = {}, []
    if run and args.inputs:
        import numpy as np

        outputs = run(feeds := dict(np.load(args.inputs)))
    report = {
        "ready": time.time(),
        "run": fastest(run, feeds, args) if run and args.inputs else 0,
        "memory": peak_memory(),
        "magnitude": sum(float(abs(array.astype("float64")).sum()) for array in outputs),
    }
    settings = (setting.split(":", 1) for setting in args.then)
    report["later"] = [fastest(load(args, passes, int(n)), feeds, args) for n, passes in settings]
    print(json.dumps(report))


if __name__ == "__main__":
    main()
