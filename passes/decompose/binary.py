"""Decompositions of the elementwise ops on several tensors."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand, smaller
from xpir.dialects.core.types import FLOATS, compatible_shapes
from xpir.passes.decompose.common import broadcast_sizes
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.FmaxOp, exact=True)
def fmax(x: Expr, y: Expr) -> Expr:
    return ((x >= y) | y.isnan()).where(x, y) if x.dtype in FLOATS else x.maximum(y)


@decomposition(pd_op.FminOp, exact=True)
def fmin(x: Expr, y: Expr) -> Expr:
    return ((x <= y) | y.isnan()).where(x, y) if x.dtype in FLOATS else x.minimum(y)


@decomposition(pd_op.HeavisideOp, exact=True)
def heaviside(x: Expr, y: Expr) -> Expr:
    return x.equal(x.like(0)).where(y, (x > x.like(0)).astype(x.dtype))


def _has_sign(x: Expr) -> Expr:
    """Only its reciprocal tells -0.0 from 0.0."""
    return (x < 0) | (1 / x < 0) if x.dtype in FLOATS else x < 0


@decomposition(pd_op.CopysignOp, exact=True)
def copysign(x: Expr, y: Expr) -> Expr:
    if x.dtype in ("bool", "uint8"):
        return x.expand(broadcast_sizes(x, y))
    size = x.abs()
    return _has_sign(y).where(-size, size)


@decomposition(pd_op.Atan2Op)
def atan2(x: Expr, y: Expr) -> Expr:
    if x.dtype not in FLOATS:
        x, y = x.astype("float64"), y.astype("float64")
    ratio = x / y
    angle = ratio.isnan().where(x.sign() * y.sign(), ratio).atan()  # of two zeros or infinities
    return _has_sign(y).where(angle + _has_sign(x).where(-math.pi, x.like(math.pi)), angle)


@decomposition(pd_op.LerpOp)
def lerp(x: Expr, y: Expr, weight: Expr) -> Expr:
    return x + weight * (y - x)


@decomposition(pd_op.IscloseOp)
def isclose(x: Expr, y: Expr, rtol: Operand, atol: Operand, *, equal_nan: bool) -> Expr:
    if x.dtype not in FLOATS:
        x, y = x.astype("float64"), y.astype("float64")
    near = (x - y).abs() <= y.abs() * y.like(rtol) + y.like(atol)
    close = (near & y.isfinite()) | x.equal(y)
    return close | (x.isnan() & y.isnan()) if equal_nan else close


@decomposition(pd_op.AllcloseOp)
def allclose(x: Expr, y: Expr, rtol: Operand, atol: Operand, *, equal_nan: bool) -> Expr:
    return isclose(x, y, rtol, atol, equal_nan=equal_nan).all()


@decomposition(pd_op.EqualAllOp, exact=True)
def equal_all(x: Expr, y: Expr) -> Expr:
    if not compatible_shapes(x.type.shape, y.type.shape):
        return x.ops.number(False, "bool")
    if -1 not in (*x.shape, *y.shape):
        return x.equal(y).all()
    a, b = x.ravel(), y.ravel()
    shared = smaller(a.size(0), b.size(0))
    return x.shape64().equal(y.shape64()).all() & a[:shared].equal(b[:shared]).all()
