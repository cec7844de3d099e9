"""The derivatives of the reductions, scans and sorts."""

import math
from collections.abc import Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Ints
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    derivative,
    divided_or_zero,
    forward,
    gated,
    moved_back,
    nonzero,
    numbered,
    numel,
    reshaped_like,
    unbroadcast,
    zeros_like,
)
from xpir.passes.decompose.registry import decomposition, static
from xpir.passes.decompose.rescaling import singular_vectors
from xpir.passes.decompose.statistics import median_order

Axes = Sequence[Size]


def _kept(reduced: Expr, x: Expr, axis: Axes, reduce_all: bool = False) -> Expr:
    """A reduction of `x`, shaped to broadcast against it."""
    if reduce_all or not axis or not x.rank:
        return reduced.reshape([]) if reduced.rank else reduced
    if any(isinstance(each, Expr) for each in axis):
        return reshaped_like(reduced, x.sum(axis, keepdim=True))
    if reduced.rank == x.rank > 1:
        return reduced
    axes = axes_of(tuple(static(axis, "axis")), x.rank)  # pyright: ignore[reportArgumentType]
    return reduced.reshape_to([1 if each in axes else x.size(each) for each in range(x.rank)])


def _count(x: Expr, reduced: Expr) -> Expr:
    """How many elements of `x` went into each of `reduced`."""
    return reduced.like(numel(x)) / reduced.like(numel(reduced))


@decomposition(pd_op.SumGradOp)
def sum_grad(x: Expr, g: Expr, axis: Axes, *, reduce_all: bool) -> Expr:
    g = _kept(g, x, axis, reduce_all).astype(x.dtype)
    return g.expand(x.sizes()) if x.rank else g


@decomposition(pd_op.MeanGradOp)
def mean_grad(x: Expr, g: Expr, axis: Axes, *, reduce_all: bool) -> Expr:
    return sum_grad(x, g / _count(x, g), axis, reduce_all=reduce_all)


derivative(pd_op.MeanAllGradOp, lambda x, g: mean_grad(x, g, (), reduce_all=True))
derivative(pd_op.SquaredL2NormGradOp, lambda x, g: x * (2 * g.reshape([])))


@decomposition(pd_op.MaxGradOp, pd_op.MinGradOp)
def extreme_grad(x: Expr, out: Expr, g: Expr, axis: Axes, *, reduce_all: bool) -> Expr:
    """Equal extremes share the gradient."""
    axis = () if reduce_all else axis
    hits = x.equal(_kept(out, x, axis)).astype(g.dtype)
    return hits * (_kept(g, x, axis) / hits.sum(axis, keepdim=True))


@decomposition(pd_op.AmaxGradOp, pd_op.AminGradOp)
def amax_grad(x: Expr, out: Expr, g: Expr, *, axis: Ints, reduce_all: bool) -> Expr:
    return extreme_grad(x, out, g, axis, reduce_all=reduce_all)


@decomposition(pd_op.ProdGradOp)
def prod_grad(x: Expr, out: Expr, g: Expr, axis: Ints, *, reduce_all: bool) -> Expr:
    """The product of the other elements, which `out / x` is only where none is zero."""
    axis = () if reduce_all or not x.rank else static(axis, "axis")
    g = _kept(g, x, axis)
    for dim in axis or range(x.rank):
        g *= x.cumprod(dim=dim, exclusive=True) * x.cumprod(dim=dim, exclusive=True, reverse=True)
        x = x.prod([dim], keepdim=True)
    return g


@decomposition(pd_op.LogsumexpGradOp)
def logsumexp_grad(x: Expr, out: Expr, g: Expr, *, axis: Ints, reduce_all: bool) -> Expr:
    return _kept(g, x, axis, reduce_all) * (x - _kept(out, x, axis, reduce_all)).exp()


@decomposition(pd_op.PNormGradOp)
def p_norm_grad(x: Expr, out: Expr, g: Expr, *, porder: float, axis: int, asvector: bool) -> Expr:
    out, g = (_kept(each, x, [axis], asvector) for each in (out, g))
    if porder == 0:
        return zeros_like(x)
    if porder == 2:
        return g * divided_or_zero(x, out)
    if math.isinf(porder):
        return gated(g * x.sign(), x.abs().equal(out))
    is_flat = x.equal(0) | out.equal(0)
    ratio = is_flat.where(1, x.abs() / nonzero(out))
    return is_flat.where(0, g * x.sign() * ratio ** (porder - 1))


@decomposition(pd_op.NormGradOp)
def norm_grad(x: Expr, _: Expr, g: Expr, *, axis: int, epsilon: float) -> Expr:
    norm = ((x * x).sum([axis], keepdim=True) + epsilon).sqrt()
    out = x / norm
    return (g - out * (g * out).sum([axis], keepdim=True)) / norm


@decomposition(pd_op.FrobeniusNormGradOp)
def frobenius_norm_grad(x: Expr, out: Expr, g: Expr, axis: Axes, *, reduce_all: bool) -> Expr:
    return x * _kept(divided_or_zero(g, out), x, axis, reduce_all)


@decomposition(pd_op.DistGradOp)
def dist_grad(x: Expr, y: Expr, out: Expr, g: Expr, *, p: float) -> Gradients:
    pull = p_norm_grad(x - y, out, g, porder=p, axis=0, asvector=True)
    return unbroadcast(pull, x), unbroadcast(-pull, y)


@decomposition(pd_op.VarGradOp)
def variance_grad(x: Expr, g: Expr, *, axis: Ints, correction: float) -> Expr:
    freedom = (_count(x, g) - correction).relu()
    return (x - x.mean(axis, keepdim=True)) * _kept(2 * g / freedom, x, axis)


@decomposition(pd_op.StdGradOp)
def deviation_grad(x: Expr, out: Expr, g: Expr, *, axis: Ints, correction: float) -> Expr:
    return variance_grad(x, divided_or_zero(g, 2 * out), axis=axis, correction=correction)


@decomposition(pd_op.CumsumGradOp)
def cumsum_grad(x: Expr, g: Expr, axis: Size, *, op: pd_op.GradOp, reverse: bool) -> Expr:
    return reshaped_like(forward(op, g, axis, reverse=not reverse), x)


@decomposition(pd_op.LogcumsumexpGradOp)
def logcumsumexp_grad(x: Expr, out: Expr, g: Expr, *, op: pd_op.GradOp, reverse: bool) -> Expr:
    """The sums stay logarithms, so the gradient's two signs go separately."""

    def part(size: Expr) -> Expr:
        logs = ((size > 0) & (out > -math.inf)).where(size.log() - out, -math.inf)
        return (x + reshaped_like(forward(op, logs, reverse=not reverse), x)).exp()

    return part(g) - part(-g)


@decomposition(pd_op.CumprodGradOp)
def cumprod_grad(x: Expr, out: Expr, g: Expr, *, dim: int, exclusive: bool, reverse: bool) -> Expr:
    """`out / x` serves up to the first zero of a line, which is redone with a 1 in its place."""
    zeros_before = x.equal(0).astype("int64").cumsum(dim, exclusive=True, reverse=reverse)
    is_first_zero = x.equal(0) & zeros_before.equal(0)
    redone = is_first_zero.where(1, x).cumprod(dim=dim, exclusive=exclusive, reverse=reverse)
    before, at = (
        (g * products).cumsum(dim, exclusive=exclusive, reverse=not reverse)
        for products in (out, redone)
    )
    return is_first_zero.where(at, before / nonzero(x))


@decomposition(pd_op.TopkGradOp, pd_op.CummaxGradOp, pd_op.CumminGradOp)
def put_back(x: Expr, indices: Expr, g: Expr, *_: Size, axis: int) -> Expr:
    return zeros_like(x).put_along_axis(indices, g, axis=axis, reduce="add") if x.rank else g


derivative(pd_op.ArgsortGradOp, lambda indices, x, g, *, axis: put_back(x, indices, g, axis=axis))


@decomposition(pd_op.KthvalueGradOp, pd_op.ModeGradOp)
def chosen_grad(x: Expr, indices: Expr, g: Expr, *, axis: int) -> Expr:
    return put_back(x, _kept(indices, x, [axis]), _kept(g, x, [axis]), axis=axis)


@decomposition(pd_op.MedianGradOp, pd_op.NanmedianGradOp)
def median_grad(
    x: Expr, _: Expr | None, medians: Expr, g: Expr, *, axis: tuple[int, ...], mode: str
) -> Expr:
    kept, merged = median_order(x, axis)
    rows, picks = x.size(*kept), 2 if mode == "avg" else 1
    # A row with no median has the index -1, which here is a first column that drops its share.
    positions = numbered(x).permute(*kept, *merged).reshape_to([rows, x.size(*merged)])
    index = medians.reshape_to([rows, picks]) + 1
    positions = positions.pad(0.0, paddings=[0, 0, 1, 0]).take_along_axis(index, axis=1)
    return moved_back((g.reshape_to([rows, 1]) / picks).expand([rows, picks]), positions, x)


@decomposition(pd_op.SpectralNormGradOp)
def spectral_norm_grad(weight: Expr, u: Expr, v: Expr, g: Expr, *, op: pd_op.GradOp) -> Expr:
    """The singular vectors count as constants: where they are exact, that changes nothing."""
    outer = singular_vectors(weight, u, v, **op.attribute_values())
    sigma = (weight * outer).sum([])
    return (g - outer * ((g * weight).sum([]) / sigma)) / sigma


derivative(pd_op.ReduceAsGradOp, lambda x, target, g: g.expand(x.sizes()))
by_differentiation(pd_op.RenormGradOp)
