"""Finds a program in a folder and its weights beside it, as people really save them."""

import os
from pathlib import Path

from xpir.dialects.core.limits import MAX_FILE_BYTES, past
from xpir.errors import XpirError, listing, suggestion
from xpir.formats import atomic, sniffing
from xpir.formats.registry import FORMATS, readable_suffixes

_COMBINED_NAMES = ("params", "__params__")


def is_program(path: Path) -> bool:
    if not path.is_file() or path.name.startswith("."):
        return False
    return any(format.readable and format.holds_program(path) for format in FORMATS)


def programs_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_program(path))


def find_program(path: Path) -> Path:
    """The program that `path` means: a file, a folder, or the prefix that Paddle's API takes."""
    if path.exists() and not path.is_dir():
        return _small_enough(path)
    if path.is_dir():
        found = programs_in(path)
    else:
        found = [p for suffix in readable_suffixes() if (p := Path(f"{path}{suffix}")).is_file()]
    if not found:
        raise XpirError(_why_no_program(path))
    if len(found) > 1:
        raise XpirError(f"{path} may mean {listing(p.name for p in found)}; name one of them")
    return _small_enough(found[0])


def _small_enough(path: Path) -> Path:
    if path.stat().st_size > MAX_FILE_BYTES:
        with path.open("rb") as file:
            sniffing.refuse_if_no_program(file.read(sniffing.HEAD), path)  # it may be the weights
        raise XpirError(f"{path} has {past(MAX_FILE_BYTES, 'bytes')}")
    return path


def _why_no_program(path: Path) -> str:
    if previous := atomic.interrupted_save(path):
        return f"saving {path} was interrupted; the model as it was before is in {previous}"
    for checkpoint in sorted(path.glob("*.pdparams")) or [Path(f"{path}.pdparams")]:
        if checkpoint.is_file():
            return (
                f"{checkpoint} is a checkpoint, with no program beside it; "
                "export the model with paddle.jit.save"
            )
    if not path.is_dir():
        near = [p.name for p in path.parent.iterdir()] if path.parent.is_dir() else []
        return f"{path} does not exist{suggestion(path.name, near)}"
    inner = sorted({file.parent for file in path.glob("*/*.pdiparams")})
    advice = f"; try {listing(inner, 3)}" if inner else ""
    return f"{path} holds no Paddle program (.pdmodel, __model__, .json or .mlir){advice}"


def is_inside(name: str, program: Path) -> bool:
    """Whether a file that a program names lies in its folder, once links are followed.

    Download caches link all of a model's files into one other folder, which counts as its own.
    """
    if "\0" in name or Path(name).anchor or ".." in Path(name).parts:
        return False
    file = Path(os.path.realpath(program.parent / name))
    return file.is_relative_to(program.parent.resolve()) or file.parent == program.resolve().parent


def own_weights(program: Path) -> Path:
    return program.with_suffix(".pdiparams")


def combined_weights(program: Path) -> Path | None:
    """The file that holds all the weights of a program that has no manifest."""
    if (own := own_weights(program)).is_file():
        return own
    candidates = [program.with_name(name) for name in _COMBINED_NAMES]
    # A name such as __model__ says nothing of them.
    if program.suffix.lower() not in readable_suffixes():
        stems = {path.stem for path in programs_in(program.parent) if path != program}
        unclaimed = [p for p in program.parent.glob("*.pdiparams") if p.stem not in stems]
        candidates += unclaimed if len(unclaimed) == 1 else []
    return next((path for path in candidates if path.is_file()), None)


def weights_candidates(text: Path) -> list[Path]:
    """Where the weights that a manifest describes may be, the likeliest first."""
    own = own_weights(text)
    others = sorted(path for path in text.parent.glob("*.pdiparams") if path != own)
    return [path for path in (own, *others) if path.is_file()]
