"""The flags of `xpir-opt` that show what each pass did, and whether it was right."""

import argparse
import difflib
import itertools
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from xdsl.passes import ModulePass

from xpir.dialects.core.types import Array
from xpir.errors import XpirError, blaming, listing
from xpir.inputs.files import name_of
from xpir.passes.core import match_log
from xpir.passes.core.value_names import computing_ops
from xpir.program import Program
from xpir.tools import arrays, export_check, inputs

_DYNAMIC_SIZE = 64


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("writing passes")
    add = group.add_argument
    add(
        "--verify-numerics",
        action="store_true",
        help="run before and after each pass, and an .onnx output in ONNX Runtime; "
        "name the first op that changes a result",
    )
    add(
        "--reduce",
        type=Path,
        metavar="FILE.mlir",
        help="verify numerics, and if a pass fails, save a few ops on which it still does",
    )
    inputs.add_flags(parser, "for --verify-numerics (default: random ones)")
    add(
        "--tolerance",
        type=float,
        metavar="T",
        help="the relative L2 error that a pass may add (default 0.0001), or an export (0.001)",
    )
    add(
        "--print-matches",
        action="store_true",
        help="print each pattern's matches, and why it missed other ops, to standard error",
    )
    instead = group.add_mutually_exclusive_group()
    for flag, text in {
        "--print-diffs": "what each pass changed",
        "--print-checks": "FileCheck lines that match it",
        "--print-dot": "a Graphviz drawing, coloured by dtype",
    }.items():
        instead.add_argument(flag, action="store_true", help=f"print, for the program, {text}")


def check_flags(args: argparse.Namespace) -> None:
    runs = args.verify_numerics or args.reduce
    if (args.inputs or args.tolerance is not None) and not runs:
        raise XpirError("--inputs and --tolerance are for --verify-numerics; add it")
    if is_wanted(args) and not args.passes.strip() and not export_check.is_wanted(args):
        raise XpirError("there is no pass to look at; add -p PIPELINE")
    if args.reduce and args.reduce.suffix != ".mlir":
        raise XpirError(f"--reduce writes MLIR text; name it {args.reduce.stem}.mlir")
    if (args.print_checks or args.print_dot) and args.output:
        raise XpirError("these flags print to standard output; write '> FILE' in place of -o")


def is_wanted(args: argparse.Namespace) -> bool:
    return any((args.verify_numerics, args.reduce, args.print_matches, args.print_diffs))


def _say(text: str) -> None:
    print(text, file=sys.stderr)


class PassReporter:
    """Applies passes one at a time, and reports on each as the flags ask."""

    def __init__(self, program: Program, given: inputs.Inputs, args: argparse.Namespace) -> None:
        self._args = args
        self._numbers = itertools.count()
        self._samples: Sequence[dict[str, Array]] = given.samples(program)
        if not self._samples and (args.verify_numerics or args.reduce):
            self._samples = [feeds := arrays.random_feeds(program, {}, _DYNAMIC_SIZE, seed=0)]
            used = listing(f"{name} {list(array.shape)}" for name, array in feeds.items())
            _say(f"xpir-opt: no --inputs, so using random ones: {used or 'none'}")
        self._feeds = self._samples[0] if self._samples else {}
        """The sample that was last run, which is the one to reduce on."""

    def apply(self, before: Program, each: ModulePass) -> Program:
        if self._args.print_diffs:
            self._name_values(before)
        try:
            after = self._apply(before, each)
            if self._args.print_diffs:
                self._print_diff(before, each, after)
            self._verify(before, each, after)
        except Exception:
            if self._args.reduce:
                self._reduce(before, each)
            raise
        return after

    def _apply(self, before: Program, each: ModulePass) -> Program:
        start = time.perf_counter()
        with match_log.recording() if self._args.print_matches else nullcontext() as log:
            after = before.apply(each)
        if self._args.time_passes:
            _say(f"{each.name}: {time.perf_counter() - start:.3f} s")
        if log is not None:
            _say(f"{each.name}:\n{log}")
        return after

    @property
    def _tolerance(self) -> float:
        from xpir.testing.numerics import TOLERANCE  # a plain run need not load the analyses

        return TOLERANCE if self._args.tolerance is None else self._args.tolerance

    def _verify(self, before: Program, each: ModulePass, after: Program) -> None:
        if self._samples:
            from xpir.testing.numerics import compare

            error, are_several = 0.0, len(self._samples) > 1
            for index, feeds in enumerate(self._samples):
                self._feeds = feeds
                with blaming(name_of(self._samples, index)) if are_several else nullcontext():
                    error = max(error, compare(before, each, after, feeds, self._tolerance))
            _say(f"{each.name}: the results agree, with a relative error of {error:.2g}")

    def _reduce(self, before: Program, each: ModulePass) -> None:
        from xpir.testing.reduction import Case, reduce

        program, feeds = reduce(Case(before, self._feeds), each, self._tolerance)
        path: Path = self._args.reduce
        program.save(path)
        arrays.write_npz(path.with_suffix(".npz"), {n: np.asarray(a) for n, a in feeds.items()})
        whole, left = (sum(1 for _ in computing_ops(p.module)) for p in (before, program))
        _say(
            f"{each.name} fails on {left} of the {whole} ops: they are in {path}, "
            f"and their inputs in {path.with_suffix('.npz')}"
        )

    def _name_values(self, program: Program) -> None:
        """The printer's own numbers would shift with every op that comes or goes."""
        for op in program.module.walk():
            arguments = [a for region in op.regions for block in region.blocks for a in block.args]
            for value in (*op.results, *arguments):
                value.name_hint = value.name_hint or f"v{next(self._numbers)}"

    def _print_diff(self, before: Program, each: ModulePass, after: Program) -> None:
        self._name_values(after)
        old, new = (str(program).splitlines() for program in (before, after))
        names = f"before {each.name}", f"after {each.name}"
        lines = list(difflib.unified_diff(old, new, *names, lineterm="", n=1))
        lines += [
            f"// {each.name} changed the weight '{name}'"
            for name, array in after.parameters.items()
            if not np.array_equal(before.parameters.get(name, array), array, equal_nan=True)
        ]
        print("\n".join(lines) or f"// {each.name} changed nothing")
