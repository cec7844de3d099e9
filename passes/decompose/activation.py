"""Decompositions of the activations."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.LeakyReluOp)
def leaky_relu(x: Expr, *, negative_slope: float) -> Expr:
    return (x < 0).where(x * negative_slope, x)


@decomposition(pd_op.SiluOp, pd_op.SwishOp)
def silu(x: Expr) -> Expr:
    return x * x.sigmoid()


@decomposition(pd_op.SwigluOp)
def swiglu(x: Expr, y: Expr | None) -> Expr:
    if y is None:
        x, y = x.split_with_num(x.rank - 1, num=2)
    return x.silu() * y
