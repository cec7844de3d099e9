"""Object code on disk. A cache that is missing, damaged or read-only only costs time."""

import hashlib
import os
import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from xpir.interp import gaussian

_DIGEST_SIZE = hashlib.sha256().digest_size
_MOST_BYTES = 256 << 20
_BLOCK = 4096
"""A file takes whole blocks of the disk."""
_OURS = re.compile(r"k[0-9a-f]{40}(\.\w+\.part)?")
"""The user chooses the folder, so it may hold other files."""
_written = 0


class NotCached(Exception):
    """A kernel would have to be compiled."""


@cache
def generator_digest() -> bytes:
    """Changes with the source that generates code."""
    this = Path(__file__)
    files = [*sorted(this.parents[1].rglob(f"*{this.suffix}")), Path(gaussian.__file__)]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest()


def key_of(description: bytes) -> str:
    return "k" + hashlib.sha256(description).hexdigest()[:40]


def _folder() -> Path:
    if chosen := os.environ.get("XPIR_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "xpir")


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    try:
        stored = (_folder() / key).read_bytes()
    except (OSError, RuntimeError):  # the latter if there is no home
        return None
    with suppress(OSError):
        os.utime(_folder() / key)  # eviction goes by this time
    code = stored[_DIGEST_SIZE:]
    return code if stored[:_DIGEST_SIZE] == _seal(key, code) else None


def write(key: str, code: bytes) -> None:
    """Renames a finished file into place, so that no reader or other writer sees a part of one."""
    with suppress(OSError, RuntimeError):
        (folder := _folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=folder, prefix=f"{key}.", suffix=".part")
        try:
            with open(handle, "wb") as file:
                file.write(_seal(key, code) + code)
            os.replace(draft, folder / key)
        finally:
            Path(draft).unlink(missing_ok=True)
        _make_room(folder, len(code) + _BLOCK)


def _make_room(folder: Path, added: int) -> None:
    """Listing the folder is slow, so a process does it at its first write and then now and then."""
    global _written
    slack = _MOST_BYTES // 16
    if not _written or _written + added > slack:
        _evict(folder, _MOST_BYTES - slack)
        _written = 0
    _written += added


def _evict(folder: Path, room: int) -> None:
    """Keeps the most recently used files that fit in `room`."""
    files: list[tuple[float, int, Path]] = []
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process may be evicting too
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        room -= -(-size // _BLOCK) * _BLOCK
        if room < 0:
            path.unlink(missing_ok=True)
