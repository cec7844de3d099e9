"""Ops that make a tensor from numbers."""

import math

from xpir.dialects.attributes import (
    DTYPE,
    I32S,
    I64S,
    INT_ARRAY,
    OPTIONAL_DTYPE,
    PLACE,
    SCALAR,
    SCALARS,
)
from xpir.dialects.base import Numbers, PdOp, numbers_of, require
from xpir.dialects.builtin import as_dtype
from xpir.dialects.fields import attribute, ints_operand, operand, result, scalar_operand
from xpir.dialects.rules import sizes
from xpir.dialects.types import DYNAMIC, DType, Ints, Tensor, known, tensor_of


class CreationOp(PdOp):
    """Its kernel is picked by the type that it makes."""

    out = result()

    def kernel_dtype(self) -> DType:
        return tensor_of(self.out).dtype


class FullOp(CreationOp):
    """A tensor filled with `value`."""

    name = "pd_op.full"
    legacy_names = ("fill_constant",)
    shape = attribute(INT_ARRAY)
    value = attribute(SCALAR)
    dtype = attribute(DTYPE, "float32")
    place = attribute(PLACE, "cpu")

    def infer(self) -> Tensor:
        return Tensor(sizes(self.shape), self.dtype)

    def fold_numbers(self, depth: int) -> Numbers:
        return as_dtype((self.value,), self.dtype) * math.prod(self.shape)


class FullIntArrayOp(CreationOp):
    """A list of integers."""

    name = "pd_op.full_int_array"
    value = attribute(I64S)
    dtype = attribute(DTYPE, "int64")
    place = attribute(PLACE, "cpu")

    def infer(self) -> Tensor:
        return Tensor((len(self.value),), self.dtype)

    def fold_numbers(self, depth: int) -> Numbers:
        return as_dtype(self.value, self.dtype)


class FullWithTensorOp(CreationOp):
    """A tensor whose value and shape are computed."""

    name = "pd_op.full_with_tensor"
    value = scalar_operand()
    shape = ints_operand()
    dtype = attribute(DTYPE, "float32")

    def infer(self, value: float, shape: Ints) -> Tensor:
        return Tensor(sizes(shape), self.dtype)


class FullLikeOp(CreationOp):
    """A tensor of the shape of `x`, filled with `value`."""

    name = "pd_op.full_like"
    legacy_names = ("fill_any_like", "fill_zeros_like")
    x = operand()
    value = scalar_operand()
    dtype = attribute(OPTIONAL_DTYPE, None)
    place = attribute(PLACE, "undefined")

    def infer(self, x: Tensor, value: float) -> Tensor:
        return x.with_dtype(self.dtype or x.dtype)


class AssignValueOp(CreationOp):
    """A tensor of the given values, in row-major order."""

    name = "pd_op.assign_value"
    low_kernels = frozenset()
    shape = attribute(I32S)
    dtype = attribute(DTYPE, "float32")
    values = attribute(SCALARS)
    place = attribute(PLACE, "undefined")

    def infer(self) -> Tensor:
        require(math.prod(sizes(self.shape)) == len(self.values), "'values' must fill 'shape'")
        return Tensor(self.shape, self.dtype)

    def fold_numbers(self, depth: int) -> Numbers:
        return as_dtype(self.values, self.dtype)


class AssignOp(PdOp):
    """A copy of `x`."""

    name = "pd_op.assign"
    x = operand()
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x

    def fold_numbers(self, depth: int) -> Numbers | None:
        return numbers_of(self.x, depth)


class ArangeOp(CreationOp):
    """The numbers from `start` up to, but not including, `end`."""

    name = "pd_op.arange"
    legacy_names = ("range",)
    start = scalar_operand()
    end = scalar_operand()
    step = scalar_operand()
    dtype = attribute(DTYPE, "int64")
    place = attribute(PLACE, "undefined")

    def infer(self, start: float, end: float, step: float) -> Tensor:
        require(step != 0, "'step' must not be 0")
        exact = known(start, end, step) and all(isinstance(n, int) for n in (start, end, step))
        return Tensor((max(0, -int((start - end) // step)) if exact else DYNAMIC,), self.dtype)
