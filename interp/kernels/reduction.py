import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Array, DType, Ints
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


@kernel(pd_op.AmaxOp, exact=True, fresh=True)
def amax(x: Array, *, axis: Ints, keepdim: bool) -> Array:
    return reduce_max(x, axis, keepdim=keepdim)


@kernel(pd_op.AminOp, exact=True, fresh=True)
def amin(x: Array, *, axis: Ints, keepdim: bool) -> Array:
    return reduce_min(x, axis, keepdim=keepdim)


@kernel(pd_op.LogsumexpOp, fresh=True)
def logsumexp(x: Array, *, axis: Ints, keepdim: bool, reduce_all: bool) -> Array:
    axes = reduced_axes(x, () if reduce_all else axis)
    peak = np.nan_to_num(x.max(axes, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    total = np.log(np.exp(x - peak).sum(axes, keepdims=keepdim))
    return total + peak.reshape(total.shape)


@kernel(pd_op.MeanAllOp, fresh=True)
def mean_all(x: Array) -> Array:
    return reduce_mean(x, (), keepdim=False)


@kernel(pd_op.AddNOp, fresh=True)
def add_n(inputs: list[Array]) -> Array:
    if len({tensor.shape or (1,) for tensor in inputs}) > 1:
        raise ValueError("the operands must have one shape")
    return sum(inputs[1:], inputs[0]) if inputs[1:] else inputs[0].copy()


@kernel(pd_op.PNormOp, fresh=True)
def p_norm(x: Array, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    axes, size = reduced_axes(x, () if asvector else (axis,)), np.abs(x)
    if porder == np.inf:
        return size.max(axes, keepdims=keepdim, initial=0)
    if porder == -np.inf:
        return size.min(axes, keepdims=keepdim)
    if porder == 0:
        return (size != 0).sum(axes, keepdims=keepdim)
    return (size**porder).sum(axes, keepdims=keepdim) ** (1 / porder)


@kernel(pd_op.NormOp, fresh=True)
def norm(x: Array, *, axis: int, epsilon: float) -> tuple[Array, Array]:
    length = np.sqrt(np.square(x).sum(reduced_axes(x, (axis,)), keepdims=True) + epsilon)
    return x / length, length


@kernel(pd_op.SquaredL2NormOp, fresh=True)
def squared_l2_norm(x: Array) -> Array:
    return np.square(x).sum().reshape(1)


@kernel(pd_op.FrobeniusNormOp, fresh=True)
def frobenius_norm(x: Array, axis: Ints, *, keep_dim: bool, reduce_all: bool) -> Array:
    return np.sqrt(np.square(x).sum(reduced_axes(x, () if reduce_all else axis), keepdims=keep_dim))


@kernel(pd_op.DistOp, fresh=True)
def dist(x: Array, y: Array, *, p: float) -> Array:
    return p_norm(np.asarray(x - y), porder=p, axis=0, keepdim=False, asvector=True)


@kernel(pd_op.ClipByNormOp, fresh=True)
def clip_by_norm(x: Array, *, max_norm: float) -> Array:
    return x * (max_norm / np.maximum(np.sqrt(np.square(x).sum()), max_norm))


@kernel(pd_op.VarOp, fresh=True)
def variance(x: Array, *, axis: Ints, keepdim: bool, correction: float) -> Array:
    axes = reduced_axes(x, axis)
    squares = np.square(x - reduce_mean(x, axis, keepdim=True)).sum(axes, keepdims=keepdim)
    return squares / max(math.prod(x.shape[axis] for axis in axes) - correction, 0)


@kernel(pd_op.StdOp, fresh=True)
def deviation(x: Array, *, axis: Ints, keepdim: bool, correction: float) -> Array:
    return np.sqrt(variance(x, axis=axis, keepdim=keepdim, correction=correction))


@kernel(pd_op.LogcumsumexpOp, fresh=True)
def logcumsumexp(x: Array, *, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    return scan(
        np.logaddexp, x.ravel() if flatten else x, 0 if flatten else axis, exclusive, reverse
    )
