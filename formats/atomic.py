"""Writes files whole or not at all."""

import glob
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from xpir.errors import XpirError

Content = str | bytes | Callable[[BinaryIO], object]
Files = Mapping[Path, Content]

_PREVIOUS = ".before-save-"


def write_files(contents: Files) -> None:
    """Writes every file beside its place, and only then moves them in. Text goes as UTF-8.

    The last file is the one that readers open, and which leads them to the others. It is never in
    its place beside files of another save, even if the process is killed.
    """
    staged: dict[Path, Path] = {}
    path = None
    try:
        for path, content in contents.items():
            if path.is_dir():
                raise XpirError(f"cannot write {path}: it is a folder; give a file name")
            if path.exists() and not path.is_file():  # a pipe or a device is not to be replaced
                with path.open("wb") as file:
                    _write(file, content)
                continue
            temporary = staged[path] = path.with_name(f".{secrets.token_hex(8)}.xpir-partial")
            with temporary.open("xb") as file:
                _write(file, content)
                file.flush()
                os.fsync(file.fileno())
            with suppress(OSError):  # a private model stays private
                shutil.copymode(path, temporary)
        if len(staged) > 1 and list(staged)[-1].exists():
            _replace_together(staged)
        else:
            for path, temporary in staged.items():
                temporary.replace(path)
    except OSError as error:
        raise XpirError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


def _write(file: BinaryIO, content: Content) -> None:
    if isinstance(content, str):
        file.write(content.encode())
    elif isinstance(content, bytes):
        file.write(content)
    else:
        content(file)


def interrupted_save(path: Path) -> Path | None:
    """The folder that holds what a killed save was replacing. `path` may be a prefix."""
    folder, prefix = (path, "") if path.is_dir() else (path.parent, glob.escape(path.name))
    return next(iter(sorted(folder.glob(f"{prefix}*{_PREVIOUS}*"))), None)


def _replace_together(staged: Mapping[Path, Path]) -> None:
    """No system renames two files at once, so the old ones wait in a folder until all are in."""
    *others, main = staged
    previous = main.with_name(f"{main.name}{_PREVIOUS}{secrets.token_hex(4)}")
    previous.mkdir()
    try:
        for path in filter(Path.exists, others):
            _link_or_copy(path, previous / path.name)
        main.replace(previous / main.name)
        for path, temporary in staged.items():
            temporary.replace(path)
    except BaseException:
        if not main.exists():
            for path in staged:
                if os.path.lexists(previous / path.name):
                    (previous / path.name).replace(path)
                else:
                    path.unlink(missing_ok=True)
        raise
    finally:
        if main.exists():
            shutil.rmtree(previous, ignore_errors=True)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # some file systems have no hard links
        shutil.copy2(source, target)
