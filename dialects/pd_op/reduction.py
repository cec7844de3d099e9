"""Reductions and scans. An empty list of axes means all of them."""

import math

from xpir.dialects.attributes import BOOL, OPTIONAL_DTYPE
from xpir.dialects.base import PdOp
from xpir.dialects.fields import attribute, ints_operand, operand, result, scalar_operand
from xpir.dialects.rules import axes_of, axis_of
from xpir.dialects.types import DYNAMIC, NUMBERS, Ints, Shape, Tensor, known


def reduced_shape(shape: Shape, axes: Ints, keepdim: bool) -> Shape:
    axes = axes_of(axes, len(shape)) or tuple(range(len(shape)))
    if not known(*axes):
        return (DYNAMIC,) * (len(shape) if keepdim else max(len(shape) - len(axes), 0))
    if keepdim:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


class ReductionOp(PdOp):
    x = operand()
    axis = ints_operand()
    keepdim = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        return x.with_shape(reduced_shape(x.shape, axis, self.keepdim))


class SumOp(ReductionOp):
    """The sum, in `dtype` if one is given. Bool and int32 add up to int64."""

    name = "pd_op.sum"
    legacy_names = ("reduce_sum",)
    dtype = attribute(OPTIONAL_DTYPE, None)

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        default = "int64" if x.dtype in ("bool", "int32") else x.dtype
        return super().infer(x, axis).with_dtype(self.dtype or default)


class MeanOp(ReductionOp):
    name = "pd_op.mean"
    legacy_names = ("reduce_mean",)


class MaxOp(ReductionOp):
    name = "pd_op.max"
    legacy_names = ("reduce_max",)


class MinOp(ReductionOp):
    name = "pd_op.min"
    legacy_names = ("reduce_min",)


class CumsumOp(PdOp):
    """Running sums along an axis, or over all elements."""

    name = "pd_op.cumsum"
    x = operand(NUMBERS)
    axis = scalar_operand()
    flatten = attribute(BOOL, False)
    exclusive = attribute(BOOL, False)
    reverse = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, axis: int) -> Tensor:
        if self.flatten:
            return x.with_shape([math.prod(x.shape)])
        axis_of(axis, x.rank)
        return x
