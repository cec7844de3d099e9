"""Finds a program in a folder and its weights beside it, as people really save them."""

import re
from enum import Enum
from pathlib import Path

from xpir.errors import XpirError, listing, suggestion
from xpir.formats import proto, weights

_COMBINED_NAMES = ("params", "__params__")
_HEAD = 4096
_LARGEST_PROGRAM = 1 << 31


class Format(Enum):
    LEGACY = ".pdmodel"
    JSON = ".json"
    MLIR = ".mlir"
    LEGACY_TEXT = ".pbtxt"


_BY_SUFFIX = {format.value: format for format in Format}


def format_of(data: bytes, path: Path) -> Format:
    """Tells the format by content where it can, as files get renamed."""
    head = data[:_HEAD].removeprefix(b"\xef\xbb\xbf")
    if not data.strip():
        raise XpirError(f"{path} is empty; give a Paddle program")
    if head.startswith(b"version https://git-lfs"):
        raise XpirError(f"{path} is a Git LFS pointer, not the file; run 'git lfs pull'")
    if head.startswith(bytes(12)):
        raise XpirError(f"{path} holds weights; give the program that is beside it, or the folder")
    if re.search(rb"[\x00-\x08]", head):
        return Format.LEGACY
    if re.match(rb"\s*\{\s*\"", head):
        return Format.JSON
    if re.match(rb"(\s*#.*\n)*\s*(blocks|version)\s*:?\s*\{", head):
        return Format.LEGACY_TEXT
    if path.name in ("__model__", "model"):
        return Format.LEGACY
    return _BY_SUFFIX.get(path.suffix, Format.MLIR)


def is_program(path: Path) -> bool:
    if not path.is_file() or path.name.startswith("."):
        return False
    if path.suffix == ".json":
        return b'"base_code"' in path.read_bytes()
    if path.suffix in _BY_SUFFIX or path.name == "__model__":
        return True
    with path.open("rb") as file:
        if file.read(1) != b"\n" or path.stat().st_size > _LARGEST_PROGRAM:  # the tag of a block
            return False
    try:
        return any(block.ops for block in proto.decode("ProgramDesc", path.read_bytes()).blocks)
    except ValueError:
        return False


def programs_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_program(path))


def find_program(path: Path) -> Path:
    """The program that `path` means: a file, a folder, or the prefix that Paddle's API takes."""
    if path.exists() and not path.is_dir():
        return path
    if path.is_dir():
        found = programs_in(path)
    else:
        found = [p for suffix in _BY_SUFFIX if (p := Path(f"{path}{suffix}")).is_file()]
        if not found:
            near = [p.name for p in path.parent.iterdir()] if path.parent.is_dir() else []
            raise XpirError(f"{path} does not exist{suggestion(path.name, near)}")
    if not found:
        raise XpirError(f"{path} holds no Paddle program (.pdmodel, __model__, .json or .mlir)")
    if len(found) > 1:
        raise XpirError(f"{path} may mean {listing(p.name for p in found)}; name one of them")
    return found[0]


def own_weights(program: Path) -> Path:
    return program.with_suffix(".pdiparams")


def combined_weights(program: Path) -> Path | None:
    """The file that holds all the weights of a program that has no manifest."""
    if (own := own_weights(program)).is_file():
        return own
    candidates = [program.with_name(name) for name in _COMBINED_NAMES]
    if (
        program.suffix not in _BY_SUFFIX
    ):  # only a name such as __model__ says nothing of its weights
        stems = {path.stem for path in programs_in(program.parent) if path != program}
        unclaimed = [p for p in program.parent.glob("*.pdiparams") if p.stem not in stems]
        candidates += unclaimed if len(unclaimed) == 1 else []
    return next((path for path in candidates if path.is_file()), None)


def weights_candidates(text: Path) -> list[Path]:
    """Where the weights that a manifest describes may be, the likeliest first."""
    own = own_weights(text)
    others = sorted(path for path in text.parent.glob("*.pdiparams") if path != own)
    return [path for path in (own, *others) if path.is_file()]


def check_weights_are_free(program: Path, digest: str) -> bool:
    """Refuses to change weights that another program uses. Returns whether they need writing."""
    target = own_weights(program)
    if not target.parent.is_dir():
        return True
    try:
        current = weights.digest(weights.read_tensors(target)) if target.is_file() else None
    except XpirError:
        current = None
    if current == digest:
        return False
    for other in programs_in(target.parent):
        if other.name != program.name and _uses(other, target, current):
            raise XpirError(
                f"saving {program} would change {target.name}, the weights of {other.name}; "
                "save under another name or in another folder"
            )
    return True


def _uses(program: Path, target: Path, digest: str | None) -> bool:
    if program.suffix == ".mlir":
        shares = own_weights(program) == target or not own_weights(program).exists()
        return shares and digest is not None and digest.encode() in program.read_bytes()
    return target in (own_weights(program), combined_weights(program))
