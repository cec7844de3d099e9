"""What the commands share: flags, users' own passes, and how errors reach the terminal."""

import argparse
import dataclasses
import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from xpir import garbage, plugins
from xpir.dialects import BUILT_IN_OPS
from xpir.dialects.core.op import OPS
from xpir.errors import XpirError, XpirWarning
from xpir.formats import overwriting
from xpir.passes.core import options
from xpir.passes.core.base import all_passes


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"{parser.prog} {version('xpir')}, on xDSL {version('xdsl')}")
        parser.exit()


class _Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        self.epilog = describe_passes() + describe_added_ops()  # which loads all passes
        return super().format_help()


def command_parser(name: str, description: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog=name,
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "-p",
        "--passes",
        default="",
        metavar="PIPELINE",
        help="passes to apply, such as 'auto-cast{level=O1},cse'",
    )
    _add_load(parser)
    parser.add_argument(
        "-v", "--version", action=_Version, nargs=0, help="show the version and exit"
    )
    return parser


def _add_load(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load",
        action="append",
        default=[],
        metavar="FILE.py",
        help="add the passes, ops and kernels that a Python file defines",
    )


def run_command(name: str, body: Callable[[Sequence[str]], int], argv: Sequence[str] | None) -> int:
    """Runs a command so that bad input ends in one line and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be in any script, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if argv is None:
        garbage.own_the_process()
        argv = sys.argv[1:]
    early = argparse.ArgumentParser(prog=name, add_help=False, allow_abbrev=False)
    _add_load(early)  # before the real parser, whose help lists the passes
    with warnings.catch_warnings(), overwriting.protecting_inputs():
        warnings.simplefilter("always", XpirWarning)
        warnings.showwarning = lambda message, *_: print(
            f"{name}: warning: {message}", file=sys.stderr
        )
        try:
            plugins.load_installed()
            for file in early.parse_known_args(argv)[0].load:
                overwriting.protect(Path(file))
                plugins.load_file(Path(file))
            status = body(argv)
            sys.stdout.flush()
            return status
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (XpirError, OSError, MemoryError) as error:
            print(f"{name}: error: {error or 'out of memory'}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130


def read_stdin() -> bytes:
    with suppress(io.UnsupportedOperation):  # a caller of `main` may have replaced the stream
        overwriting.protect(sys.stdin.fileno())
    return sys.stdin.buffer.read()


def _help_row(name: str, definition: type) -> str:
    summary = inspect.cleandoc(definition.__doc__ or "").partition("\n")[0]
    return f"  {name:<21} {summary}"


def describe_added_ops() -> str:
    added = {name: op for name, op in OPS.items() if name not in BUILT_IN_OPS}
    rows = [_help_row(name, op) for name, op in sorted(added.items())]
    return "\n".join(["\n\nadded ops:", *rows]) if rows else ""


def describe_passes() -> str:
    lines = ["passes:"]
    for name, pass_class in sorted(all_passes().items()):
        lines.append(_help_row(name, pass_class))
        hints = get_type_hints(pass_class)
        for option in dataclasses.fields(pass_class):
            hint, default = hints[option.name], option.default
            values = (
                "|".join(get_args(hint))
                if get_origin(hint) is Literal
                else f"<{options.describe(hint)}>"
            )
            shown = str(default).lower() if isinstance(default, bool) else default
            note = "" if default in (dataclasses.MISSING, None, (), "") else f" (default {shown})"
            lines.append(f"      {option.name}={values}{note}")
    return "\n".join(lines)
