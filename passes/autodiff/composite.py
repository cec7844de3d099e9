"""Ops that are differentiated as the simpler ops that they stand for."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import require
from xpir.dialects.core.types import is_static
from xpir.dialects.pd_op.linalg import FC_PADDING
from xpir.passes.autodiff.terms import Term, expands

Optional = Term | None


def _plus(x: Term, other: Optional) -> Term:
    return x + other if other else x


def _dropped(x: Term, mask: Any, p: float, mode: str, op: Any) -> Term:
    """Dropout with the mask that the fused op drew."""
    return Term(x.emit, mask).to(pd_op.DropoutGradOp, x, p, mode=mode, is_test=op.is_test)


def _normalised(x: Term, scale: Optional, bias: Optional, epsilon: float) -> Term:
    return x.to(pd_op.LayerNormOp, scale, bias, epsilon=epsilon, begin_norm_axis=x.type.rank - 1)


@expands(pd_op.FcOp)
def fully_connected(input: Term, w: Term, bias: Optional, *, op: pd_op.FcOp) -> Term:
    if op.padding_weights:
        w = w.to(pd_op.SliceOp, [0, 0], [-FC_PADDING] * 2, axes=[0, 1])
    rows = input.to(pd_op.FlattenOp, start_axis=op.in_num_col_dims, stop_axis=-1)
    out = _plus(rows @ w, bias and bias.to(pd_op.ReshapeOp, [-1]))
    return out.to(pd_op.ReluOp) if op.activation_type == "relu" else out


@expands(pd_op.ClipByNormOp)
def clip_by_norm(x: Term, *, op: pd_op.ClipByNormOp) -> Term:
    square = (x**2).to(pd_op.SumOp, []).to(pd_op.MaximumOp, x.constant(op.max_norm**2))
    return x * square**-0.5 * op.max_norm


@expands(pd_op.FusedBnAddActivationOp)
def fused_bn_add_activation(x: Term, z: Term, *parameters: Term, op: Any) -> Term:
    scale, bias, *running = parameters
    out = x.to(pd_op.BatchNormOp, *running, scale, bias, epsilon=op.epsilon, data_format="NHWC")
    return (out + z).to(pd_op.ReluOp)


@expands(pd_op.FusedFeedforwardOp)
def fused_feedforward(x: Term, *operands: Any, op: pd_op.FusedFeedforwardOp) -> Term:
    _, _, weight1, bias1, weight2, bias2, scale1, shift1, scale2, shift2 = operands
    out = _normalised(x, scale1, shift1, op.ln1_epsilon) if op.pre_layer_norm else x
    out = _plus(out @ weight1, bias1).to(pd_op.GeluOp if op.act_method == "gelu" else pd_op.ReluOp)
    out = _dropped(out, op.dropout1_mask, op.dropout1_prob, op.dropout1_implementation, op)
    out = _plus(out @ weight2, bias2)
    out = _dropped(out, op.dropout2_mask, op.dropout2_prob, op.dropout2_implementation, op)
    out = out + x if op.add_residual else out
    return out if op.pre_layer_norm else _normalised(out, scale2, shift2, op.ln2_epsilon)


@expands(pd_op.FusedAttentionOp)
def fused_attention(x: Term, *operands: Any, op: pd_op.FusedAttentionOp) -> tuple[Optional, ...]:
    scale1, shift1, weight, bias, cache, mask, out_weight, out_bias, scale2, shift2 = operands
    out = _normalised(x, scale1, shift1, op.epsilon) if op.pre_layer_norm else x
    if op.transpose_qkv_wb:
        heads, size = op.num_heads, weight.type.shape[1] // (3 * op.num_heads)
    else:
        heads, size = weight.type.shape[1:3]
        weight = weight.to(pd_op.FlattenOp, start_axis=0, stop_axis=2).to(
            pd_op.TransposeOp, perm=[1, 0]
        )
    require(is_static(heads, size), f"{describe(op)} has a gradient only with static weights")
    qkv = _plus(out @ weight, bias and bias.to(pd_op.ReshapeOp, [-1]))
    qkv = qkv.to(pd_op.ReshapeOp, [0, 0, 3, heads, size]).to(
        pd_op.TransposeOp, perm=[2, 0, 3, 1, 4]
    )
    seen = qkv.to(pd_op.SliceOp, [1], [3], axes=[0])
    if cache:
        seen = Term(x.emit, x.emit(pd_op.ConcatOp, [cache.value, seen.value], 3))
    query, key, value = (
        whole.to(pd_op.SliceOp, [index], [index + 1], axes=[0], decrease_axis=[0])
        for whole, index in ((qkv, 0), (seen, 0), (seen, 1))
    )
    scores = _plus((query * size**-0.5).to(pd_op.MatmulOp, key, transpose_y=True), mask)
    dropout = op.attn_dropout_mask_out, op.attn_dropout_rate, op.attn_dropout_implementation
    attended = (_dropped(scores.to(pd_op.SoftmaxOp), *dropout, op) @ value).to(
        pd_op.TransposeOp, perm=[0, 2, 1, 3]
    )
    out = _plus(attended.to(pd_op.FlattenOp, start_axis=2, stop_axis=3) @ out_weight, out_bias)
    out = _dropped(out, op.dropout_mask_out, op.dropout_rate, op.dropout_implementation, op)
    out = out + x if op.add_residual else out
    out = out if op.pre_layer_norm else _normalised(out, scale2, shift2, op.ln_epsilon)
    return *[None] * (len(op.results) - 2), seen if cache else None, out
