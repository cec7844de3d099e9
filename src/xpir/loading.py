"""Opens a program in any format."""

import os
from collections.abc import Mapping
from pathlib import Path

from xpir.dialects.core.types import Array
from xpir.errors import XpirError
from xpir.formats import folder, overwriting, pir_text
from xpir.formats.registry import Source, format_of
from xpir.garbage import rarely_collected
from xpir.program import Program, checked_weights


def load(path: str | os.PathLike[str]) -> Program:
    """Opens a file or a model folder, in any format. The weights are found beside the program."""
    try:
        file = folder.find_program(Path(path))
        return read(file.read_bytes(), str(file), file)
    except OSError as error:
        raise XpirError(f"cannot read {error.filename or path}: {error.strerror}") from None


def parse(text: str, parameters: Mapping[str, Array] | None = None) -> Program:
    """Reads a program from MLIR text, PIR JSON, protobuf text or Paddle's printed text."""
    source = Source(text.encode(), "<text>")
    if parameters is not None and pir_text.is_printed(source.text):
        text = pir_text.to_json(source.text, source.name)  # so that no weights are made up
    program = read(text.encode(), source.name, None)
    return program if parameters is None else Program(program.module, parameters)


def read(data: bytes, name: str, path: Path | None, **parsing: bool) -> Program:
    """`path` is where to look for weights, if anywhere. `parsing` holds options for MLIR text."""
    if path:
        overwriting.protect(path, model=path)
    source = Source(data, name, path, parsing)
    with rarely_collected():
        contents = format_of(source).read(source)
    program = Program(contents.module, contents.weights)
    if contents.why_no_weights:
        program._why_no_weights = contents.why_no_weights  # pyright: ignore[reportPrivateUsage]
        return program
    try:
        checked_weights(program)
    except XpirError as error:
        raise XpirError(f"{name} does not match its weights: {error}") from None
    return program
