"""Writes files whole or not at all."""

import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from xpir.errors import XpirError

Writer = Callable[[BinaryIO], object]


def write_files(writers: Mapping[Path, Writer]) -> None:
    """Writes every file beside its place, and only then moves them in, in order."""
    staged: dict[Path, Path] = {}
    path = None
    try:
        for path, write in writers.items():
            if path.is_dir():
                raise XpirError(f"cannot write {path}: it is a folder; give a file name")
            if path.exists() and not path.is_file():  # a pipe or a device is not to be replaced
                with path.open("wb") as file:
                    write(file)
                continue
            temporary = staged[path] = path.with_name(f".{secrets.token_hex(8)}.xpir-partial")
            with temporary.open("xb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise XpirError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        for temporary in staged.values():
            if temporary.exists():
                temporary.unlink()
