"""Says what a file is when it is not what was asked for."""

import re
from pathlib import Path

from xpir.errors import XpirError
from xpir.formats import text

HEAD = 4096
"""Enough of a file's start to tell what it is."""

WEIGHTS_START = bytes(12)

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


def refuse_if_no_program(data: bytes, path: Path) -> None:
    if data.startswith(WEIGHTS_START):
        raise XpirError(f"{path} holds weights; give the program that is beside it, or the folder")
    refuse_impostor(data[:HEAD], path)
    if not text.decode(data[:HEAD], str(path), "replace").strip() and not data[HEAD:].strip():
        raise XpirError(f"{path} is empty; give a Paddle program")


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
