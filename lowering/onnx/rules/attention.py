"""The transformer operators of opset 23, in the forms that ONNX Runtime computes alike."""

import math
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import axis_of
from xpir.lowering.onnx.graph import Graph, rule
from xpir.passes.decompose.attention import up_to_diagonal

_DTYPES = ("float16", "float32")


def _rms_norm(g: Graph, x: Expr, scale: Expr | None, axis: int, epsilon: float) -> Expr | None:
    if not g.has("RMSNormalization") or x.dtype not in _DTYPES:
        return None
    if scale is not None and scale.dtype != x.dtype:
        return None
    shape = x.sizes()[axis:]
    scale = g.filled(shape, 1, x.dtype) if scale is None else scale.reshape_to(shape)
    return g.RMSNormalization(x, scale, axis=axis, epsilon=epsilon, result=x.type)


@rule(pd_op.RmsNormOp, pd_op.FusedRmsNormExtOp)
def rms_norm(g: Graph, x: Expr, scale: Expr | None, *, op: Any) -> Expr | None:
    count = len(op.normalized_shape) if isinstance(op, pd_op.RmsNormOp) else 1
    return _rms_norm(g, x, scale, x.rank - count, op.epsilon)


@rule(pd_op.FusedRmsNormQuantOp)
def fused_rms_norm_quant(
    g: Graph,
    x: Expr,
    bias: Expr | None,
    residual: Expr | None,
    scale: Expr,
    shift: Expr | None,
    *,
    op: pd_op.FusedRmsNormQuantOp,
) -> Expr | None:
    if residual or shift or op.quant_scale > 0:
        return None
    return _rms_norm(g, x, scale, axis_of(op.begin_norm_axis, x.rank), op.epsilon)


@rule(pd_op.FlashAttnOp)
def flash_attn(
    g: Graph, q: Expr, k: Expr, v: Expr, _: Any, mask: Expr | None, *, op: pd_op.FlashAttnOp
) -> Expr | None:
    if not _has_attention(g, q, k, mask, op) or (op.causal and mask):
        return None
    # ONNX Runtime's own causal mask is not the same in all its kernels, for unequal lengths.
    if op.causal and not 0 < q.shape[1] == k.shape[1]:
        return _attention(g, q, k, v, up_to_diagonal(q, k, 0))
    return _masked(g, q, k, v, mask) if mask else _attention(g, q, k, v, is_causal=int(op.causal))


@rule(pd_op.MemoryEfficientAttentionOp)
def memory_efficient_attention(
    g: Graph,
    q: Expr,
    k: Expr,
    v: Expr,
    mask: Expr | None,
    *rest: Any,
    op: pd_op.MemoryEfficientAttentionOp,
) -> Expr | None:
    if not _has_attention(g, q, k, mask, op) or op.causal or op.cu_seqlens_q or op.scale == 0:
        return None
    scale: dict[str, Any] = {"scale": op.scale} if op.scale > 0 else {}
    return _masked(g, q, k, v, mask, **scale) if mask else _attention(g, q, k, v, **scale)


def _has_attention(g: Graph, q: Expr, k: Expr, mask: Expr | None, op: PdOp) -> bool:
    if not g.has("Attention") or op.is_random or 0 in q.shape + k.shape:
        return False
    fits = q.dtype == mask.dtype == "float32" if mask else q.dtype in _DTYPES
    return fits and min(q.shape[2], k.shape[2]) > 0


def _attention(g: Graph, q: Expr, k: Expr, v: Expr, mask: Expr | None = None, **more: Any) -> Expr:
    """With static head sizes, the form that takes the heads side by side spares the transposes."""
    batch, length, heads, _ = q.type.shape
    if min(q.shape[3], k.shape[3], *v.shape[2:]) <= 0:
        result = q.type.with_shape((batch, heads, length, v.type.shape[3]))
        moved = (x.moveaxis(1, 2) for x in (q, k, v))
        return g.Attention(*moved, mask, result=result, **more).moveaxis(1, 2)
    out = g.Attention(
        *(x.merge_axes(2, 4) for x in (q, k, v)),
        mask,
        q_num_heads=heads,
        kv_num_heads=k.shape[2],
        result=q.type.with_shape((batch, length, heads * v.shape[3])),
        **more,
    )
    return out.reshape([0, 0, heads, v.shape[3]])


def _masked(g: Graph, q: Expr, k: Expr, v: Expr, mask: Expr, **more: Any) -> Expr:
    """Only a query whose whole mask is -inf gives zeros, and it does so in every engine.

    ONNX Runtime takes the lowest float for -inf too, and broadcasts no mask over queries or keys.
    """
    mask = mask.unsqueeze(list(range(4 - mask.rank))) if mask.rank < 4 else mask
    sees_none = mask.max([3], keepdim=True).equal(-math.inf).moveaxis(1, 2)
    lowest = np.finfo(np.float32).min
    mask = mask.equal(float(lowest)).where(float(np.nextafter(lowest, np.float32(0))), mask)
    mask = mask.expand([-1, -1, q.size(1), k.size(1)])
    return sees_none.where(0, _attention(g, q, k, v, mask, **more))


@rule(pd_op.FusedRotaryPositionEmbeddingOp)
def fused_rotary_position_embedding(
    g: Graph,
    q: Expr,
    k: Expr | None,
    v: Expr | None,
    sin: Expr | None,
    cos: Expr | None,
    positions: Expr | None,
    *,
    op: pd_op.FusedRotaryPositionEmbeddingOp,
) -> tuple[Expr | None, ...] | None:
    """The operator takes one angle for a pair, so the tables must be known to repeat theirs."""
    given = [x for x in (q, k, v) if x is not None]
    if not g.has("RotaryEmbedding") or q.dtype not in _DTYPES or op.time_major:
        return None
    if sin is None or cos is None or any(min(x.shape[2:]) <= 0 for x in given):
        return None
    size, tables = q.shape[3], list[Expr]()
    for table in (cos, sin):
        if (array := g.constant_of(table)) is None:
            return None
        rows = array.reshape(-1, size)
        first, second = rows[:, : size // 2], rows[:, size // 2 :]
        if op.use_neox_rotary_style:
            first, second = rows[:, ::2], rows[:, 1::2]
        if (first != second).any():
            return None
        tables.append(g.array(first.copy(), "rotary").astype(q.dtype))
    ids = (positions or g.iota(q.size(1))[None].expand(q.sizes()[:2])).astype("int64")
    neighbours = int(op.use_neox_rotary_style)

    def rotated(x: Expr) -> Expr:
        flat, heads = x.merge_axes(2, 4), x.shape[2]
        out = g.RotaryEmbedding(
            flat, *tables, ids, interleaved=neighbours, num_heads=heads, result=flat.type
        )
        return out.reshape([0, 0, heads, size])

    return tuple(x and rotated(x) for x in (q, k, v))
