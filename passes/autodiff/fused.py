"""A fused op is differentiated as its decomposition, but with the dropout masks that it drew."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule
from xpir.passes.decompose.fused import Results, attention, feedforward
from xpir.passes.decompose.registry import Decomposition


def _with_drawn_masks(*operands: Any, op: Any) -> Results:
    def drop(x: Expr, mask: str, p: float, mode: str, **_: Any) -> tuple[Expr, None]:
        drawn = x.ops.wrap(getattr(op, mask))
        return x.ops.dropout_grad(drawn, x, p, mode=mode, is_test=op.is_test), None

    parts: Any = attention if isinstance(op, pd_op.FusedAttentionOp) else feedforward
    return parts(op, operands, drop)


@gradient_rule(pd_op.FusedAttentionOp, pd_op.FusedFeedforwardOp)
def fused_block(back: Backward, op: Any) -> Gradients:
    return back.through_decomposition(op, Decomposition(_with_drawn_masks, widens=True))
