"""The kinds of attribute. Each converts between a plain Python value and its xDSL attribute."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    NoneType,
    StringAttr,
    f32,
    f64,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute

from xpir.dialects.core.types import COMPLEX, DTYPE_OF, ELEMENT_TYPES, SPELLING, DType

T = TypeVar("T")

_CACHED_ATTRIBUTES = 4096
_CACHED_LENGTH = 200
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    name: str
    coerce: Callable[[Any], T]
    """Normalises a Python value; raises `ValueError` or `TypeError` if it is of another kind."""
    build: Callable[[T], Attribute]
    read: Callable[[Any], T]
    format: Callable[[T], str]
    """The value in the custom syntax."""
    element: Kind[Any] | None = None
    by_value: bool = False
    """Whether equal Python values give the same attribute, which 0.0 and -0.0 do not."""
    ir_class: type[Attribute] | None = None
    """A class whose every instance is of this kind."""
    _built: dict[Hashable, Attribute] = field(default_factory=dict[Hashable, Attribute], repr=False)

    def encode(self, value: Any) -> Attribute:
        """Building an xDSL attribute is slow and programs repeat few values, so they are shared."""
        if self.by_value:
            try:
                known = self._built.get(tuple(value) if type(value) is list else value)
            except TypeError:  # an array, for one, is no key until it is coerced
                known = None
            if known is not None:
                return known
        value = self.coerce(value)
        key = value if self.by_value else repr(value)
        if (attribute := self._built.get(key)) is None:
            attribute = self.build(value)
            if len(self._built) >= _CACHED_ATTRIBUTES:
                self._built.clear()
            if not isinstance(key, (str, tuple)) or len(key) < _CACHED_LENGTH:
                self._built[key] = attribute
        return attribute

    def holds(self, attribute: Attribute) -> bool:
        if type(attribute) is self.ir_class:
            return True
        try:
            again = self.encode(self.read(attribute))
        except (AttributeError, KeyError, TypeError, ValueError):
            return False
        return again is attribute or again == attribute


class AttributeNumbers:
    """Gives equal attributes the same number. Hashing one is slow, so each is hashed only once."""

    def __init__(self) -> None:
        self._by_value: dict[Attribute, int] = {}
        self._by_identity: dict[int, tuple[int, Attribute]] = {}
        """It keeps each attribute alive, so that no other takes its `id`."""

    def of(self, attribute: Attribute) -> int:
        if (known := self._by_identity.get(id(attribute))) is None:
            number = self._by_value.setdefault(attribute, len(self._by_value))
            known = self._by_identity[id(attribute)] = number, attribute
        return known[0]

    def named(self, attributes: Mapping[str, Attribute]) -> frozenset[tuple[str, int]]:
        return frozenset(zip(attributes, map(self.of, attributes.values()), strict=True))


def _bool(value: Any) -> bool:
    if value not in (0, 1):
        raise ValueError(value)
    return bool(value)


def _number(value: Any) -> int | float:
    if isinstance(value, (int, np.integer, np.bool_)) and -(2**63) <= int(value) < 2**63:
        return int(value)
    if isinstance(value, str):
        raise TypeError(value)
    return float(value)


def _integer(type: IntegerType) -> Kind[int]:
    def coerce(value: Any) -> int:
        limit = 2 ** (type.bitwidth - 1)
        if not -limit <= value < limit or value != int(value):
            raise ValueError(value)
        return int(value)

    def build(value: int) -> Attribute:
        return IntegerAttr(value, type)

    return Kind(f"i{type.bitwidth}", coerce, build, lambda a: a.value.data, str, by_value=True)


def _to_float32(value: Any) -> float:
    if type(value) is float and abs(value) < _FLOAT32_MAX:
        return float(np.float32(value))
    with np.errstate(over="ignore"):
        return float(np.float32(_number(value)))


def _format_number(value: object) -> str:
    return re.sub(r"^(-?\d+)e", r"\1.0e", str(value))  # MLIR's floats need a point


def _format_float32(value: float) -> str:
    return _format_number(float(str(np.float32(value))))  # the shortest digits that give it back


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def string_attr(text: str) -> StringAttr:
    """`StringAttr(text)`, without the checks that take most of its time."""
    attribute = object.__new__(StringAttr)
    object.__setattr__(attribute, "data", text)
    return attribute


def quote(text: str) -> str:
    """An MLIR string literal."""
    return '"' + re.sub(r'[\x00-\x1f"\\\x7f]', lambda m: f"\\{ord(m[0]):02X}", text) + '"'


_DTYPE_WORDS = SPELLING | {dtype: dtype for dtype in COMPLEX}
_DTYPE_BY_SPELLING = {spelling: dtype for dtype, spelling in _DTYPE_WORDS.items()}


def _dtype(value: Any) -> DType:
    dtype = _DTYPE_BY_SPELLING.get(value, value)
    if dtype not in ELEMENT_TYPES:
        raise ValueError(value)
    return dtype


def _unpacked(array: Any) -> tuple[Any, ...]:
    """xDSL holds a dense array as bytes. Its numbers are kept on it, as ops read them often."""
    if (numbers := array.__dict__.get("_xpir_numbers")) is None:
        object.__setattr__(array, "_xpir_numbers", numbers := tuple(array.get_values()))
    return numbers


def _list_of(element: Kind[T], dense: IntegerType | None = None) -> Kind[tuple[T, ...]]:
    """Only integers use `array<...>`: xDSL cannot parse inf or NaN in one."""

    def coerce(values: Iterable[Any]) -> tuple[T, ...]:
        if isinstance(values, str):
            raise TypeError(values)
        return tuple(map(element.coerce, values))

    def build(values: tuple[Any, ...]) -> Attribute:
        if dense:
            return DenseArrayBase.from_list(dense, values)
        return ArrayAttr(map(element.encode, values))

    def read(attribute: Any) -> tuple[T, ...]:
        return _unpacked(attribute) if dense else tuple(map(element.read, attribute.data))

    def format(values: tuple[T, ...]) -> str:
        return f"[{', '.join(map(element.format, values))}]"

    return Kind(f"{element.name}[]", coerce, build, read, format, element, element.by_value)


BOOL = Kind[bool](
    "bool",
    _bool,
    lambda v: IntegerAttr(int(v), i1),
    lambda a: bool(a.value.data),
    lambda v: str(v).lower(),
    by_value=True,
)
I32 = _integer(i32)
I64 = _integer(i64)
F32 = Kind[float](
    "f32", _to_float32, lambda v: FloatAttr(v, f32), lambda a: a.value.data, _format_float32
)
F64 = Kind[float](
    "f64",
    lambda v: float(_number(v)),
    lambda v: FloatAttr(v, f64),
    lambda a: a.value.data,
    _format_number,
)
SCALAR = Kind[int | float](
    "number",
    _number,
    lambda v: IntegerAttr(v, i64) if isinstance(v, int) else FloatAttr(v, f64),
    lambda a: a.value.data,
    _format_number,
)
"""Paddle's `Scalar`: an integer or a float, each held exactly."""
STR = Kind[str](
    "string", _text, string_attr, lambda a: a.data, quote, by_value=True, ir_class=StringAttr
)
PLACE = replace(STR, name="place", _built={})
"""A device: "undefined", "cpu", "gpu:0". It is kept for Paddle and means nothing to xpir."""
DTYPE = Kind[DType](
    "dtype",
    _dtype,
    ELEMENT_TYPES.__getitem__,
    DTYPE_OF.__getitem__,
    _DTYPE_WORDS.__getitem__,
    by_value=True,
)
OPTIONAL_DTYPE = Kind[DType | None](
    "dtype or none",
    lambda v: None if v in (None, "none") else _dtype(v),
    lambda v: ELEMENT_TYPES[v] if v else NoneType(),
    lambda a: None if isinstance(a, NoneType) else DTYPE_OF[a],
    lambda v: _DTYPE_WORDS[v] if v else "none",
    by_value=True,
)

FLAGS = _list_of(BOOL)
I32S = _list_of(I32, dense=i32)
I64S = _list_of(I64, dense=i64)
INT_ARRAY = _list_of(I64, dense=i64)
"""Paddle's `IntArray`, which JSON stores differently from a list of int64."""
F32S = _list_of(F32)
F64S = _list_of(F64)
SCALARS = _list_of(SCALAR)
STRS = _list_of(STR)
