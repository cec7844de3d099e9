"""Turns bytes into text."""

import io
import json

from xpir.errors import XpirError


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """Reads UTF-8, 16 or 32 as `json.loads` does, and any line ends as `\\n`."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise XpirError(f"{name}:{line}: this is not UTF-8 text; save the file as UTF-8") from None
