"""Object code on disk. A cache that is missing, damaged or read-only only costs time."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

_DIGEST_SIZE = hashlib.sha256().digest_size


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
    code = stored[_DIGEST_SIZE:]
    return code if stored[:_DIGEST_SIZE] == _seal(key, code) else None


def write(key: str, code: bytes) -> None:
    """Renames a finished file into place, so that no reader or other writer sees a part of one."""
    with suppress(OSError, RuntimeError):
        (folder := _folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=folder, suffix=".part")
        try:
            with open(handle, "wb") as file:
                file.write(_seal(key, code) + code)
            os.replace(draft, folder / key)
        finally:
            Path(draft).unlink(missing_ok=True)
