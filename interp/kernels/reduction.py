import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.rules import axes_of
from xpir.dialects.types import Array, DType, Ints
from xpir.interp.registry import kernel
from xpir.interp.rounding import rounded


def reduced_axes(x: Array, axis: Ints) -> Ints:
    return tuple(set(axes_of(axis, x.ndim))) if axis and x.ndim else tuple(range(x.ndim))


@kernel(pd_op.SumOp, fresh=True)
def reduce_sum(x: Array, axis: Ints, *, keepdim: bool, dtype: DType | None) -> Array:
    return (rounded(x, dtype) if dtype else x).sum(reduced_axes(x, axis), keepdims=keepdim)


@kernel(pd_op.MeanOp, fresh=True)
def reduce_mean(x: Array, axis: Ints, *, keepdim: bool) -> Array:
    axes = reduced_axes(x, axis)
    return x.sum(axes, keepdims=keepdim) / math.prod(x.shape[axis] for axis in axes)


@kernel(pd_op.MaxOp, exact=True, fresh=True)
def reduce_max(x: Array, axis: Ints, *, keepdim: bool) -> Array:
    return x.max(reduced_axes(x, axis), keepdims=keepdim)


@kernel(pd_op.MinOp, exact=True, fresh=True)
def reduce_min(x: Array, axis: Ints, *, keepdim: bool) -> Array:
    return x.min(reduced_axes(x, axis), keepdims=keepdim)


@kernel(pd_op.CumsumOp, fresh=True)
def cumsum(x: Array, axis: int, *, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    if flatten or not x.ndim:
        sums = cumsum(x.reshape(-1), 0, flatten=False, exclusive=exclusive, reverse=reverse)
        return sums if flatten else sums.reshape(())
    order = slice(None, None, -1 if reverse else 1)
    result = np.zeros(x.shape, x.dtype)
    terms, sums = np.moveaxis(x, axis, 0)[order], np.moveaxis(result, axis, 0)[order]
    np.cumsum(terms[:-1] if exclusive else terms, 0, x.dtype, sums[1:] if exclusive else sums)
    return result
