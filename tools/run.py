"""`xpir-run`: read a program, apply passes, and run it."""

import argparse
import io
import math
import os
import signal
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stderr
from pathlib import Path
from typing import Any

from xpir.dialects.core.mesh import format_mesh, mesh_of
from xpir.dialects.core.types import Array
from xpir.dialects.pd_dist import is_partitioned
from xpir.distributed import started_by_mpiexec
from xpir.errors import XpirError, blaming, listing
from xpir.executor import DEFAULT_TIMEOUT, Executor
from xpir.formats import folder
from xpir.interp.native.policy import MODES
from xpir.loading import load, read
from xpir.pipeline import passes_of
from xpir.program import Program
from xpir.tools import arrays, inputs, outputs
from xpir.tools.common import command_parser, read_stdin, run_command


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "xpir-run", "Runs a Paddle program, with true float16 and bfloat16 rounding."
    )
    add = parser.add_argument
    add("input", nargs="?", help="a model file or folder in any format; - for standard input")
    inputs.add_flags(parser, "without it they are random")
    add(
        "--outputs",
        type=Path,
        metavar="Y.npz",
        help="save the outputs by fetch name, in fetch order",
    )
    add("--op-stats", action="store_true", help="print the calls of each op by kernel type")
    add(
        "--ranks",
        type=_natural,
        metavar="N",
        help="the number of ranks that a sharded program must have",
    )
    add(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"fail if a rank of a sharded program takes longer (default {DEFAULT_TIMEOUT})",
    )
    add("--threads", type=_natural, metavar="N", help="use at most this many threads")
    add("--kernels", choices=MODES, help="numpy's, compiled ones, or by default each where it pays")
    add(
        "--max-iterations",
        type=_natural,
        metavar="N",
        help="fail if the program's loops run more often than this",
    )
    add(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1x3x64x64",
        help="the shape of a random input",
    )
    add(
        "--dynamic-size",
        type=_natural,
        default=64,
        metavar="N",
        help="a random input's dynamic sizes, but for the batch (default 64)",
    )
    add(
        "--seed",
        type=_natural,
        default=0,
        metavar="N",
        help="for random inputs and random ops (default 0)",
    )
    add = parser.add_argument_group("looking inside a run").add_argument
    add("--profile", action="store_true", help="print the time of each op and kernel key")
    add("--trace", type=Path, metavar="TRACE.json", help="save each op's time as a Chrome trace")
    add("--list-values", action="store_true", help="print the values' names, and do not run")
    add(
        "--fetch",
        action="append",
        default=[],
        metavar="NAME",
        help="also print and save this intermediate value",
    )
    add(
        "--stop-at-non-finite",
        action="store_true",
        help="fail at the first op that gives inf or NaN, and name it",
    )
    add(
        "--compare",
        type=Path,
        metavar="DUMP.npz",
        help="fail if a value differs from the array of its name, and name the first",
    )
    add(
        "--tolerance",
        type=float,
        default=0.01,
        metavar="T",
        help="the relative L2 error that --compare accepts (default 0.01)",
    )
    return parser


def _check_ranks(program: Program, asked: int | None) -> None:
    mesh = mesh_of(program.module) if is_partitioned(program.module) else {}
    if asked is None or asked == (count := math.prod(mesh.values())):
        return
    if not mesh:
        raise XpirError(
            f"--ranks {asked} needs a sharded program; add -p 'shard{{plan=PLAN.json}}'"
        )
    raise XpirError(f"the mesh <{format_mesh(mesh)}> has {count} ranks, not {asked}; change either")


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    names = ("threads", "seed", "kernels", "max_iterations", "timeout")
    return {name: getattr(args, name) for name in names}


def _profile(program: Program, feeds: Mapping[str, Array], args: argparse.Namespace) -> str:
    """It has an executor of its own, so that its many runs change neither outputs nor counts."""
    from xpir.tools import profiling

    spans = profiling.Profiler(program, **_settings(args)).profile(feeds)
    if args.trace:
        profiling.write_trace(args.trace, spans)
    return profiling.table(spans)


def _read_program(args: argparse.Namespace) -> tuple[Program, inputs.Inputs]:
    passes = passes_of(args.passes)
    if args.inputs and args.shape:
        raise XpirError("--shape is for random inputs; leave it out, or leave out --inputs")
    model = None if args.input == "-" else folder.find_program(Path(args.input))
    given = inputs.Inputs(args, model, "xpir-run")
    if args.compare and len(given.files) > 1:
        raise XpirError(f"--compare holds the values of one sample, not of {len(given.files)}")
    outputs.guard(passes, reads=[args.compare], writes=[args.outputs, args.trace])
    program = load(model) if model else read(read_stdin(), "<stdin>", None)
    return program.apply(passes) if passes else program, given


def _random_feeds(program: Program, args: argparse.Namespace) -> dict[str, Array]:
    shapes = arrays.parse_shapes(args.shape, program)
    if feeds := arrays.random_feeds(program, shapes, args.dynamic_size, args.seed):
        used = listing(f"{name} {list(array.shape)}" for name, array in feeds.items())
        print(
            f"xpir-run: no --inputs, so using random ones (seed {args.seed}): {used}",
            file=sys.stderr,
        )
    return feeds


def _prefixes(given: inputs.Inputs) -> list[str]:
    """What tells the outputs of several samples apart: their paths, less the common folder."""
    if len(given.files) < 2:
        return [""]
    paths = [Path(os.path.abspath(file.path)) for file in given.files]
    common = os.path.commonpath(path.parent for path in paths)
    names = [inputs.printable(path.relative_to(common)) for path in paths]
    return [f"{name}/" for name in arrays.unique_names(names)]


def _run(
    program: Program, given: inputs.Inputs, args: argparse.Namespace, saves: bool = True
) -> int:
    _check_ranks(program, args.ranks)
    if is_partitioned(program.module) and (args.profile or args.trace):
        raise XpirError("a sharded program cannot be inspected op by op; leave out shard")
    digger = None
    if args.list_values or args.fetch or args.stop_at_non_finite or args.compare:
        from xpir.tools import debugging  # a plain run need not load the analyses

        if args.list_values:
            print(debugging.list_values(program))
            return 0
        digger = debugging.Digger(program, args)
    executor = digger or Executor(program, **_settings(args))
    samples = given.samples(program) or [_random_feeds(program, args)]
    names, lines, last = arrays.unique_names(program.output_names), list[str](), dict[str, Array]()

    def results() -> Iterator[tuple[str, Array]]:
        """One sample's at a time, so that any number fit in memory."""
        for index, prefix in enumerate(_prefixes(given)):
            feeds = samples[index]
            is_named = prefix or (given.files and given.files[0].is_picture)
            with blaming(given.files[index].name) if is_named else nullcontext():
                last.update(zip(names, executor.run(feeds), strict=True))
                last.update(digger.fetched() if digger else {})
            for name, array in last.items():
                lines.append(arrays.describe_array(prefix + name, array))
                yield prefix + name, array
        if args.op_stats:
            lines.append(f"\n{executor.op_stats}")
        profile = _profile(program, samples[0], args) if args.profile or args.trace else ""
        if args.profile:
            lines.append(f"\n{profile}")

    if args.outputs and saves:
        arrays.write_npz(args.outputs, results())
    else:
        deque(results(), maxlen=0)
    for line in lines:
        print(line)
    if digger and args.compare:
        print(digger.agreement(last))
    return 0


def _main(argv: Sequence[str]) -> int:
    args = inputs.parse_args(_parser(), argv)
    if not started_by_mpiexec():
        return _run(*_read_program(args), args)
    # Only the ranks of a sharded program act as one. Any other program runs as if it were alone.
    with redirect_stderr(io.StringIO()) as remarks:
        program, given = _read_program(args)

    def finish(saves: bool = True) -> int:
        sys.stderr.write(remarks.getvalue())
        return _run(program, given, args, saves)

    if not is_partitioned(program.module):
        return finish()
    from xpir.distributed.launch import require_mpi

    require_mpi()
    # This import waits in C for all ranks, even one that has failed to read the program.
    signal.alarm(math.ceil(args.timeout) if 0 < args.timeout < 2**31 else 0)
    from xpir.distributed.given import as_given_rank

    signal.alarm(0)
    return as_given_rank(finish)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("xpir-run", _main, argv)
