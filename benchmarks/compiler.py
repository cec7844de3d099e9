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
    """Unlike Paddle's, the first three include the weights, which are small."""
    import xpir

    program = xpir.load(folder / "legacy.pdmodel")
    return {
        "translate": lambda: xpir.load(folder / "legacy.pdmodel"),
        "write JSON": lambda: program.save(scratch / "model.json"),
        "read JSON": lambda: xpir.load(scratch / "model.json"),
        "parse MLIR": lambda: xpir.load(folder / "text.mlir"),
        "auto-cast": lambda: program.apply("auto-cast"),
        "cse": lambda: program.apply("cse"),
        "make an executor": lambda: xpir.Executor(program),
    }


def steps_of_paddle(folder: Path, scratch: Path) -> Steps:
    import paddle
    from paddle.base import core

    def translate() -> object:
        description = core.ProgramDesc((folder / "legacy.pdmodel").read_bytes())
        return paddle.pir.translate_to_pir(description)

    program, path = translate(), str(scratch / "model.json")
    return {
        "translate": translate,
        "write JSON": lambda: core.serialize_pir_program(program, path),
        "read JSON": lambda: core.deserialize_pir_program(path, paddle.static.Program()),
    }


def work(engine: str, folder: Path) -> None:
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        steps = (steps_of_paddle if engine == "paddle" else steps_of_xpir)(folder, Path(scratch))
        for name, step in steps.items():
            gc.collect()
            start = time.process_time()
            result = step()
            seconds[name] = time.process_time() - start
            del result
    (folder / "seconds.json").write_text(json.dumps(seconds))


def measure(python: str, engine: str, folder: Path, source: Path | None = None) -> dict[str, float]:
    environment = os.environ | harness.ONE_THREAD | ({"PYTHONPATH": str(source)} if source else {})
    subprocess.run([python, __file__, "--work", engine, folder], env=environment, check=True)
    seconds = json.loads((folder / "seconds.json").read_text())
    return seconds | {"the first three": sum(seconds[name] for name in _CONVERSION)}


def compare(args: argparse.Namespace, folder: Path) -> None:
    import networks

    import xpir

    networks.encoder(args.ops // _OPS_PER_LAYER, 8, 8, 2).save(folder / "legacy.pdmodel")
    xpir.load(folder / "legacy.pdmodel").save(folder / "text.mlir")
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
        harness.print_row([step, f"{seconds:.2f} s", *ratios])


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--ops", type=int, default=25_000)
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
