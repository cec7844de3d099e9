"""`--inputs`: the flags, and the files and folders that they name."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from xpir.dialects.core.types import Array
from xpir.errors import XpirError, listing
from xpir.formats import overwriting
from xpir.inputs.files import SampleFile, SampleFiles
from xpir.program import Program
from xpir.tools import arrays

_ARRAYS = (".npz", ".npy")
_PICTURE_FLAGS = ("mean", "std", "bgr", "resize", "preprocess")
_CLUTTER = re.compile(r"\..*|__MACOSX|@eaDir|(eh)?thumbs\.db|desktop\.ini", re.IGNORECASE)
"""What operating systems leave in folders."""


def add_flags(parser: argparse.ArgumentParser, purpose: str) -> None:
    add = parser.add_argument_group(
        "inputs",
        "A picture is fed as (pixel / 255 - mean) / std, or as the model's .yml file says.",
    ).add_argument
    help = f"pictures, .npz files of arrays by input name, or folders of either; {purpose}"
    add("--inputs", type=Path, nargs="+", action="extend", metavar="PATH", help=help)
    add("--mean", type=_numbers, metavar="M[,M,M]", help="for each channel as fed (default 0)")
    add("--std", type=_numbers, metavar="S[,S,S]", help="for each channel as fed (default 1)")
    add("--bgr", action=argparse.BooleanOptionalAction, help="feed blue first, as OpenCV reads")
    add("--resize", type=_size, metavar="HxW", help="(default: the input's size, if it is fixed)")
    add(
        "--preprocess",
        metavar="FILE.yml|none",
        help="(default: the inference.yml or infer_cfg.yml beside the model)",
    )


def _numbers(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.strip("[]()").split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) not in (1, 3):
        raise argparse.ArgumentTypeError(f"'{text}' is not like 0.5 or 0.485,0.456,0.406")
    return numbers


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,8})[xX,]([1-9]\d{0,8})", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a height and width, such as 48x320")
    return int(match[1]), int(match[2])


def parse_args(
    parser: argparse.ArgumentParser, argv: Sequence[str], default_model: str | None = None
) -> argparse.Namespace:
    """`--inputs` takes all the words after it, so a model that is named last is taken back."""
    args = parser.parse_args(argv)
    if args.input is None and len(args.inputs or ()) > 1:
        last = args.inputs[-1]
        if last.suffix.lower() not in _ARRAYS and not _is_picture(last):
            args.input = str(args.inputs.pop())
    if args.input is None:
        args.input = default_model or parser.error("the following arguments are required: input")
    return args


def printable(path: Path) -> str:
    """A name in another encoding than the system's has bytes that no text file can hold."""
    return os.fsencode(path).decode(errors="backslashreplace")


class Inputs:
    """The files that the flags name. From here on no output may replace one."""

    def __init__(self, args: argparse.Namespace, model: Path | None, command: str) -> None:
        self._args, self._command = args, command
        self._left_out: list[str] = []
        self.files = [file for path in args.inputs or () for file in self._files_at(path)]
        self.applied = ""
        """What `samples` does to pictures, in words."""
        self._config: Path | None = None
        if not any(file.is_picture for file in self.files):
            for flag in _PICTURE_FLAGS:
                if getattr(args, flag) is not None:
                    raise XpirError(f"--{flag} is for pictures, and --inputs names none")
        elif args.preprocess is None and model:
            from xpir.inputs.configs import config_beside

            self._config = config_beside(model)
        elif args.preprocess not in (None, "none"):
            self._config = Path(args.preprocess)
        if any(abs(mean) > 1 for mean in args.mean or ()):
            raise XpirError("--mean is taken from pixel / 255; divide it and --std by 255")
        for path in filter(None, [self._config, *(file.path for file in self.files)]):
            overwriting.protect(path)

    def samples(self, program: Program) -> SampleFiles:
        """Says on standard error what it makes of pictures."""
        feeder = None
        if count := sum(file.is_picture for file in self.files):
            from xpir.inputs.configs import read_config  # Pillow and PyYAML are slow to import
            from xpir.inputs.feeding import PictureFeeder

            flags = {name: getattr(self._args, name) for name in ("mean", "std", "bgr", "resize")}
            feeder = PictureFeeder(program, self._config and read_config(self._config), **flags)
            source = f", by {self._config.name}" if self._config else ""
            if source and any(value is not None for value in flags.values()):
                source += " and the flags"
            self.applied = f"{count} picture{'s' * (count > 1)}{source}: {feeder}"

        def read(file: SampleFile) -> dict[str, Array]:
            if feeder and file.is_picture:
                return feeder(file.path)
            return arrays.read_feeds(file.path, program)

        samples = SampleFiles(self.files, read)
        next(iter(samples), None)  # wrong flags fail here, before any remark
        left_out = self._left_out and f"left out, as no samples: {listing(self._left_out, 4)}"
        for remark in filter(None, [self.applied, left_out]):
            print(f"{self._command}: {remark}", file=sys.stderr)
        return samples

    def _files_at(self, path: Path) -> Sequence[SampleFile]:
        """A folder gives its pictures, those of its folders too, or if it has none, its arrays."""
        if not path.exists():
            raise XpirError(f"cannot read {path}: No such file or directory")
        if not path.is_dir():
            return [SampleFile(printable(path), path, _is_picture(path))]
        found = [
            SampleFile(printable(each), each, _is_picture(each)) for each in _walk(path, set())
        ]
        taken = [file for file in found if file.is_picture]
        taken = taken or [file for file in found if file.path.suffix.lower() in _ARRAYS]
        if not taken:
            raise XpirError(f"{path} holds no pictures and no .npz files; name a folder that does")
        self._left_out += sorted(file.name for file in set(found) - set(taken))
        return taken


def _is_picture(path: Path) -> bool:
    if path.suffix.lower() in _ARRAYS:
        return False
    from xpir.inputs.pictures import is_picture

    return is_picture(path)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """In the order of their names. A folder that links lead to twice is visited once."""
    seen.add(folder.resolve())
    for name in sorted(os.listdir(folder)):
        if _CLUTTER.fullmatch(name):
            continue
        if not (path := folder / name).is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)
