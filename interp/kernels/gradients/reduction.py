import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.interp.kernels.gradients.common import formula, moved_back, numbered, unbroadcast
from xpir.interp.kernels.indexing import take_along_axis
from xpir.interp.kernels.reduction import reduced_axes, scan
from xpir.interp.registry import kernel


def _kept(x: Array, axis: Ints, reduce_all: bool, *reduced: Array) -> tuple[Ints, list[Array]]:
    """The axes that `x` was reduced over, and the reduced arrays with those axes put back."""
    axes = reduced_axes(x, () if reduce_all else axis)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return axes, [array.reshape(shape) for array in reduced]


@kernel(pd_op.SumGradOp, fresh=True)
def sum_grad(x: Array, g: Array, axis: Ints, *, reduce_all: bool) -> Array:
    result = np.empty_like(x)
    result[...] = _kept(x, axis, reduce_all, g)[1][0]
    return result


@kernel(pd_op.MeanGradOp, fresh=True)
def mean_grad(x: Array, g: Array, axis: Ints, *, reduce_all: bool) -> Array:
    return sum_grad(x, g * (g.size / max(x.size, 1)), axis, reduce_all=reduce_all)


formula(pd_op.MeanAllGradOp, lambda x, g: mean_grad(x, g, (), reduce_all=True))
formula(pd_op.SquaredL2NormGradOp, lambda x, g: x * (2 * g.reshape(())))


@kernel(pd_op.MaxGradOp, pd_op.MinGradOp, fresh=True)
def extreme_grad(x: Array, out: Array, g: Array, axis: Ints, *, reduce_all: bool) -> Array:
    """Equal extremes share the gradient."""
    axes, (out, g) = _kept(x, axis, reduce_all, out, g)
    hits = (x == out).astype(g.dtype)
    return hits * (g / hits.sum(axes, keepdims=True))


@kernel(pd_op.AmaxGradOp, pd_op.AminGradOp, fresh=True)
def amax_grad(x: Array, out: Array, g: Array, *, axis: Ints, reduce_all: bool) -> Array:
    return extreme_grad(x, out, g, axis, reduce_all=reduce_all)


@kernel(pd_op.ProdGradOp, fresh=True)
def prod_grad(x: Array, out: Array, g: Array, axis: Ints, *, reduce_all: bool) -> Array:
    """The product of the other elements, which `out / x` is only where none is zero."""
    axes, (g,) = _kept(x, axis, reduce_all, g)
    zero = x == 0
    factors = np.where(zero, 1, x)
    others = factors.prod(axes, keepdims=True) / factors
    return g * np.where(zero.sum(axes, keepdims=True) > zero, 0, others)


@kernel(pd_op.LogsumexpGradOp, fresh=True)
def logsumexp_grad(x: Array, out: Array, g: Array, *, axis: Ints, reduce_all: bool) -> Array:
    _, (out, g) = _kept(x, axis, reduce_all, out, g)
    return g * np.exp(x - out)


@kernel(pd_op.PNormGradOp, fresh=True)
def p_norm_grad(
    x: Array, out: Array, g: Array, *, porder: float, axis: int, asvector: bool
) -> Array:
    _, (out, g) = _kept(x, (axis,), asvector, out, g)
    if porder == 0:
        return np.zeros_like(x)
    if math.isinf(porder):
        return g * np.sign(x) * (np.abs(x) == out)
    return np.where((x == 0) | (out == 0), 0, g * np.sign(x) * (np.abs(x) / out) ** (porder - 1))


@kernel(pd_op.NormGradOp, fresh=True)
def norm_grad(x: Array, norm: Array, g: Array, *, axis: int) -> Array:
    out = x / norm
    return (g - out * (g * out).sum(reduced_axes(x, (axis,)), keepdims=True)) / norm


@kernel(pd_op.FrobeniusNormGradOp, fresh=True)
def frobenius_norm_grad(x: Array, out: Array, g: Array, axis: Ints, *, reduce_all: bool) -> Array:
    _, (out, g) = _kept(x, axis, reduce_all, out, g)
    return x * np.where(out == 0, 0, g / out)


@kernel(pd_op.DistGradOp, fresh=True)
def dist_grad(x: Array, y: Array, out: Array, g: Array, *, p: float) -> tuple[Array, Array]:
    pull = p_norm_grad(np.asarray(x - y), out, g, porder=p, axis=0, asvector=True)
    return unbroadcast(pull, x.shape), unbroadcast(-pull, y.shape)


@kernel(pd_op.VarGradOp, fresh=True)
def variance_grad(x: Array, g: Array, *, axis: Ints, correction: float) -> Array:
    axes, (g,) = _kept(x, axis, False, g)
    freedom = max(math.prod(x.shape[axis] for axis in axes) - correction, 0)
    return (x - x.mean(axes, keepdims=True)) * (2 * g / freedom)


@kernel(pd_op.StdGradOp, fresh=True)
def deviation_grad(x: Array, out: Array, g: Array, *, axis: Ints, correction: float) -> Array:
    return variance_grad(x, np.where(out == 0, 0, g / (2 * out)), axis=axis, correction=correction)


@kernel(pd_op.LogcumsumexpGradOp, fresh=True)
def logcumsumexp_grad(
    x: Array, out: Array, g: Array, *, axis: int, flatten: bool, exclusive: bool, reverse: bool
) -> Array:
    """The sums stay logarithms, so the gradient's two signs go separately."""

    def part(size: Array) -> Array:
        logs = np.where((size > 0) & (out > -np.inf), np.log(size) - out, -np.inf)
        return np.exp(
            x
            + scan(np.logaddexp, logs, 0 if flatten else axis, exclusive, not reverse).reshape(
                x.shape
            )
        )

    return part(g) - part(-g)


@kernel(pd_op.CumsumGradOp, fresh=True)
def cumsum_grad(
    x: Array, g: Array, axis: int, *, flatten: bool, exclusive: bool, reverse: bool
) -> Array:
    return scan(np.add, g, 0 if flatten else axis, exclusive, not reverse).reshape(x.shape)


@kernel(pd_op.CumprodGradOp, fresh=True)
def cumprod_grad(
    x: Array, out: Array, g: Array, *, dim: int, exclusive: bool, reverse: bool
) -> Array:
    """`out / x` serves up to the first zero of a line, which is redone with a 1 in its place."""
    first_zero = (x == 0) & (scan(np.add, (x == 0).astype(np.intp), dim, True, reverse) == 0)
    products = scan(np.multiply, np.where(first_zero, 1, x), dim, exclusive, reverse)
    before, at = (scan(np.add, g * each, dim, exclusive, not reverse) for each in (out, products))
    return np.where(first_zero, at, before / np.where(x == 0, 1, x))


def put_back(x: Array, indices: Array, g: Array, axis: int) -> Array:
    """For ops that pick distinct elements along an axis."""
    if not x.ndim:
        return g.copy()
    result = np.zeros_like(x)
    np.put_along_axis(result, indices, g, axis)
    return result


formula(pd_op.ArgsortGradOp, lambda indices, x, g, *, axis: put_back(x, indices, g, axis))
formula(pd_op.TopkGradOp, lambda x, indices, g, k, *, axis: put_back(x, indices, g, axis))


@kernel(pd_op.KthvalueGradOp, pd_op.ModeGradOp, exact=True, fresh=True)
def chosen_grad(x: Array, indices: Array, g: Array, *, axis: int) -> Array:
    _, kept = _kept(x, (axis,), False, indices, g)
    return put_back(x, kept[0], kept[1], axis)


@kernel(pd_op.CummaxGradOp, pd_op.CumminGradOp, fresh=True)
def running_extreme_grad(x: Array, indices: Array, g: Array, *, axis: int) -> Array:
    return moved_back(take_along_axis(numbered(x.shape), indices, axis=axis), g, x.shape)
