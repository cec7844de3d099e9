"""The built-in formats. Each joins bytes, from `formats`, to a translation, from `lowering`."""

import json
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.queries import parameter_types
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.limits import MAX_FILE_BYTES, check_op_count
from xpir.dialects.core.types import Array, Tensor, dtype_of, from_paddle_shape
from xpir.errors import XpirError, XpirWarning, listing, needing_extra
from xpir.formats import (
    folder,
    inline_weights,
    mlir,
    pir_text,
    program_desc,
    proto,
    sniffing,
    stored_weights,
    text,
)
from xpir.formats.atomic import Files
from xpir.formats.registry import Contents, Format, SaveOption, Source, register
from xpir.formats.stored_weights import NoWeights, weights_file
from xpir.formats.weights import write_tensors

_CALLER_OF_LOAD = 4
"""The stack level of a warning from a format's `read`."""


@register
class ProgramDesc(Format):
    title = "legacy ProgramDesc"
    suffix = ".pdmodel"

    def detects(self, source: Source) -> bool:
        return bool(re.search(r"[\x00-\x08]", source.head))

    def holds_program(self, path: Path) -> bool:
        if super().holds_program(path) or path.name == "__model__":
            return True
        with path.open("rb") as file:
            if file.read(1) != b"\n" or path.stat().st_size > MAX_FILE_BYTES:  # the tag of a block
                return False
        try:
            return any(block.ops for block in proto.decode("ProgramDesc", path.read_bytes()).blocks)
        except ValueError:
            return False

    def describe(self, source: Source) -> str:
        version = proto.decode("PackedProgram", source.data).version.version
        if not version:
            return f"{self.title}, no version"
        release = f"{version // 10**6}.{version // 1000 % 1000}.{version % 1000}"
        return f"{self.title}, saved by Paddle {release}"

    def read(self, source: Source) -> Contents:
        try:
            legacy = program_desc.parse_binary(source.data, source.name)
        except XpirError:
            sniffing.refuse_if_converted(source.data, source.name)
            raise
        return _from_legacy(legacy, source)

    def write(self, contents: Contents, path: Path) -> Files:
        program, weights = _to_legacy(contents, path)
        return {path: program_desc.to_binary(program), **weights}


@register
class PirJson(Format):
    title = "PIR JSON"
    suffix = ".json"
    options = (SaveOption("paddle_version", str, "V", "the oldest Paddle that must load the JSON"),)

    def detects(self, source: Source) -> bool:
        return bool(re.match(r'\s*\{\s*"', source.head))

    def holds_program(self, path: Path) -> bool:
        """Plans, recipes and much else are JSON too."""
        if not super().holds_program(path) or path.stat().st_size > MAX_FILE_BYTES:
            return False
        content = text.decode(path.read_bytes(), str(path), errors="replace")
        return '"base_code"' in content or content.startswith("version https://git-lfs")

    def describe(self, source: Source) -> str:
        return f"{self.title}, version {json.loads(source.text)['base_code']['version']}"

    def read(self, source: Source) -> Contents:
        module = _from_json(source.text, source.name)
        shapes = {name: type.shape for name, type in sorted(parameter_types(module).items())}
        return _with_weights(module, lambda: stored_weights.by_order(shapes, source.path))

    def write(self, contents: Contents, path: Path, paddle_version: str | None = None) -> Files:
        from xpir.lowering.pir import exporter

        parameters = dict(contents.weights)
        document = exporter.to_text(contents.module, paddle_version, parameters)
        own = folder.own_weights(path)
        if parameters and not contents.weights and not own.exists():
            # A placeholder, which takes nothing from a program of the same name beside this one.
            return {path: document, own: lambda file: write_tensors(file, parameters.values())}
        return {path: document, **weights_file(Contents(contents.module, parameters), path)}


@register
class ProgramDescText(Format):
    title = "legacy ProgramDesc, as protobuf text"
    suffix = ".pbtxt"
    needs_weights = False

    def detects(self, source: Source) -> bool:
        return bool(re.match(r"(\s*#.*\n)*\s*(blocks|version)\s*:?\s*\{", source.head))

    def read(self, source: Source) -> Contents:
        check_op_count(source.text.count("ops {"), source.name)
        return _from_legacy(program_desc.parse_text(source.text, source.name), source)

    def write(self, contents: Contents, path: Path) -> Files:
        program, weights = _to_legacy(contents, path)
        return {path: program_desc.to_text(program), **weights}


@register
class PrintedPir(Format):
    title = "Paddle's printed text"

    def detects(self, source: Source) -> bool:
        return pir_text.is_printed(source.text)

    def read(self, source: Source) -> Contents:
        module = _from_json(pir_text.to_json(source.text, source.name), source.name)
        types = parameter_types(module)
        arrays = pir_text.made_up_weights(types)
        message = f"{source.name} is {self.title}: its floats have only six digits"
        if arrays:
            message += ", and its weights are made up"
        warnings.warn(message, XpirWarning, stacklevel=_CALLER_OF_LOAD)
        if types and not arrays:
            return Contents(module, why_no_weights="printed text has none; open the saved model")
        return Contents(module, arrays)


@register
class MlirText(Format):
    title = "MLIR text"
    suffix = ".mlir"
    needs_weights = False
    options = (SaveOption("generic"),)

    def describe(self, source: Source) -> str:
        stated = re.search(r"xpir\.format = (\d+)", source.text)
        return f"{self.title}, format {int(stated[1])}" if stated else self.title

    def read(self, source: Source) -> Contents:
        module = mlir.parse(source.text, source.name, **source.parsing)
        written = inline_weights.take(module)
        try:
            stored = stored_weights.by_manifest(module, source.path, but=written)
        except NoWeights as reason:  # the manifest stays, as the only way back to them
            return Contents(module, written, str(reason))
        mlir.Manifest.detach(module)
        return Contents(module, stored | written)

    def write(self, contents: Contents, path: Path, generic: bool = False) -> Files:
        names = contents.weights.keys()
        manifest = mlir.Manifest.for_weights(names, contents.digest) if names else None
        content = mlir.to_stored_text(contents.module, manifest, generic=generic)
        return {path: content, **weights_file(contents, path)}


@register
class Onnx(Format):
    title = "an ONNX model"
    suffix = ".onnx"
    readable = False
    options = (SaveOption("opset", int, "N", "the ONNX opset, from 13 to 23 (default 17)"),)

    def write(self, contents: Contents, path: Path, opset: int | None = None) -> Files:
        with needing_extra("onnx", "ONNX export"):
            from xpir.formats import onnx_files
            from xpir.lowering.onnx.exporter import to_onnx

        return onnx_files.files_of(to_onnx(contents.module, dict(contents.weights), opset), path)


def _to_legacy(contents: Contents, path: Path) -> tuple[program_desc.LegacyProgram, Files]:
    """The program, and a file of the weights that it still stores."""
    from xpir.lowering.legacy.exporter import to_legacy

    program = to_legacy(contents.module)
    stored = program.stored_variables()
    weights = {name: array for name, array in contents.weights.items() if name in stored}
    return program, weights_file(Contents(contents.module, weights), path)


def _with_weights(module: ModuleOp, find: Callable[[], dict[str, Array]]) -> Contents:
    try:
        return Contents(module, find())
    except NoWeights as reason:
        return Contents(module, why_no_weights=str(reason))


def _from_json(document: str, name: str) -> ModuleOp:
    from xpir.lowering.pir import importer

    module = importer.parse(document, name)
    verify(module)
    return module


def _from_legacy(legacy: program_desc.LegacyProgram, source: Source) -> Contents:
    from xpir.lowering.legacy.importer import translate

    stored = legacy.stored_variables()
    declared = {name: from_paddle_shape(variable.shape) for name, variable in stored.items()}
    arrays, why_no_weights = {}, None
    try:
        arrays = stored_weights.by_order(declared, source.path)
    except NoWeights as reason:
        why_no_weights = str(reason)
    # Like Paddle, believe the weights file over the declarations; but say so.
    retyped = listing(
        f"'{key}' is stored as {array.dtype.name} but declared {stored[key].dtype}"
        for key, array in arrays.items()
        # Post-training quantization stores int8 levels and leaves the declaration as it was.
        if dtype_of(array) not in (stored[key].dtype, "int8")
    )
    types = {key: Tensor(array.shape, dtype_of(array)) for key, array in arrays.items()}
    try:
        module = translate(legacy, types)
        verify(module)
    except XpirError as error:
        cause = f"; its weights may be another program's: {retyped}" if retyped else ""
        raise XpirError(f"{source.name}: {error}{cause}") from None
    if retyped:
        message = f"{source.name}: {retyped}; using the stored type"
        warnings.warn(message, XpirWarning, stacklevel=_CALLER_OF_LOAD + 1)
    return Contents(module, arrays, why_no_weights)
