"""Which files an output must not replace: what a command reads, and other models."""

import os
import re
from collections.abc import Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from xpir.errors import XpirError
from xpir.formats import atomic, folder, registry, sniffing, text, weights

_MAX_LINKS = 40
_DIGEST = re.compile(r'digest\s*=\s*"(sha256:\w+)')


class _Input(NamedTuple):
    name: str
    status: os.stat_result
    model: Path | None
    """The program that it belongs to, if it is part of a model."""


_inputs: ContextVar[list[_Input] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs() -> Generator[None]:
    """In this block, which is one command, no file that `protect` was told of is replaced."""
    token = _inputs.set([])
    try:
        yield
    finally:
        _inputs.reset(token)


def protect(file: Path | int, model: Path | None = None) -> None:
    """Notes a file, or a file descriptor, that the current command reads."""
    if (inputs := _inputs.get()) is not None:
        with suppress(OSError, ValueError):  # whoever opens it reports that
            if S_ISREG((status := os.stat(file)).st_mode):
                name = "standard input" if isinstance(file, int) else str(file)
                inputs.append(_Input(name, status, model))


def check_is_no_input(path: Path, saved_model: Path | None = None) -> None:
    """Compares the files themselves, whatever leads to them. A model may be saved over itself."""
    if not os.path.isfile(path):
        return
    for name, status, model in _inputs.get() or []:
        is_itself = model and saved_model and saved_model.exists() and saved_model.samefile(model)
        if os.path.samestat(status, path.stat()) and not is_itself:
            raise XpirError(f"writing {path} would replace an input, {name}; name another file")


def check_is_no_model(path: Path) -> None:
    """For arrays, reports and the like: a slip in their name must not cost the user a model."""
    suffixes = {*registry.by_suffix(), ".pdiparams"} - {".json"}
    if path.suffix.lower() in suffixes or folder.is_program(path) or _holds_weights(path):
        raise XpirError(f"this output is no model, so it must not replace {path}; name another")


def _holds_weights(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(sniffing.WEIGHTS_START)) == sniffing.WEIGHTS_START


def write_beside_models(files: atomic.Files) -> None:
    """Writes files that are no models, whole or not at all."""
    for path in files:
        check_is_no_model(path)
        check_is_no_input(path)
    atomic.write_files(files)


def write_model(program: Path, files: atomic.Files) -> None:
    """Writes a program and the files that it leads to, whole or not at all."""
    for path in files:
        check_is_no_input(path, saved_model=program)
    others = {path: content for path, content in files.items() if path != program}
    atomic.write_files({**others, program: files[program]})


def check_keeps_its_weights(program: Path, content: object) -> None:
    """Refuses to replace a model that has weights by `content`, a text that brings none."""
    if not program.is_file():
        return
    digest = _digest_in(program)
    if digest and isinstance(content, str) and digest in content:
        return
    if digest or (program.suffix != ".mlir" and folder.combined_weights(program)):
        raise XpirError(
            f"{program} has weights, which this text does not; "
            "save it under another name, or delete that file first"
        )


def _digest_in(program: Path) -> str | None:
    """The digest of a manifest's tensors. The text is not parsed, as it may be broken."""
    match = _DIGEST.search(text.decode(program.read_bytes(), str(program), errors="replace"))
    return match[1] if match else None


def check_weights_are_free(program: Path, digest: str) -> bool:
    """Refuses to change weights that another program uses. Returns whether they need writing."""
    target = folder.own_weights(program)
    if not target.parent.is_dir():
        return True
    try:
        current = weights.digest(weights.read_tensors(target)) if target.is_file() else None
    except XpirError:
        current = None
    if current == digest:
        return False
    for other in folder.programs_in(target.parent):
        if _leads_to(other, program):  # a link follows the program, and its weights must too
            own = folder.own_weights(other)
            if own.exists() and not _leads_to(own, target):
                raise XpirError(
                    f"saving {program} would change {other.name}, a link to it, but not "
                    f"{own.name}; save under another name or in another folder"
                )
        elif _uses(other, target, current):
            raise XpirError(
                f"saving {program} would change {target.name}, the weights of {other.name}; "
                "save under another name or in another folder"
            )
    return True


def _uses(program: Path, target: Path, digest: str | None) -> bool:
    own = folder.own_weights(program)
    if program.suffix.lower() == ".mlir":
        shares = _leads_to(own, target) or not own.exists()
        return shares and digest is not None and digest == _digest_in(program)
    return any(_leads_to(file, target) for file in (own, folder.combined_weights(program)) if file)


def _leads_to(path: Path, target: Path) -> bool:
    """Whether replacing `target`, which may be a link itself, changes what `path` opens."""
    for _ in range(_MAX_LINKS):
        if os.path.lexists(path) and os.path.lexists(target):
            # Hard links share a status, but not a name; some file systems ignore a name's case.
            is_same = os.path.samestat(path.lstat(), target.lstat())
            if is_same and path.name.lower() == target.name.lower():
                return True
        elif path.parent.resolve() / path.name == target.parent.resolve() / target.name:
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False
