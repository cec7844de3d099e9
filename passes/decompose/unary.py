"""Decompositions of elementwise mathematics on one tensor."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.types import FLOATS
from xpir.passes.decompose.common import floating, shape_of
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.SquareOp, rounds_once=True)
def square(x: Expr) -> Expr:
    return x * x


@decomposition(pd_op.ReciprocalOp, rounds_once=True)
def reciprocal(x: Expr) -> Expr:
    return 1 / floating(x)


@decomposition(pd_op.RsqrtOp)
def rsqrt(x: Expr) -> Expr:
    return 1 / x.sqrt()


@decomposition(pd_op.Expm1Op)
def expm1(x: Expr) -> Expr:
    """`exp(x) - 1` would cancel near 0, where this product does not."""
    x = floating(x)
    return (x * 0.5).tanh() * (x.exp() + 1)


@decomposition(pd_op.Log1pOp)
def log1p(x: Expr) -> Expr:
    """What rounding takes from `1 + x` is given back to first order."""
    x = floating(x)
    total = x + 1
    kept = total - 1
    return total.log() + kept.equal(x).where(0, (x - kept) / total)


@decomposition(pd_op.Log2Op)
def log2(x: Expr) -> Expr:
    return x.log() / math.log(2)


@decomposition(pd_op.Log10Op)
def log10(x: Expr) -> Expr:
    return x.log() / math.log(10)


@decomposition(pd_op.LogitOp)
def logit(x: Expr, *, eps: float) -> Expr:
    p = x.clip(eps, 1 - eps) if eps else x
    return (p / (1 - p)).log()


@decomposition(pd_op.TruncOp, exact=True)
def trunc(x: Expr) -> Expr:
    return (x < 0).where(x.ceil(), x.floor()) if x.dtype in FLOATS else x


@decomposition(pd_op.IncrementOp)
def increment(x: Expr, *, value: float) -> Expr:
    return x + (value if x.dtype in FLOATS else int(value))


@decomposition(pd_op.IsfiniteOp, exact=True)
def isfinite(x: Expr) -> Expr:
    return x.abs() < math.inf if x.dtype in FLOATS else x.ops.filled(shape_of(x), True, "bool")
