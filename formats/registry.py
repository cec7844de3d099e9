"""The formats, and how to tell them apart."""

import codecs
import re
from enum import Enum
from pathlib import Path

from xpir.errors import XpirError, listing
from xpir.formats import sniffing

WEIGHTS_START = bytes(12)


class Format(Enum):
    LEGACY = ".pdmodel"
    JSON = ".json"
    MLIR = ".mlir"
    LEGACY_TEXT = ".pbtxt"


BY_SUFFIX = {format.value: format for format in Format}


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
    if head.startswith(WEIGHTS_START):
        raise XpirError(f"{path} holds weights; give the program that is beside it, or the folder")
    if re.search(rb"[\x00-\x08]", head):
        return Format.LEGACY
    if re.match(rb"\s*\{\s*\"", head):
        return Format.JSON
    if re.match(rb"(\s*#.*\n)*\s*(blocks|version)\s*:?\s*\{", head):
        return Format.LEGACY_TEXT
    if path.name in ("__model__", "model"):
        return Format.LEGACY
    return BY_SUFFIX.get(path.suffix.lower(), Format.MLIR)


def format_to_write(path: Path) -> Format:
    if path.suffix not in BY_SUFFIX:
        raise XpirError(f"cannot tell what to write to {path}; name it {listing(BY_SUFFIX)}")
    return BY_SUFFIX[path.suffix]
