"""Attention and norms for particular GPUs. They compute in float32, and give statistics in it."""

from typing import Any

from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.types import widened
from xpir.lowering.formulas.registry import formula, refuse_unless
from xpir.passes.decompose.attention import (
    Attended,
    Sequences,
    attend,
    for_query_heads,
    outside_ranges,
    per_sequence,
    up_to_diagonal,
    within,
)
from xpir.passes.decompose.seeded import new_seed

_MASK_BLOCK = 128
"""The side of the squares of scores that `block_mask` keeps or hides."""


def wide(x: Expr) -> Expr:
    return x.astype(widened(x.dtype))


def attend_wide(q: Expr, k: Expr, v: Expr, **options: Any) -> Attended:
    attended = attend(wide(q), wide(k), wide(v), **options)
    return attended._replace(out=attended.out.astype(q.dtype))


def _in_window(
    q: Expr, k: Expr, diagonal: Size, left: int, right: int, visible: Expr | None = None
) -> Expr | None:
    """Narrows what is visible to the keys around a diagonal. A negative reach has no limit."""
    if right >= 0:
        near = up_to_diagonal(q, k, diagonal + right)
        visible = near if visible is None else visible & near
    if left >= 0:
        near = ~up_to_diagonal(q, k, diagonal - (left + 1))
        visible = near if visible is None else visible & near
    return visible


def _with_value_queries(q: Expr, k: Expr, v: Expr, qv: Expr | None) -> tuple[Expr, Expr]:
    """Further queries may score the values, as if those were more features of the keys."""
    if qv is None:
        return q, k
    return q.ops.concat([q, qv], q.rank - 1), q.ops.concat([k, v], k.rank - 1)


@formula("flash_attn_v3", widens=False)
def flash_attn_v3(
    q: Expr,
    k: Expr,
    v: Expr,
    qv: Expr | None,
    *descales: Expr | None,
    softmax_scale: float,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
) -> tuple[Expr, Expr]:
    """Unlike `flash_attn`, it aligns the last query with the last key."""
    refuse_unless(not any(descales), "its scales are for float8 operands")
    q, k = _with_value_queries(q, k, v, qv)
    right = 0 if is_causal else window_size_right
    visible = _in_window(q, k, k.size(1) - q.size(1), window_size_left, right)
    out, _, scores = attend_wide(q, k, v, scale=softmax_scale, cap=softcap, visible=visible)
    return out, scores.logsumexp(axis=[3])


@formula("flash_attn_v3_varlen", widens=False)
def flash_attn_v3_varlen(
    q: Expr,
    k: Expr,
    v: Expr,
    q_offsets: Expr,
    k_offsets: Expr,
    *rest: Any,
    softmax_scale: float,
    causal: bool = False,
    is_causal: bool = False,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
) -> tuple[Expr, Expr]:
    """Paddle 3.2 renamed `is_causal`, and added how many rows of each sequence are used."""
    *used, qv, q_descale, k_descale, v_descale = rest[:6]
    refuse_unless(not (q_descale or k_descale or v_descale), "its scales are for float8 operands")
    queries, keys = (
        Sequences.at(offsets)._replace(lengths=lengths.astype("int64"))
        if lengths
        else Sequences.at(offsets)
        for offsets, lengths in zip((q_offsets, k_offsets), used or (None, None), strict=True)
    )
    rows, (q, k) = q.size(0), _with_value_queries(q, k, v, qv)
    q, k, v = queries.padded(q), keys.padded(k), keys.padded(v)
    diagonal = per_sequence(keys.lengths - queries.lengths)
    right = 0 if causal or is_causal else window_size_right
    inside = within(q, k, queries.lengths, keys.lengths, None)
    visible = _in_window(q, k, diagonal, window_size_left, right, inside)
    out, _, scores = attend_wide(q, k, v, scale=softmax_scale, cap=softcap, visible=visible)
    log_sums = queries.rows(scores.logsumexp(axis=[3]).moveaxis(1, 2), rows)
    return queries.rows(out, rows), log_sums.permute(1, 0)


@formula("flashmask_attention_v2", widens=False)
def flashmask_attention_v2(
    q: Expr,
    k: Expr,
    v: Expr,
    bounds: Expr,
    block_mask: Expr | None = None,
    *,
    softmax_scale: float,
    is_causal: bool,
) -> tuple[Expr, Expr]:
    visible = outside_ranges(q, bounds, is_causal)
    if is_causal:
        visible &= up_to_diagonal(q, k, k.size(1) - q.size(1))
    if block_mask is not None:
        rows, columns = (q.ops.iota(x.size(1)) // _MASK_BLOCK for x in (q, k))
        visible &= for_query_heads(block_mask, q.size(2)).take(rows, 2).take(columns, 3) > 0
    out, _, scores = attend_wide(q, k, v, scale=softmax_scale, visible=visible)
    return out, scores.logsumexp(axis=[3])


@formula("fused_dot_product_attention", widens=False)
def fused_dot_product_attention(
    q: Expr,
    k: Expr,
    v: Expr,
    bias: Expr | None,
    q_offsets: Expr | None,
    k_offsets: Expr | None,
    *,
    scaling_factor: float,
    dropout_probability: float,
    is_training: bool,
    mask_type_str: str,
    bias_type_str: str,
) -> tuple[Expr, Expr, Expr]:
    """cuDNN's attention. Its offsets only tell the lengths of a padded batch."""
    refuse_unless(bias_type_str in ("none", "post_scale_bias"), "it adds a bias before scaling")
    diagonal = 0 if "causal" in mask_type_str else None
    if "padding" in mask_type_str and q_offsets and k_offsets:
        lengths = (Sequences.at(offsets).lengths for offsets in (q_offsets, k_offsets))
        visible = within(q, k, *lengths, diagonal=diagonal)
    else:
        visible = None if diagonal is None else up_to_diagonal(q, k, diagonal)
    dropout = dropout_probability if is_training else 0
    seed = new_seed(q.ops, dropout > 0, None)
    bias = None if bias_type_str == "none" else bias
    out, _, scores = attend_wide(
        q, k, v, scale=scaling_factor, bias=bias, visible=visible, dropout=dropout, seed=seed
    )
    return out, scores.logsumexp(axis=[3])[..., None], seed


@formula("qkv_unpack_mha", widens=False)
def qkv_unpack_mha(q: Expr, k: Expr, v: Expr, mask: Expr | None) -> Expr:
    return attend_wide(q, k, v, bias=mask).out


@formula("fast_ln", widens=False)
def fast_ln(x: Expr, scale: Expr, bias: Expr, *, epsilon: float) -> tuple[Expr, Expr, Expr]:
    operands = map(wide, (x, scale, bias))
    y, mean, variance = x.ops.op(
        "layer_norm", *operands, epsilon=epsilon, begin_norm_axis=x.rank - 1
    )
    rows = x.sizes()[:-1]
    return (
        y.astype(scale.dtype),
        mean.reshape_to(rows),
        (variance + epsilon).rsqrt().reshape_to(rows),
    )


@formula("fast_rms_norm", widens=False)
def fast_rms_norm(x: Expr, scale: Expr, *, epsilon: float) -> tuple[Expr, Expr]:
    y, inverse = x.ops.op("fused_rms_norm_ext", x, scale, epsilon=epsilon)
    return y, inverse.reshape_to(x.sizes()[:-1])
