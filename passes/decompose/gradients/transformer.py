"""The gradients of attention and of the other fused ops of transformers."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS
from xpir.passes.autodiff.engine import vjp
from xpir.passes.decompose.attention import FORMULAS
from xpir.passes.decompose.common import plus
from xpir.passes.decompose.gradients.common import Gradients, by_differentiation
from xpir.passes.decompose.registry import decomposition
from xpir.passes.decompose.transformer import (
    fused_rotary_position_embedding,
    residual_norm,
    seeded_dropout,
)

by_differentiation(pd_op.RmsNormGradOp, pd_op.FusedRmsNormExtGradOp, pd_op.FusedRmsNormQuantGradOp)


@decomposition(*(GRADIENT_OPS[op_class] for op_class in FORMULAS))
def attention_grad(*operands: Any, op: pd_op.GradOp) -> Gradients:
    given, varied = dict(zip(op.sources, operands, strict=True)), list(op.targets.values())
    seed = given.get("seed_offset") or given["seed_and_offset"]

    def attention(*primals: Expr | None) -> list[Expr | None]:
        known = given | dict(zip(varied, primals, strict=True))
        arguments = [known.get(field.name) for field in op.forward.signature.operands]
        return [FORMULAS[op.forward](op.as_forward(), seed, *arguments).out]

    incoming = given.get("out_grad") or given["output_grad"]
    return vjp(attention, [given[name] for name in varied], [incoming])


def with_drawn_mask(op: Any, mask: Expr, x: Expr, residual: Expr, *parameters: Any) -> list[Expr]:
    """The sum and the norm of `fused_bias_dropout_residual_layer_norm`, with its own mask."""
    bias, *affine = parameters
    settings = {"mode": op.dropout_implementation, "is_test": op.is_test}
    kept = x.ops.dropout_grad(mask, plus(x, bias), op.dropout_rate, **settings)
    return residual_norm(kept, residual, *affine, epsilon=op.ln_epsilon)[:2]


@decomposition(pd_op.FusedBiasDropoutResidualLayerNormGradOp)
def fused_bias_dropout_residual_layer_norm_grad(*operands: Any, op: pd_op.GradOp) -> Gradients:
    mask, g = operands[-2:]
    return vjp(lambda *primals: with_drawn_mask(op, mask, *primals)[1:], operands[:5], [g])


@decomposition(pd_op.FusedDropoutAddGradOp)
def fused_dropout_add_grad(seed: Expr, g: Expr, *, op: pd_op.GradOp) -> Gradients:
    return seeded_dropout(op.as_forward(), g, seed), g


@decomposition(pd_op.FusedRotaryPositionEmbeddingGradOp)
def fused_rotary_position_embedding_grad(*operands: Any, op: pd_op.GradOp) -> Gradients:
    """The op is linear, so any tensors of the right shapes can stand for its operands."""
    angles, incoming = operands[:3], operands[3:]

    def rotate(*qkv: Any) -> list[Expr | None]:
        return list(fused_rotary_position_embedding(*qkv, *angles, op=op.as_forward()))

    return vjp(rotate, [g and g.assign() for g in incoming], incoming)


@decomposition(pd_op.FusedSoftmaxMaskGradOp, pd_op.FusedSoftmaxMaskUpperTriangleGradOp)
def fused_softmax_mask_grad(out: Expr, g: Expr) -> Expr:
    return out.softmax_grad(g, axis=-1)
