"""The transformer operators of opset 23, in the forms that ONNX Runtime computes alike."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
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
    """A query that sees no key must give zeros, so an op that may have one is decomposed.

    The operator's own causal mask aligns the first query and key.
    """
    queries, keys = q.shape[1], k.shape[1]
    if not g.has("Attention") or q.dtype not in _DTYPES or op.is_random or mask:
        return None
    if min(*q.shape[2:], *k.shape[2:], v.shape[3]) <= 0 or (op.causal and not 0 < queries <= keys):
        return None
    visible = up_to_diagonal(q, k, keys - queries) if op.causal and queries < keys else None
    out = g.Attention(
        *(x.merge_axes(2, 4) for x in (q, k, v)),
        visible,
        is_causal=int(op.causal and visible is None),
        q_num_heads=q.shape[2],
        kv_num_heads=k.shape[2],
        result=q.type.with_shape((*q.type.shape[:2], q.shape[2] * v.shape[3])),
    )
    return out.reshape([0, 0, q.shape[2], v.shape[3]])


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
