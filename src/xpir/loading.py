"""Opens a program in any format, and binds its weights."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.queries import parameter_types
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.limits import check_op_count
from xpir.dialects.core.types import Array, Shape, Tensor, compatible_shapes, from_paddle_shape
from xpir.errors import XpirError, XpirWarning, listing, suggestion
from xpir.formats import folder, mlir, pir_text, program_desc, sniffing, weights
from xpir.formats.folder import Format
from xpir.lowering.legacy.importer import translate
from xpir.lowering.pir import importer
from xpir.program import Program, checked_weights


class _NoWeights(Exception):
    """Says where the weights were looked for. Without them a program can still be rewritten."""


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
    format = folder.format_of(data, Path(name))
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
        find = _stored_weights_of if format is Format.JSON else _manifest_weights
        program = Program(module, find(module, path))
    except _NoWeights as reason:
        return _without_weights(module, reason)
    mlir.Manifest.detach(module)
    try:
        checked_weights(program)
    except XpirError as error:
        raise XpirError(f"{name} does not match its weights: {error}") from None
    return program


def _without_weights(module: ModuleOp, reason: _NoWeights) -> Program:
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
        return _without_weights(module, _NoWeights("printed text has none; open the saved model"))
    return Program(module, arrays)


def _from_legacy(legacy: program_desc.LegacyProgram, name: str, path: Path | None) -> Program:
    stored = legacy.stored_variables()
    declared = {name: from_paddle_shape(variable.shape) for name, variable in stored.items()}
    arrays, reason = {}, None
    try:
        arrays = _stored_weights(declared, path)
    except _NoWeights as error:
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


def _stored_weights_of(module: ModuleOp, path: Path | None) -> dict[str, Array]:
    return _stored_weights(
        {n: type.shape for n, type in sorted(parameter_types(module).items())}, path
    )


def _stored_weights(shapes: Mapping[str, Shape], path: Path | None) -> dict[str, Array]:
    """Paddle's own layouts: one file of all the tensors in order of name, or a file for each."""
    if not shapes:
        return {}
    if path is None:
        raise _NoWeights("load the program from its folder, so that they are found beside it")
    if source := folder.combined_weights(path):
        arrays = list(weights.read_tensors(source))
    else:
        source, arrays = path.parent, _separate_weights(list(shapes), path)
    mismatch = f"{source} does not hold the weights of {path.name}"
    advice = "use the weights that were saved with this program"
    if len(arrays) != len(shapes):
        raise XpirError(f"{mismatch}: it has {len(arrays)} tensors, not {len(shapes)}; {advice}")
    for (name, shape), array in zip(shapes.items(), arrays, strict=True):
        # Paddle's versions differ on whether a scalar has one axis or none.
        if not (compatible_shapes(array.shape, shape) or {array.shape, shape} <= {(), (1,)}):
            raise XpirError(
                f"{mismatch}: '{name}' is {list(array.shape)}, not {list(shape)}; {advice}"
            )
    return dict(zip(shapes, arrays, strict=True))


def _separate_weights(names: list[str], program: Path) -> list[Array]:
    if outside := [name for name in names if not folder.is_inside(name, program)]:
        raise _NoWeights(f"'{outside[0]}' would be a file outside the model's folder; copy it in")
    files = [program.parent / name for name in names]
    missing = [name for name, file in zip(names, files, strict=True) if not os.path.isfile(file)]
    if len(missing) == len(names):
        if (checkpoint := program.with_suffix(".pdparams")).exists():
            raise _NoWeights(
                f"{checkpoint} is a pickled checkpoint, which is not safe to open; "
                "export the model with paddle.jit.save or paddle.static.save_inference_model"
            )
        raise _NoWeights(f"put {folder.own_weights(program).name} beside {program}")
    if missing:
        raise XpirError(f"{program.parent} lacks the weight files {listing(missing)}; restore them")
    arrays = {file: list(weights.read_tensors(file)) for file in files}
    for file in files:
        if len(arrays[file]) != 1:
            raise XpirError(f"{file} holds {len(arrays[file])} tensors, not 1; get a fresh copy")
    return [arrays[file][0] for file in files]


def _manifest_weights(module: ModuleOp, path: Path | None) -> dict[str, Array]:
    """Binds by the manifest's names, and only to a file with its digest."""
    used, manifest = parameter_types(module), mlir.Manifest.of(module)
    if not used:
        return {}
    if manifest is None:
        raise _NoWeights(
            "the text names no weights file; write it with xpir-opt -o or Program.save"
        )
    candidates = folder.weights_candidates(path) if path else []
    for source in candidates:
        try:
            arrays = list(weights.read_tensors(source))
        except XpirError:
            if path and source == folder.own_weights(path):
                raise
            continue
        if manifest.describes(arrays):
            break
        if path and source == folder.own_weights(path):
            raise XpirError(
                f"{source} is not the weights file that {path.name} was saved with, or "
                "'xpir.weights' in the text was edited; restore them, or convert the model again"
            )
    else:
        raise _NoWeights("put the .pdiparams file that the text was saved with beside it")
    stored = dict(zip(manifest.names, arrays, strict=True))
    for name in used.keys() - stored.keys():
        raise XpirError(
            f"{path} uses the parameter '{name}', which {source.name} does not hold"
            f"{suggestion(name, stored.keys() - used.keys())}; use the name that it was saved under"
        )
    return {name: stored[name] for name in used}
