"""Loads and runs one model in a fresh process, and prints what that cost as JSON.

It runs under xpir's Python or under Paddle's, so it imports either only when asked to.
"""

import argparse
import json
import re
import time
from collections.abc import Callable
from pathlib import Path

Run = Callable[[dict], list]


def load_in_xpir(model: Path, passes: str) -> Run:
    import xpir

    return xpir.Executor(xpir.load(model).apply(passes)).run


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
    return lambda feeds: executor.run(program, feed=feeds, fetch_list=fetches)


def peak_memory() -> int:
    """In bytes. Unlike getrusage, this does not count the parent's peak from before the exec."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["xpir", "paddle"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--passes", default="")
    parser.add_argument("--inputs", help="run on this .npz")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--convert", help="only save the model here")
    args = parser.parse_args()

    if args.convert:
        import xpir

        xpir.load(args.model).apply(args.passes).save(args.convert)
    else:
        run = (
            load_in_xpir(args.model, args.passes)
            if args.engine == "xpir"
            else load_in_paddle(args.model)
        )
    times: list[float] = []
    if args.inputs:
        import numpy as np

        run(feeds := dict(np.load(args.inputs)))
    ready = time.time()
    for _ in range(args.runs if args.inputs else 0):
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    print(json.dumps({"ready": ready, "run": min(times, default=0), "memory": peak_memory()}))


if __name__ == "__main__":
    main()
