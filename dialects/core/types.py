"""Element types, dynamic sizes, and the plain view of IR types that type inference works on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, NoneType, StringAttr, TensorType
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

from xpir.dialects.core.dtypes import DTYPES, DType
from xpir.dialects.core.limits import MAX_ELEMENTS, MAX_RANK, MAX_VECTOR, past
from xpir.errors import XpirError

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Ints: TypeAlias = tuple[int, ...]

ELEMENT_TYPES = {name: dtype.ir for name, dtype in DTYPES.items()}
DTYPE_OF = {element: dtype for dtype, element in ELEMENT_TYPES.items()}
SPELLING = {dtype: str(element) for dtype, element in ELEMENT_TYPES.items()}

LOW_FLOATS = frozenset(name for name, dtype in DTYPES.items() if dtype.rounded_from)
FLOATS = frozenset(name for name, dtype in DTYPES.items() if dtype.kind == "float")
INTEGERS = frozenset(name for name, dtype in DTYPES.items() if dtype.kind == "integer")
INDICES = frozenset({"int32", "int64"})
NUMBERS = FLOATS | INTEGERS
BOOLS = frozenset({"bool"})
REALS = NUMBERS | BOOLS
"""What an operand takes unless it says otherwise: few ops are right on complex numbers."""

_PART_OF = {"complex64": "float32", "complex128": "float64"}
COMPLEX = frozenset(_PART_OF)
PARTS = frozenset(_PART_OF.values())
INEXACT = FLOATS | COMPLEX
ANY = REALS | COMPLEX


class InvalidOp(XpirError, VerifyException):
    """An op's operands, attributes or results break its rules."""


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    return DTYPES[dtype].numpy


def dtype_of(array: Array) -> DType:
    return _name(array.dtype)


@cache
def _name(dtype: np.dtype[Any]) -> DType:
    """numpy works it out anew each time, which takes longer than loading a small weight."""
    return dtype.name


def widened(dtype: DType) -> DType:
    """The type that a kernel computes in."""
    return DTYPES[dtype].rounded_from or dtype


def part_of(dtype: DType) -> DType:
    """The type of a complex number's two parts. A real type is its own."""
    return _PART_OF.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    return "complex128" if part_of(dtype) == "float64" else "complex64"


class _Dynamic(int):
    """Like NaN it absorbs arithmetic, so one formula serves static and dynamic sizes."""

    def _absorb(self, *_: object) -> Self:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _absorb  # pyright: ignore
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __neg__ = _absorb  # pyright: ignore

    def __repr__(self) -> str:
        return "?"


DYNAMIC: int = _Dynamic(DYNAMIC_INDEX)
"""A size or integer that is not known until the program runs. Test for it with `is_static`."""


def is_static(*sizes: float) -> bool:
    return DYNAMIC not in sizes


def from_paddle_shape(sizes: Iterable[int]) -> Shape:
    return tuple(DYNAMIC if size < 0 else size for size in sizes)


def to_paddle_shape(shape: Shape) -> list[int]:
    return [size if is_static(size) else -1 for size in shape]


def compatible_shapes(a: Shape, b: Shape) -> bool:
    """Whether the two shapes can be the same at run time."""
    if a == b:
        return True
    return len(a) == len(b) and all(
        x == y or not is_static(x, y) for x, y in zip(a, b, strict=True)
    )


@dataclass(frozen=True)
class Tensor:
    """A tensor type."""

    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    def with_shape(self, shape: Iterable[int]) -> Tensor:
        return Tensor(tuple(shape), self.dtype)

    def with_dtype(self, dtype: DType) -> Tensor:
        return Tensor(self.shape, dtype)

    def __str__(self) -> str:
        return f"tensor<{'x'.join([*map(repr, self.shape), SPELLING[self.dtype]])}>"


@dataclass(frozen=True)
class TensorArray:
    """The type of a list whose length changes at run time. `shape` fits each of its tensors."""

    dtype: DType
    shape: Shape | None = None
    """`None` until something is written to it."""

    @staticmethod
    def of(element: Tensor) -> TensorArray:
        return TensorArray(element.dtype, element.shape)

    @property
    def element(self) -> Tensor | None:
        return None if self.shape is None else Tensor(self.shape, self.dtype)

    def __str__(self) -> str:
        return f"!{TensorArrayType.name}<{self.element or SPELLING[self.dtype]}>"


@dataclass(frozen=True)
class Foreign:
    """A type that xpir does not have, as its file describes it. Only opaque ops handle it."""

    description: str

    def __str__(self) -> str:
        return str(to_ir(self))


Type: TypeAlias = Tensor | list[Tensor] | TensorArray | Foreign | None
"""A list is a vector of tensors, and `None` is the type of a result that is left out."""


@irdl_attr_definition
class VecType(ParametrizedAttribute, TypeAttribute):
    """A fixed number of tensors as one value: Paddle's `Tensor[]`."""

    name = "pd_builtin.vec"
    elements: ArrayAttr[Attribute]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        elements = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_type)
        return [ArrayAttr(elements)]

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_list(self.elements, printer.print_attribute)


@irdl_attr_definition
class TensorArrayType(ParametrizedAttribute, TypeAttribute):
    """`!pd_op.array<tensor<?x3xf32>>`, or `!pd_op.array<f32>` while it holds nothing."""

    name = "pd_op.array"
    element: Attribute


@irdl_attr_definition
class ForeignType(ParametrizedAttribute, TypeAttribute):
    name = "pd_op.foreign"
    description: StringAttr


def repeated(tensor: Tensor, count: int) -> list[Tensor]:
    """The type of a vector whose length a file states."""
    if count > MAX_VECTOR:
        raise InvalidOp(f"it gives {past(MAX_VECTOR, 'tensors')}")
    return [tensor] * count


def check_size(shape: Shape) -> None:
    if len(shape) > MAX_RANK:
        raise InvalidOp(f"a tensor has {past(MAX_RANK, 'axes')}")
    if math.prod(size for size in shape if size > 0) > MAX_ELEMENTS:
        raise InvalidOp(f"the shape {list(shape)} has {past(MAX_ELEMENTS, 'elements')}")


@lru_cache(maxsize=8192)
def _tensor_type(shape: Shape, dtype: DType) -> Attribute:
    check_size(shape)
    return TensorType(ELEMENT_TYPES[dtype], [int(size) for size in shape])


@lru_cache(maxsize=256)
def _vector_type(tensors: tuple[Tensor, ...]) -> Attribute:
    return VecType(ArrayAttr(map(to_ir, tensors)))


_NONE = NoneType()


def to_ir(type: Type) -> Attribute:
    if isinstance(type, Tensor):
        return _tensor_type(type.shape, type.dtype)
    if isinstance(type, TensorArray):
        return TensorArrayType(to_ir(type.element) if type.element else ELEMENT_TYPES[type.dtype])
    if isinstance(type, Foreign):
        return ForeignType(StringAttr(type.description))
    return _NONE if type is None else _vector_type(tuple(type))


_VIEW = "_xpir_view"
"""Hashing an xDSL type costs more than reading it, so its `Tensor` is kept on it, as this."""


def _tensor(type: Attribute) -> Tensor:
    if (view := type.__dict__.get(_VIEW)) is None:
        if not isinstance(type, TensorType) or type.element_type not in DTYPE_OF:
            raise InvalidOp(f"{type} is not a tensor of {', '.join(SPELLING.values())}")
        view = Tensor(from_paddle_shape(type.get_shape()), DTYPE_OF[type.element_type])
        check_size(view.shape)
        object.__setattr__(type, _VIEW, view)
    return view


def view_of(type: Attribute) -> Type:
    """The inverse of `to_ir`."""
    if (view := type.__dict__.get(_VIEW)) is not None:
        return view
    if isinstance(type, VecType):
        return [_tensor(element) for element in type.elements]
    if isinstance(type, TensorArrayType):
        dtype = DTYPE_OF.get(type.element)
        return TensorArray(dtype) if dtype else TensorArray.of(_tensor(type.element))
    if isinstance(type, ForeignType):
        return Foreign(type.description.data)
    return None if isinstance(type, NoneType) else _tensor(type)


def type_of(value: SSAValue) -> Type:
    return value._type.__dict__.get(_VIEW) or view_of(value._type)


def tensor_of(value: SSAValue) -> Tensor:
    """The type of a value that must be one tensor."""
    return _tensor(value._type)


def tensors_in(type: Type) -> list[Tensor]:
    """The tensors that a value is sure to hold, so none for a tensor array."""
    return [type] if isinstance(type, Tensor) else type if isinstance(type, list) else []


def holds_floats(value: SSAValue) -> bool:
    """Whether it may, which is so for a type that xpir does not know."""
    if isinstance(type := type_of(value), (Tensor, TensorArray)):
        return type.dtype in INEXACT
    return isinstance(type, Foreign) or any(each.dtype in INEXACT for each in tensors_in(type))


def is_exotic(type: Type) -> bool:
    """Whether a known op may well refuse it in a sound file, and so has to stay opaque."""
    return isinstance(type, Foreign) or any(each.dtype in COMPLEX for each in tensors_in(type))


def format_type(type: Type) -> str:
    if isinstance(type, list):
        return f"!{VecType.name}<{', '.join(map(str, type))}>"
    return "none" if type is None else str(type)


def compatible(a: Type, b: Type) -> bool:
    """Whether the types differ at most in which sizes they leave dynamic."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.dtype == b.dtype and compatible_shapes(a.shape, b.shape)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(compatible, a, b))
    if isinstance(a, TensorArray) and isinstance(b, TensorArray):
        return compatible(a.element, b.element) if a.element and b.element else True
    return a == b
