"""A quantization as a JSON file, and the pass that replays it."""

from __future__ import annotations

import base64
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.queries import is_lowered, parameter_types
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, listing
from xpir.passes.amp.recipe import read_json
from xpir.passes.amp.to_float32 import ToFloat32Pass, low_dtypes
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.quantize.encodings import ENCODINGS, Encoding, QuantizedLayer, Range
from xpir.passes.quantize.layers import Layer, find_layers
from xpir.passes.quantize.rewriting import quantize_layers
from xpir.passes.simplify.simplify import simplify

VERSION = 1
_VERSION_KEY = "xpir_quantization"
_CHECKSUM_TOLERANCE = 1e-4
"""Folding a norm rounds differently in another format, or on another processor."""


def prepare(module: ModuleOp, parameters: Parameters) -> None:
    """Gives the program the layers that a recipe counts: in float32, with norms folded in."""
    if low_dtypes(module):
        ToFloat32Pass().run(module, parameters)
    simplify(module, parameters)


@dataclass(frozen=True)
class Entry:
    """What becomes of one layer."""

    name: str
    """Only for people, since names change with the format."""
    checksum: float
    choice: QuantizedLayer | str
    """A text is the reason why it stays in float32."""


def checksum(layer: Layer) -> float:
    """Tells whether two layers have the same weights, but for rounding."""
    numbers = np.concatenate([layer.weight.ravel(), layer.bias]).astype(np.float64)
    size = max(float(np.linalg.norm(numbers)), 1e-30)
    found = float(numbers @ np.cos(np.arange(numbers.size))) / size + math.log(size)
    return round(found, 6) if math.isfinite(found) else 0.0


@dataclass(frozen=True)
class QuantizationRecipe:
    dtype: str
    entries: Sequence[Entry]
    """One for each of `find_layers`."""

    @staticmethod
    def read(path: str | os.PathLike[str]) -> QuantizationRecipe:
        stated = read_json(path)
        if not isinstance(stated, dict) or _VERSION_KEY not in stated:
            raise XpirError(
                f"{path} is not a recipe for 8 bits; write one with xpir-tune --dtype int8 "
                "--recipe, or replay one for 16 bits with auto-cast{recipe=...}"
            )
        if stated[_VERSION_KEY] != VERSION:
            raise XpirError(f"{path}: '{_VERSION_KEY}' is not {VERSION}; upgrade xpir")
        if stated.get("dtype") not in list(ENCODINGS):
            raise XpirError(f"{path}: 'dtype' must be one of {listing(ENCODINGS)}")
        try:
            entries = [_read_entry(each, ENCODINGS[stated["dtype"]]) for each in stated["layers"]]
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            what = f"{error} is missing" if isinstance(error, KeyError) else error
            raise XpirError(f"the recipe {path} is damaged: {what}; tune again") from None
        return QuantizationRecipe(stated["dtype"], entries)

    def __str__(self) -> str:
        """The text of its file, with a line for each layer."""
        encoding = ENCODINGS[self.dtype]
        lines = ",\n".join(f"  {json.dumps(_entry_fields(e, encoding))}" for e in self.entries)
        return (
            f'{{"{_VERSION_KEY}": {VERSION}, "dtype": "{self.dtype}", "layers": [\n{lines}\n]}}\n'
        )

    def apply(self, module: ModuleOp, parameters: Parameters) -> None:
        prepare(module, parameters)
        self.apply_to_prepared(module, parameters)

    def apply_to_prepared(self, module: ModuleOp, parameters: Parameters) -> None:
        layers = find_layers(module, parameters)
        if len(layers) != len(self.entries):
            raise XpirError(
                f"the recipe was made for a program with {len(self.entries)} float32 layers, but "
                f"this one has {len(layers)}; apply it before other passes, or tune this program"
            )
        chosen: dict[Layer, QuantizedLayer] = {}
        for layer, entry in zip(layers, self.entries, strict=True):
            is_same = abs(checksum(layer) - entry.checksum) <= _CHECKSUM_TOLERANCE
            if not is_same or not _fits(entry.choice, layer):
                raise XpirError(
                    f"the recipe was made for other weights than '{entry.name}' has here; "
                    "tune this program"
                )
            if isinstance(entry.choice, QuantizedLayer):
                chosen[layer] = entry.choice
        quantize_layers(module, parameters, layers, chosen, ENCODINGS[self.dtype])


def _fits(choice: QuantizedLayer | str, layer: Layer) -> bool:
    if isinstance(choice, str):
        return True
    return (
        choice.levels.shape == layer.weight.shape
        and choice.steps.shape == choice.bias.shape == layer.bias.shape
        and _has_channels(choice.input, layer.input_channels)
        and _has_channels(choice.result, layer.bias.size)
    )


def _has_channels(range: Range | None, count: int) -> bool:
    vectors = (range.gains, range.offsets) if range else ()
    return all(each is None or each.shape == (count,) for each in vectors)


def _byte_type(encoding: Encoding) -> Any:
    return np.int8 if encoding.is_integer else ml_dtypes.float8_e4m3fn


def _entry_fields(entry: Entry, encoding: Encoding) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": entry.name, "checksum": entry.checksum}
    if isinstance(layer := entry.choice, str):
        return fields | {"float32": layer}
    for key, range in (("input", layer.input), ("result", layer.result)):
        if range:
            fields[key] = _range_fields(range)
    return fields | {
        "steps": _shortest(layer.steps),
        "bias": _shortest(layer.bias),
        "shape": layer.levels.shape,
        "levels": base64.b64encode(layer.levels.astype(_byte_type(encoding)).tobytes()).decode(),
    }


def _range_fields(range: Range) -> dict[str, Any]:
    vectors = {"gains": range.gains, "offsets": range.offsets}
    given = {key: _shortest(vector) for key, vector in vectors.items() if vector is not None}
    return {"step": range.step, "zero_point": range.zero_point} | given


def _shortest(vector: Array) -> list[float]:
    """Each float32 with the fewest digits that give it back."""
    return [float(str(number)) for number in vector]


def _read_entry(fields: Mapping[str, Any], encoding: Encoding) -> Entry:
    def numbers(within: Mapping[str, Any], key: str, above: float = 0.0) -> Array:
        array = np.array(within[key], np.float32)
        if not (np.isfinite(array) & (array > above)).all():
            raise ValueError(f"'{key}' of '{name}' is out of range")
        return array

    def read_range(within: Mapping[str, Any]) -> Range:
        zero_point = within["zero_point"]
        if zero_point not in (range(-128, 128) if encoding.has_zero_point else [0]):
            raise ValueError(f"'zero_point' of '{name}' is out of range")
        gains = numbers(within, "gains") if "gains" in within else None
        offsets = numbers(within, "offsets", -math.inf) if "offsets" in within else None
        return Range(numbers(within, "step").item(), int(zero_point), gains, offsets)

    name, stated_checksum = str(fields["name"]), float(fields["checksum"])
    if "float32" in fields:
        return Entry(name, stated_checksum, str(fields["float32"]))
    input = read_range(fields["input"]) if encoding.has_activations else None
    result = read_range(fields["result"]) if "result" in fields else None
    stored = np.frombuffer(base64.b64decode(fields["levels"], validate=True), _byte_type(encoding))
    levels = stored.astype(np.float32).reshape(fields["shape"])
    steps, bias = numbers(fields, "steps"), numbers(fields, "bias", -math.inf)
    return Entry(name, stated_checksum, QuantizedLayer(levels, steps, bias, input, result))


@dataclass(frozen=True)
class QuantizePass(Pass):
    """Simplifies the model, and gives its layers the 8-bit weights and scales in `recipe`."""

    name = "quantize"

    recipe: str

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        if is_lowered(module):
            raise XpirError(f"{self.name}: put it before lower-to-kernel")
        if parameter_types(module).keys() - parameters.keys():
            raise XpirError(
                f"{self.name} needs the weights; load the program from beside its weights file"
            )
        QuantizationRecipe.read(self.recipe).apply(module, parameters)
