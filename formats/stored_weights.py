"""Binds a program's parameters to the weights that are stored beside it, and writes those."""

import os
from collections.abc import Container, Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.queries import parameter_types
from xpir.dialects.core.types import Array, Shape, compatible_shapes
from xpir.errors import XpirError, listing, suggestion
from xpir.formats import (
    folder,
    mlir,
    overwriting,
    weights,
)
from xpir.formats.atomic import Files
from xpir.formats.registry import Contents


class NoWeights(Exception):
    """Says where the weights were looked for. Without them a program can still be rewritten."""


def by_order(shapes: Mapping[str, Shape], path: Path | None) -> dict[str, Array]:
    """Paddle's own layouts: one file of all the tensors in order of name, or a file for each."""
    if not shapes:
        return {}
    if path is None:
        raise NoWeights("load the program from its folder, so that they are found beside it")
    if source := folder.combined_weights(path):
        overwriting.protect(source, model=path)
        arrays = list(weights.read_tensors(source))
    else:
        source, arrays = path.parent, _separate_weights(list(shapes), path)
    mismatch = f"{source} does not hold the weights of {path.name}"
    advice = "use the weights that were saved with this program"
    if len(arrays) != len(shapes):
        raise XpirError(f"{mismatch}: it has {len(arrays)} tensors, not {len(shapes)}; {advice}")
    for (name, shape), array in zip(shapes.items(), arrays, strict=True):
        # Paddle may declare a scalar, or a quantizer's scale, with other axes of size 1.
        if not (
            compatible_shapes(array.shape, shape) or _squeezed(array.shape) == _squeezed(shape)
        ):
            raise XpirError(
                f"{mismatch}: '{name}' is {list(array.shape)}, not {list(shape)}; {advice}"
            )
    return dict(zip(shapes, arrays, strict=True))


def _squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _separate_weights(names: list[str], program: Path) -> list[Array]:
    if outside := [name for name in names if not folder.is_inside(name, program)]:
        raise NoWeights(f"'{outside[0]}' would be a file outside the model's folder; copy it in")
    files = [program.parent / name for name in names]
    missing = [name for name, file in zip(names, files, strict=True) if not os.path.isfile(file)]
    if len(missing) == len(names):
        if (checkpoint := program.with_suffix(".pdparams")).exists():
            raise NoWeights(
                f"{checkpoint} is a pickled checkpoint, which is not safe to open; "
                "export the model with paddle.jit.save or paddle.static.save_inference_model"
            )
        raise NoWeights(f"put {folder.own_weights(program).name} beside {program}")
    if missing:
        raise XpirError(f"{program.parent} lacks the weight files {listing(missing)}; restore them")
    arrays = {file: list(weights.read_tensors(file)) for file in files}
    for file in files:
        overwriting.protect(file, model=program)
        if len(arrays[file]) != 1:
            raise XpirError(f"{file} holds {len(arrays[file])} tensors, not 1; get a fresh copy")
    return [arrays[file][0] for file in files]


def by_manifest(module: ModuleOp, path: Path | None, but: Container[str] = ()) -> dict[str, Array]:
    """Binds by the manifest's names, and only to a file with its digest."""
    used = {name: type for name, type in parameter_types(module).items() if name not in but}
    manifest = mlir.Manifest.of(module)
    if not used:
        return {}
    if manifest is None:
        raise NoWeights("the text names no weights file; write it with xpir-opt -o or Program.save")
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
        raise NoWeights("put the .pdiparams file that the text was saved with beside it")
    overwriting.protect(source, model=path)
    stored = dict(zip(manifest.names, arrays, strict=True))
    for name in used.keys() - stored.keys():
        raise XpirError(
            f"{path} uses the parameter '{name}', which {source.name} does not hold"
            f"{suggestion(name, stored.keys() - used.keys())}; use the name that it was saved under"
        )
    return {name: stored[name] for name in used}


def weights_file(contents: Contents, program: Path) -> Files:
    """The `.pdiparams` to write beside a program, unless the one that is there will do."""
    if not contents.weights or not overwriting.check_weights_are_free(program, contents.digest):
        return {}
    arrays = contents.weights.values()
    return {folder.own_weights(program): lambda file: weights.write_tensors(file, arrays)}
