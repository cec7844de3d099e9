"""Which files an output must not replace."""

from collections.abc import Mapping
from pathlib import Path

from xpir.errors import XpirError
from xpir.formats import atomic, weights
from xpir.formats.folder import combined_weights, is_program, own_weights, programs_in
from xpir.formats.registry import WEIGHTS_START

_MODEL_SUFFIXES = (".mlir", ".pbtxt", ".pdmodel", ".pdiparams")


def check_is_no_model(path: Path) -> None:
    """For arrays, reports and the like: a slip in their name must not cost the user a model."""
    if path.suffix.lower() in _MODEL_SUFFIXES or is_program(path) or _holds_weights(path):
        raise XpirError(f"this output is no model, so it must not replace {path}; name another")


def _holds_weights(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(WEIGHTS_START)) == WEIGHTS_START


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
