"""Decompositions of the attention ops. Each formula takes the op, its seed and its operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand, Ops, Size
from xpir.passes.decompose.common import owners
from xpir.passes.decompose.registry import decomposition
from xpir.passes.decompose.seeded import dropped, new_seed


class Attended(NamedTuple):
    out: Expr
    shares: Expr
    scores: Expr


class Sequences(NamedTuple):
    """Where each sequence lies among the rows of a tensor."""

    starts: Expr
    lengths: Expr

    @staticmethod
    def at(offsets: Expr) -> Sequences:
        offsets = offsets.astype("int64")
        return Sequences(offsets[:-1], offsets[1:] - offsets[:-1])

    def padded(self, rows: Expr) -> Expr:
        """[sequences, longest, ...]. The padding is zeros, so that no other row's NaN gets in."""
        steps = rows.ops.iota(self.lengths.max([0]))
        index = (steps < self.lengths[:, None]).where(self.starts[:, None] + steps, rows.size(0))
        return rows.pad(0.0, paddings=[0, 1] + [0, 0] * (rows.rank - 1)).take(index, 0)

    def rows(self, padded: Expr, count: Size) -> Expr:
        """The reverse of `padded`. A row that is in no sequence repeats the nearest padding."""
        owner = owners(self.starts[1:] - self.starts[:-1], count)
        longest = padded.size(1)
        step = (padded.ops.iota(count) - self.starts.take(owner, 0)).minimum(longest)
        extended = padded.pad(0.0, paddings=[0, 0, 0, 1] + [0, 0] * (padded.rank - 2))
        return extended.merge_axes(0, 2).take(owner * (longest + 1) + step, 0)


def for_query_heads(x: Expr, heads: Size) -> Expr:
    """Repeats each head of [batch, heads, ...] for the consecutive query heads that share it."""
    if x.shape[1] == 1 or (isinstance(heads, int) and x.shape[1] == heads):
        return x
    return x.take(x.ops.iota(heads) // (heads // x.size(1)), 1)


def attend(
    q: Expr,
    k: Expr,
    v: Expr,
    *,
    scale: float | None = None,
    cap: float = 0,
    bias: Expr | None = None,
    visible: Expr | None = None,
    dropout: float = 0,
    seed: Expr | None = None,
) -> Attended:
    """On [batch, length, heads, size]. `bias` and `visible` broadcast to the scores.

    A positive `cap` is a soft limit on the scores.
    """
    q, k, v = (x.moveaxis(1, 2) for x in (q, k, v))
    size, heads = q.size(3), q.size(1)
    usual: Operand = (q.like(size) if isinstance(size, Expr) else max(size, 1)) ** -0.5
    q = q * (usual if scale is None else scale)
    scores = q.matmul(for_query_heads(k, heads), transpose_y=True)
    if cap > 0:
        scores = (scores / cap).tanh() * cap
    if bias is not None:
        scores = scores + bias.astype(scores.dtype)
    if visible is not None:
        scores = visible.where(scores, -math.inf)
    if bias is None and visible is None:
        shares = scores.softmax()
    else:
        sees_none = scores.max([3], keepdim=True).equal(-math.inf)
        shares = sees_none.where(0, sees_none.where(0, scores).softmax())
    if dropout and seed is not None:
        shares = dropped(shares, dropout, seed) / (1 - dropout)
    return Attended((shares @ for_query_heads(v, heads)).moveaxis(1, 2), shares, scores)


def _positions(q: Expr, k: Expr) -> tuple[Expr, Expr]:
    """Those of the queries and of the keys, which broadcast to the scores."""
    return q.ops.iota(q.size(1))[:, None], q.ops.iota(k.size(1))


def up_to_diagonal(q: Expr, k: Expr, offset: Size) -> Expr:
    row, column = _positions(q, k)
    return column <= row + offset


def per_sequence(numbers: Expr) -> Expr:
    """One number for each item of a batch, which broadcasts to the scores."""
    return numbers.astype("int64").reshape([-1, 1, 1, 1])


def within(q: Expr, k: Expr, queries: Expr, keys: Expr, diagonal: Size | None) -> Expr:
    """What is visible in padded sequences of those lengths."""
    row, column = _positions(q, k)
    visible = (row < per_sequence(queries)) & (column < per_sequence(keys))
    return visible if diagonal is None else visible & up_to_diagonal(q, k, diagonal)


def _corner(mask: Expr | None, q: Expr, k: Expr) -> Expr | None:
    """A mask for padded sequences may be made for longer ones."""
    return None if mask is None else mask[..., : q.size(1), : k.size(1)]


def _unpacked(qkv: Expr) -> tuple[Expr, Expr, Expr]:
    q = qkv.along(-3, slice(0, -2)).merge_axes(qkv.rank - 3, qkv.rank - 1)
    return q, qkv.along(-3, -2), qkv.along(-3, -1)


def _dropout(op: Any, seed: Expr) -> dict[str, Any]:
    rate = op.dropout if isinstance(op, pd_op.FlashOp) else op.dropout_p
    return {"dropout": rate if op.is_random else 0, "seed": seed}


def flash_attn(
    op: pd_op.FlashOp, seed: Expr, q: Expr, k: Expr, v: Expr, _: Any, mask: Expr | None
) -> Attended:
    visible = up_to_diagonal(q, k, 0) if op.causal else None
    return attend(q, k, v, bias=mask, visible=visible, **_dropout(op, seed))


def flash_attn_qkvpacked(op: pd_op.FlashOp, seed: Expr, qkv: Expr, *rest: Any) -> Attended:
    return flash_attn(op, seed, *_unpacked(qkv), *rest)


def _ragged(
    op: Any,
    seed: Expr,
    qkv: tuple[Expr, ...],
    queries: Sequences,
    keys: Sequences,
    mask: Expr | None,
    diagonal: Size,
    scale: float | None,
) -> Attended:
    """Pads the sequences, since one mask over all rows would cost the square of their number."""
    q, k, v = queries.padded(qkv[0]), keys.padded(qkv[1]), keys.padded(qkv[2])
    visible = within(q, k, queries.lengths, keys.lengths, diagonal if op.causal else None)
    bias = _corner(mask, q, k)
    attended = attend(q, k, v, scale=scale, bias=bias, visible=visible, **_dropout(op, seed))
    return attended._replace(out=queries.rows(attended.out, qkv[0].size(0)))


def flash_attn_unpadded(op: Any, seed: Expr, q: Expr, k: Expr, v: Expr, *rest: Any) -> Attended:
    queries, keys, mask = Sequences.at(rest[0]), Sequences.at(rest[1]), rest[3]
    if getattr(op, "varlen_padded", False):
        count = queries.starts.size(0)
        starts = q.ops.iota(count) * (q.size(0) // count)
        queries, keys = queries._replace(starts=starts), keys._replace(starts=starts)
    return _ragged(op, seed, (q, k, v), queries, keys, mask, 0, op.scale)


def flash_attn_varlen_qkvpacked(op: pd_op.FlashOp, seed: Expr, qkv: Expr, *rest: Any) -> Attended:
    return flash_attn_unpadded(op, seed, *_unpacked(qkv), *rest)


def outside_ranges(q: Expr, bounds: Expr, causal: bool) -> Expr:
    """What is visible, where each key states the ranges of queries that do not see it."""
    row = q.ops.iota(q.size(1))[:, None]
    bounds = for_query_heads(bounds.astype("int64"), q.size(2))
    first, *others = (bounds[:, :, None, :, index] for index in range(bounds.shape[3]))
    if causal:
        return ~reduce(Expr.__and__, (row < end for end in others), row >= first)
    if len(others) == 1:
        return (row < first) & (row >= others[0])
    return ~(((row >= first) & (row < others[0])) | ((row >= others[1]) & (row < others[2])))


def flashmask_attention(
    op: pd_op.FlashOp, seed: Expr, q: Expr, k: Expr, v: Expr, bounds: Expr, _: Any
) -> Attended:
    visible = outside_ranges(q, bounds, op.causal)
    visible = visible & up_to_diagonal(q, k, 0) if op.causal else visible
    return attend(q, k, v, visible=visible, **_dropout(op, seed))


def memory_efficient_attention(
    op: pd_op.MemoryEfficientAttentionOp, seed: Expr, q: Expr, k: Expr, v: Expr, *rest: Any
) -> Attended:
    bias, q_offsets, k_offsets, diagonal, key_counts = rest[:5]
    scale = None if op.scale < 0 else op.scale
    diagonal = 0 if diagonal is None else per_sequence(diagonal)
    if q_offsets is None:
        visible = up_to_diagonal(q, k, diagonal) if op.causal else None
        return attend(q, k, v, scale=scale, bias=bias, visible=visible, **_dropout(op, seed))
    queries, keys = Sequences.at(q_offsets), Sequences.at(k_offsets)
    if key_counts is not None:
        keys = keys._replace(lengths=key_counts.astype("int64"))
    attended = _ragged(op, seed, (q[0], k[0], v[0]), queries, keys, bias, diagonal, scale)
    return attended._replace(out=attended.out[None])


FORMULAS: dict[type[Any], Callable[..., Attended]] = {
    pd_op.FlashAttnOp: flash_attn,
    pd_op.FlashAttnQkvpackedOp: flash_attn_qkvpacked,
    pd_op.FlashAttnUnpaddedOp: flash_attn_unpadded,
    pd_op.FlashAttnVarlenQkvpackedOp: flash_attn_varlen_qkvpacked,
    pd_op.FlashmaskAttentionOp: flashmask_attention,
    pd_op.MemoryEfficientAttentionOp: memory_efficient_attention,
}


def with_seed(op: Any, seed: Expr, operands: Any, wanted: Any) -> tuple[Expr | None, ...]:
    """The op's results, for the seed that it has drawn."""
    out, shares, scores = FORMULAS[type(op)](op, seed, *operands)
    log_sum = scores.logsumexp(axis=[3]) if wanted[-2] else None
    return (out, shares, log_sum, seed) if isinstance(op, pd_op.FlashOp) else (out, log_sum, seed)


@decomposition(*FORMULAS)
def attention(*operands: Any, op: Any, ops: Ops, wanted: Any) -> tuple[Expr | None, ...]:
    given = {field.name: x for field, x in zip(op.signature.operands, operands, strict=True)}
    seed = new_seed(ops, op.is_random, given.get("fixed_seed_offset"))
    return with_seed(op, seed, operands, wanted)


@decomposition(pd_op.VariableLengthMemoryEfficientAttentionOp)
def variable_length_memory_efficient_attention(
    q: Expr,
    k: Expr,
    v: Expr,
    queries: Expr,
    keys: Expr,
    mask: Expr | None,
    *,
    scale: float,
    causal: bool,
    pre_cache_length: int,
) -> Expr:
    q, k, v = (x.moveaxis(1, 2) for x in (q, k, v))
    visible = within(q, k, queries, keys + pre_cache_length, 0 if causal else None)
    attended = attend(q, k, v, scale=scale, bias=_corner(mask, q, k), visible=visible)
    return attended.out.moveaxis(1, 2)
