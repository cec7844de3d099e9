"""`xpir-opt --verify-numerics` for an `.onnx` output. A file that fails is not saved."""

import argparse
import sys

from xpir.dialects.analysis.queries import inputs as input_ops
from xpir.dialects.core.types import Array, is_static
from xpir.errors import XpirError, listing
from xpir.executor import Executor
from xpir.program import Program
from xpir.tools import arrays, inputs

_SIZES = (64, 96, 32, 48, 16, 8)
"""What to try for a dynamic size, until two suit the program."""


def is_wanted(args: argparse.Namespace) -> bool:
    return bool(args.verify_numerics and args.output and args.output.suffix == ".onnx")


def check(program: Program, given: inputs.Inputs, args: argparse.Namespace) -> None:
    from xpir.testing import verify_onnx  # a plain run need not load the analyses

    samples = given.samples(program) or _random_samples(program)
    error = verify_onnx(program, samples, opset=args.opset, tolerance=args.tolerance)
    print(f"ONNX Runtime agrees, with a relative error of {error:.2g}", file=sys.stderr)


def _random_samples(program: Program) -> list[dict[str, Array]]:
    """Two that xpir itself can run. The second has other sizes and, if it can, a batch of 2."""
    executor, samples, failure = Executor(program), list[dict[str, Array]](), None
    for seed, size in enumerate(_SIZES):
        for batch in (2, 1) if samples else (1,):
            feeds = arrays.random_feeds(program, _batched(program, batch, size), size, seed)
            try:
                executor.run(feeds)
            except XpirError as error:
                failure = failure or error
                continue
            samples.append(feeds)
            used = listing(f"{name} {list(array.shape)}" for name, array in feeds.items())
            print(f"xpir-opt: checking the export on random {used or 'nothing'}", file=sys.stderr)
            break
        if len(samples) == 2:
            break
    if not samples:
        raise XpirError(f"the program does not run on random inputs, so give --inputs: {failure}")
    return samples


def _batched(program: Program, batch: int, size: int) -> dict[str, tuple[int, ...]]:
    return {
        name: (batch, *(n if is_static(n) else size for n in op.usual_shape[1:]))
        for name, op in input_ops(program.module).items()
        if len(op.usual_shape) > 1 and not is_static(op.usual_shape[0])
    }
