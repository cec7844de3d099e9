import math
from functools import lru_cache

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Array, DType, Ints
from xpir.interp.registry import kernel
from xpir.interp.rounding import rounded


def reduced_axes(x: Array, axis: Ints) -> Ints:
    return _axes(tuple(axis), x.ndim)


@lru_cache(maxsize=256)
def _axes(axis: Ints, rank: int) -> Ints:
    return tuple(set(axes_of(axis, rank))) if axis and rank else tuple(range(rank))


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


def scan(function: np.ufunc, x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    """The running results of `function`; if `exclusive`, each leaves out its own element."""
    if not x.ndim:
        return scan(function, x[None], 0, exclusive, reverse).reshape(())
    order = slice(None, None, -1 if reverse else 1)
    result = np.full(x.shape, function.identity, x.dtype)
    terms, totals = np.moveaxis(x, axis, 0)[order], np.moveaxis(result, axis, 0)[order]
    if exclusive:
        terms, totals = terms[:-1], totals[1:]
    function.accumulate(terms, 0, x.dtype, totals)
    return result


@kernel(pd_op.CumsumOp, fresh=True)
def cumsum(x: Array, axis: int, *, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    return scan(np.add, x.ravel() if flatten else x, 0 if flatten else axis, exclusive, reverse)


@kernel(pd_op.CumprodOp, fresh=True)
def cumprod(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    return scan(np.multiply, x, dim, exclusive, reverse)


@kernel(pd_op.ProdOp, fresh=True)
def reduce_prod(x: Array, axis: Ints, *, keepdim: bool, reduce_all: bool) -> Array:
    return x.prod(reduced_axes(x, () if reduce_all else axis), keepdims=keepdim)


@kernel(pd_op.AllOp, fresh=True)
def reduce_all(x: Array, *, axis: Ints, keepdim: bool) -> Array:
    return np.asarray(x.all(reduced_axes(x, axis), keepdims=keepdim))


@kernel(pd_op.AnyOp, fresh=True)
def reduce_any(x: Array, *, axis: Ints, keepdim: bool) -> Array:
    return np.asarray(x.any(reduced_axes(x, axis), keepdims=keepdim))


@kernel(pd_op.AddNOp, fresh=True)
def add_n(inputs: list[Array]) -> Array:
    if len({tensor.shape or (1,) for tensor in inputs}) > 1:
        raise ValueError("the operands must have one shape")
    return sum(inputs[1:], inputs[0]) if inputs[1:] else inputs[0].copy()


@kernel(pd_op.SquaredL2NormOp, fresh=True)
def squared_l2_norm(x: Array) -> Array:
    return np.square(x).sum().reshape(1)


@kernel(pd_op.LogcumsumexpOp, fresh=True)
def logcumsumexp(x: Array, *, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    return scan(
        np.logaddexp, x.ravel() if flatten else x, 0 if flatten else axis, exclusive, reverse
    )
