"""Decompositions of the products and of linear algebra."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.LinearV2Op)
def linear(input: Expr, weight: Expr, bias: Expr, *, transpose_weight: bool) -> Expr:
    return input.matmul(weight, transpose_y=transpose_weight) + bias


@decomposition(pd_op.AddmmOp, pd_op.BaddbmmOp)
def addmm(input: Expr, x: Expr, y: Expr, *, beta: float, alpha: float) -> Expr:
    return input * beta + (x @ y) * alpha
