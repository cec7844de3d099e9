"""Decompositions of the reductions."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.types import Ints
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.VarOp)
def variance(x: Expr, *, axis: Ints, keepdim: bool, correction: float) -> Expr:
    deviation = x - x.mean(axis, keepdim=True)
    count = x.ops.tensor(x.size(*(axis or range(x.rank))) if x.rank else 1, x.dtype)
    return (deviation * deviation).sum(axis, keepdim=keepdim) / (count - correction).relu()


@decomposition(pd_op.StdOp)
def standard_deviation(x: Expr, *, op: pd_op.StdOp) -> Expr:
    return x.var(**op.attribute_values()).sqrt()
