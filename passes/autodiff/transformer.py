"""Paddle's gradient ops for transformers leave out masks, tables, residuals and second results.

Where one of those takes part, the op is differentiated as its decomposition, with its own dropout.
"""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS, Source
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule, not_differentiable
from xpir.passes.decompose.attention import FORMULAS, with_seed
from xpir.passes.decompose.registry import Decomposition

not_differentiable("it draws a random sample", pd_op.TopPSamplingOp)


def _has_complete_gradient_op(back: Backward, op: Any) -> bool:
    gradient = GRADIENT_OPS[type(op)]
    operands = {field.name: field.read(op) for field in op.signature.operands}
    wanted = {name for name, value in operands.items() if value and back.wants(value)}
    given = {Source(f.name, True) for f in op.signature.results if back.terms.get(f.read(op))}
    return wanted <= set(gradient.targets.values()) and given <= set(gradient.sources.values())


@gradient_rule(
    *(pd_op.RmsNormOp, pd_op.FusedRmsNormExtOp, pd_op.FusedRmsNormQuantOp),
    *(pd_op.FusedRotaryPositionEmbeddingOp, pd_op.FusedSoftmaxMaskOp),
)
def fused_layer(back: Backward, op: Any) -> Gradients:
    if _has_complete_gradient_op(back, op):
        return back.gradient_op(op)
    return back.through_decomposition(op)


def _with_drawn_seed(*operands: Any, op: Any, ops: Ops, wanted: Any) -> tuple[Expr | None, ...]:
    return with_seed(op, ops.wrap(op.results[-1]), operands, wanted)


@gradient_rule(*FORMULAS)
def attention(back: Backward, op: Any) -> Gradients:
    """The gradient ops also lack `is_test`, and the operands that only inference has."""
    names = ("is_test", "causal_diagonal", "seqlen_k")
    if _has_complete_gradient_op(back, op) and not any(getattr(op, n, None) for n in names):
        return back.gradient_op(op)
    return back.through_decomposition(op, Decomposition(_with_drawn_seed, widens=True))
