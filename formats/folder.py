"""Finds a program in a folder and its weights beside it, as people really save them."""

import codecs
import os
import re
from collections.abc import Mapping
from enum import Enum
from pathlib import Path

from xpir.dialects.core.limits import MAX_FILE_BYTES, past
from xpir.errors import XpirError, listing, suggestion
from xpir.formats import atomic, proto, sniffing, weights

_COMBINED_NAMES = ("params", "__params__")
_MODEL_SUFFIXES = (".mlir", ".pbtxt", ".pdmodel", ".pdiparams")
_WEIGHTS_START = bytes(12)


class Format(Enum):
    LEGACY = ".pdmodel"
    JSON = ".json"
    MLIR = ".mlir"
    LEGACY_TEXT = ".pbtxt"


_BY_SUFFIX = {format.value: format for format in Format}


def format_of(data: bytes, path: Path) -> Format:
    """Tells the format by content where it can, as files get renamed."""
    head = data[: sniffing.HEAD]
    if (encoding := sniffing.encoding_of(head)) != "utf-8-sig":
        head = head.decode(encoding, "replace").encode()
    head = head.removeprefix(codecs.BOM_UTF8)
    if not head.strip() and not data[sniffing.HEAD :].strip():
        raise XpirError(f"{path} is empty; give a Paddle program")
    sniffing.refuse_impostor(head, path)
    if path.suffix == ".onnx":
        raise XpirError(f"{path} is an ONNX model; give the Paddle model that it was made from")
    if head.startswith(_WEIGHTS_START):
        raise XpirError(f"{path} holds weights; give the program that is beside it, or the folder")
    if re.search(rb"[\x00-\x08]", head):
        return Format.LEGACY
    if re.match(rb"\s*\{\s*\"", head):
        return Format.JSON
    if re.match(rb"(\s*#.*\n)*\s*(blocks|version)\s*:?\s*\{", head):
        return Format.LEGACY_TEXT
    if path.name in ("__model__", "model"):
        return Format.LEGACY
    return _BY_SUFFIX.get(path.suffix.lower(), Format.MLIR)


def format_to_write(path: Path) -> Format:
    if path.suffix not in _BY_SUFFIX:
        raise XpirError(f"cannot tell what to write to {path}; name it {listing(_BY_SUFFIX)}")
    return _BY_SUFFIX[path.suffix]


def is_program(path: Path) -> bool:
    if not path.is_file() or path.name.startswith("."):
        return False
    if path.suffix.lower() == ".json":
        data = path.read_bytes() if path.stat().st_size <= MAX_FILE_BYTES else b""
        text = data.decode(sniffing.encoding_of(data), "replace")
        return '"base_code"' in text or text.startswith("version https://git-lfs")
    if path.suffix.lower() in _BY_SUFFIX or path.name == "__model__":
        return True
    with path.open("rb") as file:
        if file.read(1) != b"\n" or path.stat().st_size > MAX_FILE_BYTES:  # the tag of a block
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
        return _small_enough(path)
    if path.is_dir():
        found = programs_in(path)
    else:
        found = [p for suffix in _BY_SUFFIX if (p := Path(f"{path}{suffix}")).is_file()]
    if not found:
        raise XpirError(_why_no_program(path))
    if len(found) > 1:
        raise XpirError(f"{path} may mean {listing(p.name for p in found)}; name one of them")
    return _small_enough(found[0])


def _small_enough(path: Path) -> Path:
    if path.stat().st_size > MAX_FILE_BYTES:
        with path.open("rb") as file:
            format_of(file.read(sniffing.HEAD), path)  # it is more likely the weights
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
    if program.suffix.lower() not in _BY_SUFFIX:  # a name such as __model__ says nothing of them
        stems = {path.stem for path in programs_in(program.parent) if path != program}
        unclaimed = [p for p in program.parent.glob("*.pdiparams") if p.stem not in stems]
        candidates += unclaimed if len(unclaimed) == 1 else []
    return next((path for path in candidates if path.is_file()), None)


def weights_candidates(text: Path) -> list[Path]:
    """Where the weights that a manifest describes may be, the likeliest first."""
    own = own_weights(text)
    others = sorted(path for path in text.parent.glob("*.pdiparams") if path != own)
    return [path for path in (own, *others) if path.is_file()]


def check_is_no_model(path: Path) -> None:
    """For arrays, reports and the like: a slip in their name must not cost the user a model."""
    if path.suffix.lower() in _MODEL_SUFFIXES or is_program(path) or _holds_weights(path):
        raise XpirError(f"this output is no model, so it must not replace {path}; name another")


def _holds_weights(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_WEIGHTS_START)) == _WEIGHTS_START


def write_beside_models(contents: Mapping[Path, str | atomic.Writer]) -> None:
    """Writes files that are no models, whole or not at all."""
    for path in contents:
        check_is_no_model(path)
    atomic.write_files(contents)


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
    if program.suffix.lower() == ".mlir":
        shares = own_weights(program) == target or not own_weights(program).exists()
        return shares and digest is not None and digest.encode() in program.read_bytes()
    return target in (own_weights(program), combined_weights(program))
