"""Decompositions of the reductions and scans."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add, mul

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Ints
from xpir.passes.decompose.common import largest, padded
from xpir.passes.decompose.loops import scan
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.AmaxOp, exact=True)
def amax(x: Expr, *, axis: Ints, keepdim: bool) -> Expr:
    return x.max(axis, keepdim=keepdim)


@decomposition(pd_op.AminOp, exact=True)
def amin(x: Expr, *, axis: Ints, keepdim: bool) -> Expr:
    return x.min(axis, keepdim=keepdim)


@decomposition(pd_op.MeanAllOp, rounds_once=True)
def mean_all(x: Expr) -> Expr:
    return x.mean([])


@decomposition(pd_op.AddNOp)
def add_n(inputs: list[Expr]) -> Expr:
    return reduce(add, inputs)


@decomposition(pd_op.LogsumexpOp)
def logsumexp(x: Expr, *, axis: Ints, keepdim: bool, reduce_all: bool) -> Expr:
    axes = () if reduce_all else axis
    peak = largest(x, axes, -math.inf, keepdim=True)
    peak = peak.isfinite().where(peak, 0)
    total = (x - peak).exp().sum(axes, keepdim=True).log() + peak
    return total if keepdim else total.squeeze(sorted(set(axes_of(axes, x.rank))) if x.rank else [])


@decomposition(pd_op.PNormOp)
def p_norm(x: Expr, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Expr:
    axes = [] if asvector else [axis]
    match porder:
        case math.inf:
            return largest(x.abs(), axes, 0, keepdim=keepdim)
        case _ if porder == -math.inf:
            return x.abs().min(axes, keepdim=keepdim)
        case 0:
            return x.not_equal(0).astype(x.dtype).sum(axes, keepdim=keepdim)
        case 1:
            return x.abs().sum(axes, keepdim=keepdim)
        case 2:
            return (x * x).sum(axes, keepdim=keepdim).sqrt()
        case _:
            return (x.abs() ** porder).sum(axes, keepdim=keepdim) ** (1 / porder)


@decomposition(pd_op.DistOp)
def dist(x: Expr, y: Expr, *, p: float) -> Expr:
    return (x - y).p_norm(porder=p, asvector=True)


@decomposition(pd_op.NormOp)
def norm(x: Expr, *, axis: int, epsilon: float) -> tuple[Expr, Expr]:
    length = ((x * x).sum([axis], keepdim=True) + epsilon).sqrt()
    return x / length, length


@decomposition(pd_op.SquaredL2NormOp)
def squared_l2_norm(x: Expr) -> Expr:
    return (x * x).sum([])[None]


@decomposition(pd_op.FrobeniusNormOp)
def frobenius_norm(x: Expr, axis: list[Size], *, keep_dim: bool, reduce_all: bool) -> Expr:
    return (x * x).sum([] if reduce_all else axis, keepdim=keep_dim).sqrt()


@decomposition(pd_op.ClipByNormOp)
def clip_by_norm(x: Expr, *, max_norm: float) -> Expr:
    """The limit comes before the root, whose slope at 0 is infinite."""
    return x * (max_norm / (x * x).sum([]).maximum(max_norm**2).sqrt())


@decomposition(pd_op.VarOp)
def variance(x: Expr, *, axis: Ints, keepdim: bool, correction: float) -> Expr:
    deviation = x - x.mean(axis, keepdim=True)
    count = x.size(*(set(axes_of(axis, x.rank)) or range(x.rank))) if x.rank else 1
    return (deviation * deviation).sum(axis, keepdim=keepdim) / (x.like(count) - correction).relu()


@decomposition(pd_op.StdOp)
def standard_deviation(x: Expr, *, axis: Ints, keepdim: bool, correction: float) -> Expr:
    return variance(x, axis=axis, keepdim=keepdim, correction=correction).sqrt()


def _running(
    combine: Callable[[Expr, Expr], Expr],
    identity: float,
    x: Expr,
    axis: int,
    exclusive: bool,
    reverse: bool,
) -> Expr:
    if not x.rank:
        return x.like(identity) if exclusive else x
    axis %= x.rank
    x = x.flip(axis=[axis]) if reverse else x
    x = padded(x, {axis: (1, 0)}, identity).along(axis, slice(-1)) if exclusive else x
    totals = scan(combine, x, axis)
    return totals.flip(axis=[axis]) if reverse else totals


@decomposition(pd_op.CumprodOp)
def cumprod(x: Expr, *, dim: int, exclusive: bool, reverse: bool) -> Expr:
    return _running(mul, 1, x, dim, exclusive, reverse)


def _logaddexp(a: Expr, b: Expr) -> Expr:
    gap = a.equal(b).where(0, (a - b).abs())  # two infinities have no difference
    return a.maximum(b) + (-gap).exp().log1p()


@decomposition(pd_op.LogcumsumexpOp)
def logcumsumexp(x: Expr, *, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Expr:
    x, axis = (x.ravel(), 0) if flatten else (x, axis)
    return _running(_logaddexp, -math.inf, x, axis, exclusive, reverse)


@decomposition(pd_op.ReduceAsOp)
def reduce_as(x: Expr, target: Expr) -> Expr:
    x = x.astype("int64") if x.dtype in ("bool", "int32") else x
    if x.rank > target.rank:
        x = x.sum(list(range(x.rank - target.rank)))
    for axis, size in enumerate(target.sizes()):
        if isinstance(size, Expr):
            first = size.not_equal(1).astype("int64")
            both = x.ops.concat([x.sum([axis], keepdim=True), x], axis)
            x = both.along(axis, slice(first, first + size))
        elif size == 1:
            x = x.sum([axis], keepdim=True)
    return x
