"""Decompositions of the ops that write into a copy of a tensor."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.MaskedFillOp, exact=True)
def masked_fill(x: Expr, mask: Expr, value: Expr) -> Expr:
    return mask.where(value, x)
