"""Scaled dot-product attention as one op. Several query heads may share each key head.

A query that may see no key gives zeros. Paddle pads `softmax` and the log-sum-exp to its kernels'
tiles; here they have their exact sizes. Dropout follows from the seed that the op returns.
"""

from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import BOOL, F32, F64, I32, STR
from xpir.dialects.core.fields import attribute, operand, optional, result, scalar_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import broadcast, quotient, require_rank, same_dtype, same_shape
from xpir.dialects.core.traits import Random
from xpir.dialects.core.types import DYNAMIC, FLOATS, INDICES, Shape, Tensor, is_static, widened

SEED_TYPE = Tensor((2,), "int64")


def _scores(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Shape:
    """Checks operands of [batch, length, heads, size], and gives [batch, heads, queries, keys]."""
    same_dtype(q, k, v)
    require(q.rank == k.rank == v.rank == 4, "queries, keys and values have the wrong rank")
    batch, keys, heads = same_shape(k.shape[:3], v.shape[:3], rule="each key must have a value")
    rule = "queries and keys must have one batch size and head size"
    batch, _ = same_shape((batch, k.shape[3]), (q.shape[0], q.shape[3]), rule=rule)
    if is_static(heads):
        quotient(q.shape[2], heads, "the key heads must divide the query heads")
    scores = (batch, q.shape[2], q.shape[1], keys)
    if mask:
        rule = "the mask must broadcast to [batch, heads, queries, keys]"
        same_shape(broadcast(mask.shape, scores), scores, rule=rule)
    return scores


def _as_batch(x: Tensor) -> Tensor:
    return x.with_shape((1, *x.shape))


def _unpacked(qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    *outer, groups, heads, size = qkv.shape
    require(not is_static(groups) or groups > 2, "'qkv' must hold queries, keys and values")
    k = qkv.with_shape((*outer, heads, size))
    return qkv.with_shape((*outer, (groups - 2) * heads, size)), k, k


def _sequence_count(*offsets: Tensor) -> int:
    rule = "the offsets of queries and keys must be vectors of one length"
    return same_shape((DYNAMIC,), *(each.shape for each in offsets), rule=rule)[0] - 1


class FlashOp(PdOp):
    """What the `flash_attn` family shares. `causal` aligns the first query with the first key."""

    traits = traits_def(Random())
    dropout = attribute(F32, 0.0)
    causal = attribute(BOOL, False)
    return_softmax = attribute(BOOL, False)
    is_test = attribute(BOOL, False)
    rng_name = attribute(STR, "")
    out = result()
    softmax = result()
    softmax_lse = result()
    seed_offset = result()

    @property
    def is_random(self) -> bool:
        return not self.is_test and self.dropout > 0

    def _results(self, q: Tensor, v: Tensor, scores: Shape) -> tuple[Tensor, ...]:
        require(0 <= self.dropout < 1, "'dropout' must be at least 0 and below 1")
        out = q.with_shape((*q.shape[:-1], v.shape[-1]))
        return out, q.with_shape(scores), Tensor(scores[:3], widened(q.dtype)), SEED_TYPE

    def _ragged_results(self, q: Tensor, k: Tensor, v: Tensor, count: int) -> tuple[Tensor, ...]:
        heads = _scores(_as_batch(q), _as_batch(k), _as_batch(v), None)[1]
        return self._results(q, v, (count, heads, DYNAMIC, DYNAMIC))


class FlashAttnOp(FlashOp):
    """`softmax(q @ k.T / sqrt(size) + attn_mask) @ v`, on [batch, length, heads, size]."""

    name = "pd_op.flash_attn"
    q = operand(FLOATS)
    k = operand(FLOATS)
    v = operand(FLOATS)
    fixed_seed_offset = optional(operand(INDICES))
    attn_mask = optional(operand(FLOATS))

    def infer(
        self, q: Tensor, k: Tensor, v: Tensor, seed: Tensor | None, mask: Tensor | None
    ) -> tuple[Tensor, ...]:
        return self._results(q, v, _scores(q, k, v, mask))


class FlashAttnQkvpackedOp(FlashOp):
    """`flash_attn` on [batch, length, groups + 2, key heads, size]; keys and values come last."""

    name = "pd_op.flash_attn_qkvpacked"
    qkv = operand(FLOATS)
    fixed_seed_offset = optional(operand(INDICES))
    attn_mask = optional(operand(FLOATS))

    def infer(self, qkv: Tensor, seed: Tensor | None, mask: Tensor | None) -> tuple[Tensor, ...]:
        require_rank(qkv, 5, name="qkv")
        q, k, v = _unpacked(qkv)
        return self._results(q, v, _scores(q, k, v, mask))


class FlashAttnUnpaddedOp(FlashOp):
    """`flash_attn` on [rows, heads, size], within sequences that begin at the given offsets."""

    name = "pd_op.flash_attn_unpadded"
    q = operand(FLOATS)
    k = operand(FLOATS)
    v = operand(FLOATS)
    cu_seqlens_q = operand(INDICES)
    cu_seqlens_k = operand(INDICES)
    fixed_seed_offset = optional(operand(INDICES))
    attn_mask = optional(operand(FLOATS))
    max_seqlen_q = scalar_operand()
    max_seqlen_k = scalar_operand()
    scale = attribute(F32)

    def infer(
        self, q: Tensor, k: Tensor, v: Tensor, q_offsets: Tensor, k_offsets: Tensor, *_: object
    ) -> tuple[Tensor, ...]:
        return self._ragged_results(q, k, v, _sequence_count(q_offsets, k_offsets))


class FlashAttnVarlenQkvpackedOp(FlashOp):
    """`flash_attn_unpadded` on packed operands. `varlen_padded` spaces the sequences evenly."""

    name = "pd_op.flash_attn_varlen_qkvpacked"
    qkv = operand(FLOATS)
    cu_seqlens_q = operand(INDICES)
    cu_seqlens_k = operand(INDICES)
    fixed_seed_offset = optional(operand(INDICES))
    attn_mask = optional(operand(FLOATS))
    max_seqlen_q = scalar_operand()
    max_seqlen_k = scalar_operand()
    scale = attribute(F32)
    varlen_padded = attribute(BOOL, True)

    def infer(
        self, qkv: Tensor, q_offsets: Tensor, k_offsets: Tensor, *_: object
    ) -> tuple[Tensor, ...]:
        require_rank(qkv, 4, name="qkv")
        return self._ragged_results(*_unpacked(qkv), _sequence_count(q_offsets, k_offsets))


class FlashmaskAttentionOp(FlashOp):
    """`flash_attn`, where each key states the ranges of queries that do not see it."""

    name = "pd_op.flashmask_attention"
    q = operand(FLOATS)
    k = operand(FLOATS)
    v = operand(FLOATS)
    startend_row_indices = operand(INDICES)
    fixed_seed_offset = optional(operand(INDICES))

    def infer(
        self, q: Tensor, k: Tensor, v: Tensor, rows: Tensor, seed: Tensor | None
    ) -> tuple[Tensor, ...]:
        require(
            rows.rank == 4 and rows.shape[3] in ((1, 2) if self.causal else (2, 4)),
            "'startend_row_indices' must be [batch, heads, keys, 1 or 2 if causal, else 2 or 4]",
        )
        return self._results(q, v, _scores(q, k, v, None))


class MemoryEfficientAttentionOp(PdOp):
    """Attention on [batch, length, heads, size]. `causal` aligns the first query and key.

    With offsets, the one batch item holds several sequences. A negative `scale` is the usual one.
    """

    name = "pd_op.memory_efficient_attention"
    traits = traits_def(Random())
    query = operand(FLOATS)
    key = operand(FLOATS)
    value = operand(FLOATS)
    bias = optional(operand(FLOATS))
    cu_seqlens_q = optional(operand(INDICES))
    cu_seqlens_k = optional(operand(INDICES))
    causal_diagonal = optional(operand(INDICES))
    seqlen_k = optional(operand(INDICES))
    max_seqlen_q = scalar_operand()
    max_seqlen_k = scalar_operand()
    causal = attribute(BOOL, False)
    dropout_p = attribute(F64, 0.0)
    scale = attribute(F32, -1.0)
    is_test = attribute(BOOL, False)
    output = result()
    logsumexp = result()
    seed_and_offset = result()

    @property
    def is_random(self) -> bool:
        return not self.is_test and self.dropout_p > 0

    def infer(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        bias: Tensor | None,
        q_offsets: Tensor | None,
        k_offsets: Tensor | None,
        *_: object,
    ) -> tuple[Tensor, ...]:
        require(0 <= self.dropout_p < 1, "'dropout_p' must be at least 0 and below 1")
        rows = _scores(q, k, v, None if q_offsets else bias)[:3]
        require(bool(q_offsets) == bool(k_offsets), "queries and keys must both have offsets")
        if q_offsets and k_offsets:
            same_shape(rows[:1], (1,), rule="with offsets, the batch size must be 1")
            rows = (_sequence_count(q_offsets, k_offsets), rows[1], DYNAMIC)
        return q.with_shape((*q.shape[:3], v.shape[3])), Tensor(rows, widened(q.dtype)), SEED_TYPE


class VariableLengthMemoryEfficientAttentionOp(PdOp):
    """Attention on padded sequences, [batch, heads, length, size]. Padding rows give zeros."""

    name = "pd_op.variable_length_memory_efficient_attention"
    query = operand(FLOATS)
    key = operand(FLOATS)
    value = operand(FLOATS)
    seq_lens = operand(INDICES)
    kv_seq_lens = operand(INDICES)
    mask = optional(operand(FLOATS))
    scale = attribute(F32)
    causal = attribute(BOOL, False)
    pre_cache_length = attribute(I32, 0)
    out = result()

    def infer(self, q: Tensor, k: Tensor, v: Tensor, *_: Tensor | None) -> Tensor:
        q_rows, k_rows, v_rows = (
            x.with_shape((*x.shape[:1], *x.shape[1:3][::-1], *x.shape[3:])) for x in (q, k, v)
        )
        _scores(q_rows, k_rows, v_rows, None)
        return q.with_shape((*q.shape[:3], v.shape[3]))
