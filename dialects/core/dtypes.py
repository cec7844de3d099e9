"""The one table of element types: their sizes, limits, rounding and codes in each format."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute

DType: TypeAlias = str
"""An element type, by the name that Paddle and numpy share: "float32"."""


@dataclass(frozen=True)
class ElementType:
    name: DType
    kind: Literal["bool", "integer", "float", "complex"]
    size: int
    """In bytes."""
    ir: Attribute
    json_name: str
    legacy_code: int
    """Its `VarType.Type` in a `.pdmodel`."""
    onnx_code: int
    """Its `TensorProto.DataType`."""
    rounded_from: DType | None = None
    """The wider type that kernels compute in, if there is one. They round to nearest even."""

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if hasattr(np, self.name):
            return np.dtype(self.name)
        import ml_dtypes  # slow to import, and most programs never need it

        return np.dtype(getattr(ml_dtypes, self.name))

    @cached_property
    def finfo(self) -> np.finfo[Any]:
        """The limits of a float, or of a complex number's parts."""
        if hasattr(np, self.name):
            return np.finfo(self.numpy)
        import ml_dtypes

        return ml_dtypes.finfo(self.numpy)

    @property
    def digits(self) -> int:
        """The bits of a float's significand."""
        return self.finfo.nmant + 1

    @property
    def exact_integers(self) -> tuple[int, int]:
        """The bounds of the range in which it has every integer."""
        if self.kind == "bool":
            return 0, 1
        if self.kind == "integer":
            return np.iinfo(self.name).min, np.iinfo(self.name).max
        return -(2**self.digits), 2**self.digits

    def holds(self, other: ElementType) -> bool:
        """Whether both types are real, and a cast from `other` changes no value."""
        if "complex" in (self.kind, other.kind):
            return False
        if other.kind == "float":
            return (
                self.kind == "float"
                and self.digits >= other.digits
                and self.finfo.nexp >= other.finfo.nexp
            )
        (low, high), (least, most) = self.exact_integers, other.exact_integers
        return low <= least and most <= high


_UINT8 = builtin.IntegerType(8, builtin.Signedness.UNSIGNED)

DTYPES: dict[DType, ElementType] = {
    each.name: each
    for each in (
        ElementType("bool", "bool", 1, builtin.i1, "bool", 0, 9),
        ElementType("uint8", "integer", 1, _UINT8, "ui8", 20, 2),
        ElementType("int8", "integer", 1, builtin.i8, "i8", 21, 3),
        ElementType("int16", "integer", 2, builtin.i16, "i16", 1, 5),
        ElementType("int32", "integer", 4, builtin.i32, "i32", 2, 6),
        ElementType("int64", "integer", 8, builtin.i64, "i64", 3, 7),
        ElementType("float16", "float", 2, builtin.f16, "f16", 4, 10, rounded_from="float32"),
        ElementType("bfloat16", "float", 2, builtin.bf16, "bf16", 22, 16, rounded_from="float32"),
        ElementType("float32", "float", 4, builtin.f32, "f32", 5, 1),
        ElementType("float64", "float", 8, builtin.f64, "f64", 6, 11),
        ElementType("complex64", "complex", 8, builtin.ComplexType(builtin.f32), "c64", 23, 14),
        ElementType("complex128", "complex", 16, builtin.ComplexType(builtin.f64), "c128", 24, 15),
    )
}
