"""Decompositions of the blocks that Paddle runs as one GPU kernel."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import plus
from xpir.passes.decompose.norm import moments
from xpir.passes.decompose.registry import decomposition

Results: TypeAlias = tuple[Expr | None, ...]
Drop: TypeAlias = Callable[..., Sequence[Any]]
"""`drop(x, mask, p, mode, **seeding)` gives the result and the mask, whose field is `mask`.

The gradient passes one that applies the masks which the fused op drew.
"""


def _drawing(is_test: bool) -> Drop:
    def drop(x: Expr, _: str, p: float, mode: str, **seeding: Any) -> Sequence[Any]:
        return x.ops.op("dropout", x, p=p, mode=mode, is_test=is_test, **seeding)

    return drop


def _normalised(x: Expr, scale: Expr | None, bias: Expr | None, epsilon: float) -> list[Expr]:
    """The result, the mean and the variance."""
    return x.ops.op("layer_norm", x, scale, bias, epsilon=epsilon, begin_norm_axis=x.rank - 1)


def attention(op: pd_op.FusedAttentionOp, operands: Sequence[Any], drop: Drop) -> Results:
    x, scale1, shift1, weight, bias, cache, mask, out_weight, out_bias, scale2, shift2 = operands
    normal, first_norm, second_norm = x, (None,) * 3, (None,) * 3
    if op.pre_layer_norm:
        normal, mean, variance = _normalised(x, scale1, shift1, op.epsilon)
        first_norm = (mean.ravel(), variance.ravel(), normal)

    if op.transpose_qkv_wb:
        qkv = normal @ weight
        biased = plus(qkv, bias)
        split = biased.unflatten(2, [3, op.num_heads, weight.size(1) // (3 * op.num_heads)])
    else:
        qkv = normal.matmul(weight.merge_axes(0, 3), transpose_y=True)
        qkv = qkv.unflatten(2, weight.sizes()[:3])
        biased = split = plus(qkv, bias)
    by_head = split.permute(2, 0, 3, 1, 4)
    seen = by_head[1:] if cache is None else x.ops.concat([cache, by_head[1:]], 3)
    size = by_head.size(4)
    query = by_head[0] * (x.like(size) if isinstance(size, Expr) else size) ** -0.5
    scores = query.matmul(seen[0], transpose_y=True)
    masked = plus(scores, mask)
    shares = masked.softmax()
    kept, attention_mask = drop(
        shares,
        "attn_dropout_mask_out",
        op.attn_dropout_rate,
        op.attn_dropout_implementation,
        seed=op.attn_dropout_seed,
        fix_seed=op.attn_dropout_fix_seed,
    )
    attended = kept @ seen[1]
    by_position = attended.moveaxis(1, 2)
    projected = by_position.merge_axes(2, 4) @ out_weight

    out, out_mask = drop(
        plus(projected, out_bias),
        "dropout_mask_out",
        op.dropout_rate,
        op.dropout_implementation,
        seed=op.dropout_seed,
        fix_seed=op.dropout_fix_seed,
    )
    out = summed = out + x if op.add_residual else out
    if not op.pre_layer_norm:
        out, mean, variance = _normalised(summed, scale2, shift2, op.ln_epsilon)
        second_norm = (mean.ravel(), variance.ravel(), summed)
    return (
        *(*first_norm, qkv, biased, by_head, scores, attended, shares, attention_mask, kept),
        *(masked, by_position, projected, out_mask, *second_norm, seen, out),
    )


@decomposition(pd_op.FusedAttentionOp)
def fused_attention(*operands: Any, op: pd_op.FusedAttentionOp) -> Results:
    return attention(op, operands, _drawing(op.is_test))


def feedforward(op: pd_op.FusedFeedforwardOp, operands: Sequence[Any], drop: Drop) -> Results:
    x, seed1, seed2, weight1, bias1, weight2, bias2, scale1, shift1, scale2, shift2 = operands
    normal, first_norm, second_norm = x, (None, None), (None, None)
    if op.pre_layer_norm:
        normal, *first_norm = _normalised(x, scale1, shift1, op.ln1_epsilon)
    projected = normal @ weight1
    biased = plus(projected, bias1)
    hidden, mask1 = drop(
        biased.gelu() if op.act_method == "gelu" else biased.relu(),
        "dropout1_mask",
        op.dropout1_prob,
        op.dropout1_implementation,
        seed_tensor=seed1,
        seed=op.dropout1_seed_val,
        fix_seed=op.dropout1_fix_seed,
    )
    out, mask2 = drop(
        plus(hidden @ weight2, bias2),
        "dropout2_mask",
        op.dropout2_prob,
        op.dropout2_implementation,
        seed_tensor=seed2,
        seed=op.dropout2_seed_val,
        fix_seed=op.dropout2_fix_seed,
    )
    out = summed = out + x if op.add_residual else out
    if not op.pre_layer_norm:
        out, *second_norm = _normalised(summed, scale2, shift2, op.ln2_epsilon)
    return out, mask1, mask2, *first_norm, *second_norm, projected, normal, hidden, summed


@decomposition(pd_op.FusedFeedforwardOp)
def fused_feedforward(*operands: Any, op: pd_op.FusedFeedforwardOp) -> Results:
    return feedforward(op, operands, _drawing(op.is_test))


@decomposition(pd_op.FusedBnAddActivationOp)
def fused_bn_add_activation(
    x: Expr,
    z: Expr,
    scale: Expr,
    bias: Expr,
    mean: Expr,
    variance: Expr,
    *,
    momentum: float,
    epsilon: float,
) -> Results:
    """Paddle has only cuDNN's kernel, whose running variance is unbiased, unlike batch_norm's."""
    axes = list(range(x.rank - 1))
    centre, spread, centred = moments(x, axes)
    centre, spread, count = centre.ravel(), spread.ravel(), x.like(x.size(*axes))
    inverse = (spread + epsilon).rsqrt()
    return (
        (centred * (inverse * scale) + bias + z).relu(),
        mean * momentum + centre * (1 - momentum),
        variance * momentum + spread * (1 - momentum) * count / (count - 1).maximum(1),
        centre,
        inverse,
        x.ops.filled([0], 0, "uint8"),
    )
