from functools import partial

import numpy as np
from numpy.random import Generator

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.activation import gelu, softmax
from xpir.interp.kernels.norm import layer_norm, moments
from xpir.interp.kernels.random import dropout
from xpir.interp.registry import kernel

_normalised = partial(layer_norm, begin_norm_axis=-1)
_dropped = partial(dropout, wanted=(True, True))


def _plus(x: Array, other: Array | None) -> Array:
    return x if other is None else x + other


@kernel(pd_op.FusedAttentionOp)
def fused_attention(
    x: Array,
    ln_scale: Array | None,
    ln_bias: Array | None,
    weight: Array,
    bias: Array | None,
    cache: Array | None,
    mask: Array | None,
    out_weight: Array,
    out_bias: Array | None,
    ln_scale_2: Array | None,
    ln_bias_2: Array | None,
    *,
    op: pd_op.FusedAttentionOp,
    rng: Generator,
) -> tuple[Array | None, ...]:
    drop = partial(_dropped, is_test=op.is_test, rng=rng)
    first_norm = second_norm = (None, None, None)
    normal, (batch, length, _) = x, x.shape
    if op.pre_layer_norm:
        normal, mean, variance = _normalised(x, ln_scale, ln_bias, epsilon=op.epsilon)
        first_norm = (mean.ravel(), variance.ravel(), normal)

    heads = op.num_heads if op.transpose_qkv_wb else weight.shape[1]
    size = len(out_weight) // heads
    qkv = normal @ weight if op.transpose_qkv_wb else np.tensordot(normal, weight, (2, 3))
    biased = _plus(qkv, bias)
    by_head = biased.reshape(batch, length, 3, heads, size).transpose(2, 0, 3, 1, 4)
    seen = by_head[1:] if cache is None else np.concatenate([cache, by_head[1:]], 3)
    scores = (by_head[0] * size**-0.5) @ seen[0].swapaxes(2, 3)
    masked = _plus(scores, mask)
    shares = softmax(masked, axis=-1)
    kept, attention_mask = drop(
        shares,
        None,
        op.attn_dropout_rate,
        mode=op.attn_dropout_implementation,
        seed=op.attn_dropout_seed,
        fix_seed=op.attn_dropout_fix_seed,
    )
    attended = kept @ seen[1]
    by_position = attended.swapaxes(1, 2)
    projected = by_position.reshape(batch, length, heads * size) @ out_weight

    out, out_mask = drop(
        _plus(projected, out_bias),
        None,
        op.dropout_rate,
        mode=op.dropout_implementation,
        seed=op.dropout_seed,
        fix_seed=op.dropout_fix_seed,
    )
    out = summed = out + x if op.add_residual else out
    if not op.pre_layer_norm:
        out, mean, variance = _normalised(summed, ln_scale_2, ln_bias_2, epsilon=op.ln_epsilon)
        second_norm = (mean.ravel(), variance.ravel(), summed)
    return (
        *(*first_norm, qkv, biased, by_head, scores, attended, shares, attention_mask, kept),
        *(masked, by_position, projected, out_mask, *second_norm, seen, out),
    )


@kernel(pd_op.FusedFeedforwardOp)
def fused_feedforward(
    x: Array,
    seed1: Array | None,
    seed2: Array | None,
    weight1: Array,
    bias1: Array | None,
    weight2: Array,
    bias2: Array | None,
    ln1_scale: Array | None,
    ln1_bias: Array | None,
    ln2_scale: Array | None,
    ln2_bias: Array | None,
    *,
    op: pd_op.FusedFeedforwardOp,
    rng: Generator,
) -> tuple[Array | None, ...]:
    drop = partial(_dropped, is_test=op.is_test, rng=rng)
    normal, first_norm, second_norm = x, (None, None), (None, None)
    if op.pre_layer_norm:
        normal, *first_norm = _normalised(x, ln1_scale, ln1_bias, epsilon=op.ln1_epsilon)
    projected = normal @ weight1
    biased = _plus(projected, bias1)
    hidden, mask1 = drop(
        gelu(biased, approximate=False) if op.act_method == "gelu" else np.maximum(biased, 0),
        seed1,
        op.dropout1_prob,
        mode=op.dropout1_implementation,
        seed=op.dropout1_seed_val,
        fix_seed=op.dropout1_fix_seed,
    )
    out, mask2 = drop(
        _plus(hidden @ weight2, bias2),
        seed2,
        op.dropout2_prob,
        mode=op.dropout2_implementation,
        seed=op.dropout2_seed_val,
        fix_seed=op.dropout2_fix_seed,
    )
    out = summed = out + x if op.add_residual else out
    if not op.pre_layer_norm:
        out, *second_norm = _normalised(summed, ln2_scale, ln2_bias, epsilon=op.ln2_epsilon)
    return out, mask1, mask2, *first_norm, *second_norm, projected, normal, hidden, summed


@kernel(pd_op.FusedBnAddActivationOp, fresh=True)
def fused_bn_add_activation(
    x: Array,
    z: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    momentum: float,
    epsilon: float,
) -> tuple[Array, ...]:
    """Paddle has only cuDNN's kernel, whose running variance is unbiased, unlike batch_norm's."""
    centre, spread, centred = moments(x, tuple(range(x.ndim - 1)))
    centre, spread, count = centre.ravel(), spread.ravel(), x.size // len(scale)
    inverse = 1 / np.sqrt(spread + epsilon)
    return (
        np.maximum(centred * (inverse * scale) + bias + z, 0),
        momentum * mean + (1 - momentum) * centre,
        momentum * variance + (1 - momentum) * spread * count / max(count - 1, 1),
        centre,
        inverse,
        np.empty(0, np.uint8),
    )
