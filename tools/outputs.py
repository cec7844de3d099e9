"""The files that commands write: the flags for saving a model, and the guard against lost data."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xdsl.passes import ModulePass

from xpir.errors import XpirError, listing
from xpir.formats import overwriting, registry


def add_save_flags(parser: argparse.ArgumentParser, *aliases: str) -> None:
    help = f"save as {listing(registry.by_suffix())}, with the weights"
    parser.add_argument("-o", "--output", *aliases, type=Path, metavar="FILE", help=help)
    for name, type, metavar, help in registry.save_options().values():
        if metavar:
            parser.add_argument(_flag(name), type=type, metavar=metavar, help=help)


def save_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `Program.save`."""
    flags = {name: getattr(args, name, None) for name in registry.save_options()}
    options = {name: value for name, value in flags.items() if value is not None}
    if options and not args.output:
        raise XpirError(f"{_flag(next(iter(options)))} is for a saved file; add -o FILE")
    return options


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def guard(
    passes: Iterable[ModulePass],
    reads: Iterable[Path | None] = (),
    writes: Iterable[Path | None] = (),
    models: Iterable[Path | None] = (),
) -> None:
    """Protects a command's inputs from its outputs, and refuses a bad output before the work.

    `writes` are arrays, reports and the like; `models` are the files of a model that is saved. A
    pass's option `report` is written too, and any other option that names a file is taken as read.
    The model, its weights and `--load` files are protected as they are opened; to let a model be
    saved over itself, call this before opening it.
    """
    written = [path for path in writes if path]
    for each in passes:
        for option, value in vars(each).items():
            for item in value if isinstance(value, tuple) else [value]:
                if not isinstance(item, str | Path) or item in ("", "-"):
                    continue
                if option == "report":
                    written.append(Path(item))
                else:
                    overwriting.protect(Path(item))
    for path in filter(None, reads):
        overwriting.protect(path)
    for path in written:
        overwriting.check_is_no_model(path)
    places: set[Path] = set()
    for path in [*filter(None, models), *written]:
        overwriting.check_is_no_input(path)
        place = path.parent.resolve() / path.name
        is_stream = path.exists() and not path.is_file()
        if place in places and not is_stream:
            raise XpirError(f"{path} is named for two outputs; give each a name of its own")
        places.add(place)
