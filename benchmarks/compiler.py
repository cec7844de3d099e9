"""The speed of the compiler itself on a long encoder, in CPU seconds.

It is set against Paddle's C++, and against an earlier xpir, each in fresh processes and in turns.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import harness

_OPS_PER_LAYER = 50
_CONVERSION = ("translate", "write JSON", "read JSON")

Steps = dict[str, Callable[[], object]]


def steps_of_xpir(folder: Path, scratch: Path) -> Steps:
    """Unlike Paddle's, the first three include the weights."""
    import xpir

    loaded: list[xpir.Program] = []
    return {
        "translate": lambda: loaded.append(xpir.load(folder / "legacy.pdmodel")),
        "write JSON": lambda: loaded[0].save(scratch / "model.json"),
        "read JSON": lambda: xpir.load(scratch / "model.json"),
        "parse MLIR": lambda: xpir.load(folder / "text.mlir"),
        "auto-cast": lambda: loaded[0].apply("auto-cast"),
        "cse": lambda: loaded[0].apply("cse"),
        "make an executor": lambda: xpir.Executor(loaded[0]),
    }


def steps_of_paddle(folder: Path, scratch: Path) -> Steps:
    import paddle
    from paddle.base import core

    def translate() -> object:
        description = core.ProgramDesc((folder / "legacy.pdmodel").read_bytes())
        return paddle.pir.translate_to_pir(description)

    loaded, path = [], str(scratch / "model.json")
    return {
        "translate": lambda: loaded.append(translate()),
        "write JSON": lambda: core.serialize_pir_program(loaded[0], path),
        "read JSON": lambda: core.deserialize_pir_program(path, paddle.static.Program()),
    }


def time_steps(engine: str, folder: Path) -> dict[str, float]:
    """A step pays for collecting its garbage, and not for freeing its result."""
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        steps = (steps_of_paddle if engine == "paddle" else steps_of_xpir)(folder, Path(scratch))
        for name, step in steps.items():
            gc.collect()
            start = time.process_time()
            result = step()
            gc.collect(0)
            seconds[name] = time.process_time() - start
            del result
    return seconds


def work(engine: str, folder: Path) -> None:
    time_steps(engine, folder / "warm-up")  # so that neither engine pays for loading its code
    (folder / "seconds.json").write_text(json.dumps(time_steps(engine, folder)))


def measure(python: str, engine: str, folder: Path, source: Path | None = None) -> dict[str, float]:
    environment = os.environ | harness.ONE_THREAD | ({"PYTHONPATH": str(source)} if source else {})
    subprocess.run([python, __file__, "--work", engine, folder], env=environment, check=True)
    seconds = json.loads((folder / "seconds.json").read_text())
    return seconds | {"the first three": sum(seconds[name] for name in _CONVERSION)}


def compare(args: argparse.Namespace, folder: Path) -> None:
    import networks

    import xpir

    layers = args.ops // _OPS_PER_LAYER
    program = xpir.load(args.model) if args.model else networks.encoder(layers, 8, 8, 2)
    for each, place in ((program, folder), (networks.encoder(1, 4, 6, 3), folder / "warm-up")):
        place.mkdir(exist_ok=True)
        each.save(place / "legacy.pdmodel")
        xpir.load(place / "legacy.pdmodel").save(place / "text.mlir")
    jobs = {"xpir": (sys.executable, "xpir", folder)}
    if args.earlier:
        jobs["the earlier xpir"] = (sys.executable, "xpir", folder, args.earlier)
    if args.paddle3:
        jobs["Paddle"] = (args.paddle3, "paddle", folder)
    rounds = [[measure(*job) for job in jobs.values()] for _ in range(args.rounds)]
    ours, *others = (
        {step: min(each[step] for each in samples) for step in samples[0]}
        for samples in zip(*rounds, strict=True)
    )
    harness.print_header("step", "xpir", *(f"over {name}" for name in list(jobs)[1:]))
    for step, seconds in ours.items():
        ratios = (f"{seconds / other[step]:.2f}x" if step in other else "" for other in others)
        harness.print_row([step, f"{seconds:.3g} s", *ratios])


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--ops", type=int, default=25_000)
    parser.add_argument("--model", type=Path, help="a model to take in place of the encoder")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier release")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        work(args.work[0], Path(args.work[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(args, Path(folder))


if __name__ == "__main__":
    main()
