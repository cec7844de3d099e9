"""Opens a program in any format, and binds its weights."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.queries import parameter_types
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.limits import check_op_count
from xpir.dialects.core.types import Array, Tensor, from_paddle_shape
from xpir.errors import XpirError, XpirWarning, listing
from xpir.formats import (
    folder,
    mlir,
    pir_text,
    program_desc,
    registry,
    sniffing,
)
from xpir.formats.registry import Format
from xpir.formats.stored_weights import (
    NoWeights,
    manifest_weights,
    stored_weights,
    stored_weights_of,
)
from xpir.lowering.legacy.importer import translate
from xpir.lowering.pir import importer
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
    if parameters is not None and pir_text.is_printed(text.encode()):
        text = pir_text.to_json(text, "<text>")  # so that no weights are made up
    program = read(text.encode(), "<text>", None)
    return program if parameters is None else Program(program.module, parameters)


def read(data: bytes, name: str, path: Path | None, **parsing: bool) -> Program:
    """`path` is where to look for weights, if anywhere. `parsing` holds options for MLIR text."""
    format = registry.format_of(data, Path(name))
    if format is Format.LEGACY:
        try:
            legacy = program_desc.parse_binary(data, name)
        except XpirError:
            sniffing.refuse_if_converted(data, name)
            raise
        return _from_legacy(legacy, name, path)
    text = sniffing.decode_text(data, name)
    if format is Format.LEGACY_TEXT:
        check_op_count(text.count("ops {"), name)
        return _from_legacy(program_desc.parse_text(text, name), name, path)
    if format is Format.MLIR and pir_text.is_printed(data):
        return _from_printed(text, name)
    module = (
        importer.parse(text, name) if format is Format.JSON else mlir.parse(text, name, **parsing)
    )
    if format is Format.JSON:
        verify(module)
    try:
        find = stored_weights_of if format is Format.JSON else manifest_weights
        program = Program(module, find(module, path))
    except NoWeights as reason:
        return _without_weights(module, reason)
    mlir.Manifest.detach(module)
    try:
        checked_weights(program)
    except XpirError as error:
        raise XpirError(f"{name} does not match its weights: {error}") from None
    return program


def _without_weights(module: ModuleOp, reason: NoWeights) -> Program:
    program = Program(module)
    program._why_no_weights = str(reason)  # pyright: ignore[reportPrivateUsage]
    return program


def _from_printed(text: str, name: str) -> Program:
    module = importer.parse(pir_text.to_json(text, name), name)
    verify(module)
    types = parameter_types(module)
    arrays = pir_text.made_up_weights(types)
    notes = ["its floats have only six digits"] + ["its weights are made up"] * bool(arrays)
    message = f"{name} is Paddle's printed text: {', and '.join(notes)}"
    warnings.warn(message, XpirWarning, stacklevel=4)
    if types and not arrays:
        return _without_weights(module, NoWeights("printed text has none; open the saved model"))
    return Program(module, arrays)


def _from_legacy(legacy: program_desc.LegacyProgram, name: str, path: Path | None) -> Program:
    stored = legacy.stored_variables()
    declared = {name: from_paddle_shape(variable.shape) for name, variable in stored.items()}
    arrays, reason = {}, None
    try:
        arrays = stored_weights(declared, path)
    except NoWeights as error:
        reason = error
    # Like Paddle, believe the weights file over the declarations; but say so.
    retyped = listing(
        f"'{key}' is stored as {array.dtype.name} but declared {stored[key].dtype}"
        for key, array in arrays.items()
        if array.dtype.name != stored[key].dtype
    )
    types = {key: Tensor(array.shape, array.dtype.name) for key, array in arrays.items()}
    try:
        module = translate(legacy, types)
        verify(module)
    except XpirError as error:
        cause = f"; its weights may be another program's: {retyped}" if retyped else ""
        raise XpirError(f"{name}: {error}{cause}") from None
    if retyped:
        warnings.warn(f"{name}: {retyped}; using the stored type", XpirWarning, stacklevel=4)
    return _without_weights(module, reason) if reason else Program(module, arrays)
