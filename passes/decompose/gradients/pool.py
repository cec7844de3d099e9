"""The derivatives of Lp pooling, fractional pooling and unpooling."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.gradients.common import by_differentiation, zeros_like
from xpir.passes.decompose.registry import decomposition

by_differentiation(pd_op.LpPool2dGradOp)


@decomposition(pd_op.FractionalMaxPool2dGradOp, pd_op.FractionalMaxPool3dGradOp)
def fractional_max_pool_grad(x: Expr, mask: Expr, g: Expr) -> Expr:
    zeros, mask, g = (each.merge_axes(2, x.rank) for each in (zeros_like(x), mask, g))
    return zeros.put_along_axis(mask, g, axis=2, reduce="add").reshape_to(x.sizes())


@decomposition(pd_op.UnpoolGradOp, pd_op.Unpool3dGradOp, exact=True)
def unpool_grad(x: Expr, indices: Expr, out: Expr, g: Expr, *_: object) -> Expr:
    """As in Paddle, each of several elements with one index gets the whole gradient."""
    g, indices = (each.merge_axes(2, x.rank) for each in (g, indices))
    return g.take_along_axis(indices, axis=2).reshape_to(x.sizes())
