"""Decodes text as editors save it, and says what a file is when it is not what was asked for."""

import codecs
import re
from pathlib import Path

from xpir.errors import XpirError

HEAD = 4096
"""Enough of a file's start to tell what it is."""

_ENCODINGS = {  # UTF-32's mark begins like UTF-16's
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_IMPOSTORS = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the file; run 'git lfs pull'",
    rb"\x80[\x02-\x05]": (
        "is a pickle, such as a .pdparams checkpoint, which holds no program and is not safe to "
        "open; export the model with paddle.jit.save"
    ),
    rb"PK\x03\x04.{26}[^\0]{1,200}?\.npy|\x93NUMPY": "holds numpy arrays; give it as --inputs",
    rb"PK\x03\x04|\x1f\x8b\x08|.{257}ustar": "is an archive; unpack it",
    rb"(?i)\s*<(!doctype|html|\?xml)": "is a web page, not the file; download it again",
}


def encoding_of(data: bytes) -> str:
    """Windows PowerShell's `>` writes UTF-16, and Notepad may put a mark before UTF-8."""
    return next((name for name, marks in _ENCODINGS.items() if data.startswith(marks)), "utf-8-sig")


def decode_text(data: bytes, name: str) -> str:
    """The text, with any line ends as `\\n`."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise XpirError(f"{name}:{line}: this is not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def refuse_impostor(head: bytes, path: Path) -> None:
    """Raises for the kinds of file that people have in place of a program or its weights."""
    for signature, verdict in _IMPOSTORS.items():
        if re.match(signature, head, re.DOTALL):
            raise XpirError(f"{path} {verdict}")


def refuse_if_converted(data: bytes, path: Path | str) -> None:
    """Explains a binary file that cannot be read, if it shows that it was taken for text."""
    if data.count(b"\n") == data.count(b"\r\n") > 0:
        cause = "its line ends were converted"
    elif data.count("\N{REPLACEMENT CHARACTER}".encode()) > 1:
        cause = "it was saved as text"
    else:
        return
    raise XpirError(
        f"{path} is damaged: {cause}, by Git, FTP or an editor; get a fresh copy, and mark such "
        "files as binary in .gitattributes"
    )
