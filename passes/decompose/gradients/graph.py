"""The derivatives of the ops on segments and graphs."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.autodiff.engine import vjp
from xpir.passes.decompose.common import per_channel
from xpir.passes.decompose.gradients.common import Gradients, added_at, by_differentiation, gated
from xpir.passes.decompose.graph import arrivals, message
from xpir.passes.decompose.registry import CannotDecompose, decomposition

by_differentiation(pd_op.SendUvGradOp)


def _returned(messages: Expr, targets: Expr, out: Expr | None, g: Expr, how: str) -> Expr:
    """The gradient of each message. As in Paddle, each of several equal extremes gets all of it."""
    if how == "MEAN":
        g = g / g.like(per_channel(arrivals(targets, g.size(0)), g, 0).maximum(1))
    if how in ("SUM", "MEAN"):
        return g.gather(targets, 0)
    if out is None:
        raise CannotDecompose("it needs the result of its forward op")
    return gated(g.gather(targets, 0), messages.equal(out.gather(targets, 0)))


@decomposition(pd_op.SegmentPoolGradOp)
def segment_pool_grad(x: Expr, ids: Expr, out: Expr, _: Any, g: Expr, *, pooltype: str) -> Expr:
    return _returned(x, ids.ravel(), out, g, pooltype)


@decomposition(pd_op.SendURecvGradOp)
def send_u_recv_grad(
    x: Expr, src: Expr, dst: Expr, out: Expr | None, _: Any, g: Expr, *, reduce_op: str
) -> Expr:
    returned = _returned(x.gather(src.ravel(), 0), dst.ravel(), out, g, reduce_op)
    return added_at(returned, src.ravel(), x.sizes(), 0)


@decomposition(pd_op.SendUeRecvGradOp)
def send_ue_recv_grad(
    x: Expr, y: Expr, src: Expr, dst: Expr, out: Expr | None, _: Any, g: Expr, *, op: Any
) -> Gradients:
    def sent(nodes: Expr, edges: Expr) -> Expr:
        return message(nodes.gather(src.ravel(), 0), edges, op.message_op)

    # A low-precision `out` was rounded, and a message must be too if it is to equal that.
    messages = sent(x, y).astype(op.kernel_dtype()).astype(x.dtype)
    returned = _returned(messages, dst.ravel(), out, g, op.reduce_op)
    return vjp(lambda *primals: [sent(*primals)], [x, y], [returned])
