from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xpir import file_formats  # noqa: F401  (importing it registers the formats)
from xpir.dialects import load_dialects
from xpir.dialects.analysis.queries import inputs, outputs, parameter_types
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.modules import clone
from xpir.dialects.core.types import Array, InvalidOp, compatible_shapes, dtype_of
from xpir.errors import XpirError, XpirWarning, listing
from xpir.formats import mlir, overwriting, registry
from xpir.formats.registry import Contents
from xpir.garbage import rarely_collected
from xpir.interp.weights import frozen
from xpir.passes.core.base import ProgramContext
from xpir.pipeline import Pipeline, passes_of


class Program:
    """A module in the `pd_op` dialect, and its weights by name."""

    def __init__(self, module: ModuleOp, parameters: Mapping[str, Array] | None = None) -> None:
        self.module = module
        self.parameters = dict(parameters or {})
        self._why_no_weights = "put their arrays in Program.parameters"

    @property
    def input_names(self) -> list[str]:
        return list(inputs(self.module))

    @property
    def output_names(self) -> list[str]:
        """In the order in which a run returns them."""
        return [name for name, _ in outputs(self.module)]

    @rarely_collected()
    def apply(self, *pipeline: Pipeline) -> Program:
        """A new program, rewritten by passes given as text or as objects."""
        context, module = ProgramContext(parameters=dict(self.parameters)), clone(self.module)
        load_dialects(context)
        for each in passes_of(pipeline):
            each.apply(context, module)
            try:
                verify(module)
            except InvalidOp as error:
                verify(self.module)
                raise XpirError(f"{each.name} left an invalid program: {error}") from None
        used = parameter_types(module)
        weights = context.parameters
        for name in weights.keys() - used:
            del weights[name]
        # Executors need not watch for edits of the arrays that the passes have made.
        given = {id(array) for array in self.parameters.values()}
        for name, array in weights.items():
            weights[name] = array if id(array) in given else frozen(array)
        program = Program(module, weights)
        program._why_no_weights = self._why_no_weights
        return program

    @rarely_collected()
    def save(
        self, path: str | os.PathLike[str], paddle_version: str | None = None, **options: Any
    ) -> None:
        """Writes the program and its weights in the format that the suffix names.

        The options are those of the format. `paddle_version` is the oldest Paddle that must load
        JSON: "3.0" to "3.3", the default. Refuses to change weights that another program uses.
        """
        verify(self.module)
        path = Path(path)
        given = options | {"paddle_version": paddle_version}
        options = {name: value for name, value in given.items() if value is not None}
        format = registry.format_to_write(path, options)
        if format.needs_weights or not lacks_weights(self):
            files = format.write(Contents(self.module, checked_weights(self)), path, **options)
        else:
            files = format.write(Contents(self.module, {}, self._why_no_weights), path, **options)
            overwriting.check_keeps_its_weights(path, files[path])
            message = f"{path} is saved without weights: {self._why_no_weights}"
            warnings.warn(message, XpirWarning, stacklevel=3)  # past the decorator
        overwriting.write_model(path, files)

    def __str__(self) -> str:
        return mlir.to_text(self.module)


def lacks_weights(program: Program) -> bool:
    return not program.parameters and bool(parameter_types(program.module))


def checked_weights(program: Program) -> dict[str, Array]:
    """An array of the stated type for each parameter, in the order of a weights file."""
    types = dict(sorted(parameter_types(program.module).items()))
    if missing := [name for name in types if name not in program.parameters]:
        raise XpirError(
            f"there are no weights for {listing(missing, 3)}: {program._why_no_weights}"
        )
    for name, type in types.items():
        array = program.parameters[name]
        if dtype_of(array) != type.dtype or not compatible_shapes(array.shape, type.shape):
            raise XpirError(
                f"the parameter '{name}' is {type} in the program, but its weights are "
                f"{array.dtype.name}{list(array.shape)}; make the two agree"
            )
    return {name: program.parameters[name] for name in types}
