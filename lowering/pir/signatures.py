"""The ops of each release of Paddle 3, as Paddle defines them. signatures.txt lists them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.attributes import Kind

_KINDS: dict[str, Kind[Any]] = {
    "bool": kinds.BOOL,
    "bool[]": kinds.FLAGS,
    "dtype": kinds.OPTIONAL_DTYPE,
    "f32": kinds.F32,
    "f32[]": kinds.F32S,
    "f64": kinds.F64,
    "f64[]": kinds.F64S,
    "i32": kinds.I32,
    "i32[]": kinds.I32S,
    "i64": kinds.I64,
    "i64[]": kinds.I64S,
    "int_array": kinds.INT_ARRAY,
    "place": kinds.PLACE,
    "scalar[]": kinds.SCALARS,
    "scalar_f32": kinds.F32,
    "scalar_f64": kinds.F64,
    "scalar_i64": kinds.I64,
    "str": kinds.STR,
    "str[]": kinds.STRS,
}


@dataclass(frozen=True)
class Slot:
    """An operand or a result."""

    name: str
    is_vector: bool
    optional: bool


@dataclass(frozen=True, eq=False)
class PaddleSignature:
    operands: tuple[Slot, ...]
    attributes: Mapping[str, Kind[Any]]
    """In the order in which Paddle writes them."""
    results: tuple[Slot, ...]


@cache
def signatures_of(op_name: str) -> Mapping[int, PaddleSignature]:
    """By the version of the JSON, for each release that has the op."""
    return {
        int(version): _parse(text)
        for versions, text in _rows().get(op_name, ())
        for version in versions
    }


def op_names() -> list[str]:
    """Those of every release."""
    return list(_rows())


@cache
def _rows() -> dict[str, list[tuple[str, str]]]:
    rows: dict[str, list[tuple[str, str]]] = defaultdict(list)
    table = files("xpir.lowering.pir").joinpath("signatures.txt").read_text(encoding="ascii")
    for line in table.splitlines():
        if not line.startswith("#"):
            names, versions, _, text = line.split(" ", 3)
            for name in names.split(","):
                rows[f"pd_op.{name}"].append((versions, text))
    return rows


def _parse(text: str) -> PaddleSignature:
    operands, attributes, results = (part.split() for part in text.split("|"))
    pairs = (word.split(":") for word in attributes)
    return PaddleSignature(
        _slots(operands), {name: _KINDS[kind] for name, kind in pairs}, _slots(results)
    )


def _slots(words: list[str]) -> tuple[Slot, ...]:
    return tuple(Slot(word.rstrip("[]?"), "[]" in word, "?" in word) for word in words)
