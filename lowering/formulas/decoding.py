"""Text generation with a cache of keys and values that has room for the longest text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.types import LOW_FLOATS
from xpir.lowering.formulas.attention import attend_wide, wide
from xpir.lowering.formulas.registry import formula, refuse_unless
from xpir.passes.decompose.attention import per_sequence, up_to_diagonal
from xpir.passes.decompose.common import plus, round_away

Heads: TypeAlias = tuple[Expr, Expr, Expr]
"""Queries, keys and values, each as [batch, length, heads, size]."""


@dataclass(frozen=True)
class _Cache:
    """[2, batch or more, heads, room, size]. The keys lie in runs of 16 bytes, step by step."""

    stored: Expr
    batch: Size

    def __post_init__(self) -> None:
        _, _, heads, _, size = self.stored.shape
        refuse_unless(heads > 0 and size > 0, "its cache must state its heads and their size")
        refuse_unless(size % self._run == 0, "its head size must be a multiple of 16 bytes")

    @property
    def _run(self) -> int:
        return 8 if self.stored.dtype in LOW_FLOATS else 4

    @cached_property
    def steps(self) -> Expr:
        """The position of each key and value, which broadcasts against them."""
        return self.stored.ops.iota(self.stored.size(3))[:, None, None]

    def read(self) -> tuple[Expr, Expr]:
        k, v = self.stored[0, : self.batch], self.stored[1, : self.batch]
        runs = k.reshape([0, 0, k.shape[3] // self._run, k.size(2), self._run])
        return runs.moveaxis(3, 1).merge_axes(3, 5), v.moveaxis(2, 1)

    def holding(self, k: Expr, v: Expr) -> Expr:
        size, ops = self.stored.shape[4], k.ops
        runs = k.reshape([0, 0, 0, size // self._run, self._run]).moveaxis(1, 3)
        new = ops.stack([runs.reshape([0, 0, -1, size]), v.moveaxis(1, 2)], axis=0)
        whole = ops.concat([new, self.stored[:, self.batch :]], 1)
        return whole.reshape(self.stored.sizes())


def _split(qkv: Expr, key_heads: int, size: int) -> Heads:
    heads = qkv.reshape([0, 0, qkv.size(2) // size, size])
    first, second = -2 * key_heads, -key_heads
    return heads[:, :, :first], heads[:, :, first:second], heads[:, :, second:]


def _rotated(heads: Heads, cos: Expr, sin: Expr, parts: int, halves: bool) -> Heads:
    """Pairs each feature with its neighbour, or with that in the other half of its part."""

    def rotated(x: Expr) -> Expr:
        size = x.shape[3]
        distance = size // parts // 2 if halves else 1
        pairs = wide(x).reshape([0, 0, 0, size // distance // 2, 2, distance])
        turned = x.ops.concat([-pairs[..., 1:, :], pairs[..., :1, :]], 4).merge_axes(3, 6)
        return (wide(x) * wide(cos) + turned * wide(sin)).astype(x.dtype)

    return rotated(heads[0]), rotated(heads[1]), heads[2]


def _lengthened(x: Expr, axis: int, length: Size) -> Expr:
    """`x`, cut or filled with zeros to that length."""
    sizes = x.sizes()
    zeros = x.ops.filled([*sizes[:axis], length, *sizes[axis + 1 :]], 0, x.dtype)
    return x.ops.concat([x, zeros], axis).along(axis, slice(0, length))


def _decode(heads: Heads, cache: _Cache, step: Expr, mask: Expr | None) -> tuple[Expr, Expr]:
    """Stores each row's one new key and value at its `step`, and attends to all up to there.

    A row with a negative step is idle. Later steps may hold anything, even NaN.
    """
    q, *new = heads
    step, room = per_sequence(step), cache.stored.size(3)
    k, v = (cache.steps.equal(step).where(*pair) for pair in zip(new, cache.read(), strict=True))
    seen = [(cache.steps <= step).where(x, 0) for x in (k, v)]
    bias = mask and _lengthened(mask[: cache.batch], 3, room)
    visible = q.ops.iota(room) <= step
    return attend_wide(q, *seen, bias=bias, visible=visible).out, cache.holding(k, v)


@formula(
    "masked_multihead_attention",
    """masked_multihead_attention: x cache_kv bias src_mask cum_offsets sequence_lengths
    rotary_tensor beam_cache_offset qkv_out_scale out_shift out_smooth
    -> out cache_kv_out beam_cache_offset_out""",
    widens=False,
)
def masked_multihead_attention(
    x: Expr,
    stored: Expr,
    bias: Expr | None,
    mask: Expr | None,
    offsets: Expr | None,
    lengths: Expr | None,
    angles: Expr | None,
    beams: Expr | None,
    scales: Expr | None,
    shift: Expr | None,
    smooth: Expr | None,
    *,
    rotary_emb_dims: int = 0,
    use_neox_rotary_style: bool = False,
    out_scale: float = -1,
    quant_round_type: int = 1,
    quant_max_bound: float = 127,
    quant_min_bound: float = -127,
) -> tuple[Expr, Expr, None]:
    """One step. Without the rows' lengths so far, the mask has a column for each and one more."""
    refuse_unless(not (offsets or beams), "it takes 'cum_offsets' or 'beam_cache_offset'")
    step = lengths or (mask and x.ops.tensor(mask.size(3) - 1))
    refuse_unless(step, "it needs 'sequence_lengths' or 'src_mask' to tell the step")
    assert step is not None
    batch, (_, _, key_heads, _, size) = x.size(0), stored.shape
    cache, qkv = _Cache(stored, batch), x.merge_axes(1, x.rank)[:, None]
    if scales is not None:
        qkv = qkv.astype(scales.dtype) * scales.ravel()
    heads = _split(plus(qkv.astype(stored.dtype), bias and bias.ravel()), key_heads, size)
    if rotary_emb_dims and angles:
        tables = angles.ravel()[: batch * (2 * size)].reshape([2, -1, 1, 1, size])
        heads = _rotated(heads, tables[0], tables[1], rotary_emb_dims, use_neox_rotary_style)
    out, stored = _decode(heads, cache, step, mask)
    out = out.merge_axes(1, 4)
    if shift and smooth:
        out = (out + shift) * smooth
    if out_scale > 0:
        scaled = wide(out) * (quant_max_bound * out_scale)
        whole = round_away(scaled) if quant_round_type else scaled.round()
        out = whole.clip(quant_min_bound, quant_max_bound).astype("int8")
    return out, stored, None


class _Layer(NamedTuple):
    scale: Expr
    shift: Expr | None
    qkv_weight: Expr
    qkv_bias: Expr | None
    cache: Expr | None
    prefix: Expr | None
    out_weight: Expr
    out_bias: Expr | None
    ffn_scale: Expr
    ffn_shift: Expr | None
    up_weight: Expr
    up_bias: Expr | None
    down_weight: Expr
    down_bias: Expr | None


def _read_prompt(
    heads: Heads, layer: _Layer, lengths: Expr | None, mask: Expr | None, causal: bool
) -> tuple[Expr, Expr | None]:
    """Attends within the prefix and the prompt, which then begin the cache."""
    q, k, v = heads
    if layer.prefix is not None:
        prefix = layer.prefix.moveaxis(2, 3)
        k, v = q.ops.concat([prefix[0], k], 1), q.ops.concat([prefix[1], v], 1)
    if causal:
        out = attend_wide(q, k, v, visible=up_to_diagonal(q, k, 0)).out
    else:
        out = attend_wide(q, k, v, bias=mask).out
    if layer.cache is None:
        return out, None
    cache, room = _Cache(layer.cache, q.size(0)), layer.cache.size(3)
    end = k.size(1) if lengths is None else per_sequence(lengths) + (k.size(1) - q.size(1))
    pairs = zip((k, v), cache.read(), strict=True)
    k, v = ((cache.steps < end).where(_lengthened(new, 1, room), old) for new, old in pairs)
    return out, cache.holding(k, v)


def _take_step(
    heads: Heads, stored: Expr, lengths: Expr | None, time_step: Expr, mask: Expr | None
) -> tuple[Expr, Expr]:
    """A row of length 0 is idle, and the mask never hides the new token."""
    step = per_sequence(time_step if lengths is None else (lengths > 0).where(lengths, -1))
    if mask is not None:
        mask = mask[: heads[0].size(0)]
        mask = (mask.positions(3) < step).where(mask, 0)
    return _decode(heads, _Cache(stored, heads[0].size(0)), step, mask)


@formula("fused_multi_transformer", widens=False)
def fused_multi_transformer(
    x: Expr,
    *rest: Any,
    pre_layer_norm: bool,
    epsilon: float,
    act_method: str,
    rotary_emb_dims: int,
    trans_qkvw: bool,
    ring_id: int,
    residual_alpha: float = 1,
    norm_type: str = "layernorm",
    use_neox_rotary_style: bool = True,
    gqa_group_size: int = -1,
    causal: bool = True,
) -> tuple[list[Expr] | None, Expr]:
    """A whole stack of layers, on a prompt or, with `time_step`, on one more token.

    On a prompt, Paddle 3's kernel is always causal, and reads neither the mask nor the prefixes.
    """
    (angles, beams, time_step, lengths, mask), per_layer = rest[6:11], (*rest[:6], *rest[11:])
    count = len(per_layer[0])
    layers = [_Layer(*each) for each in zip(*(w or [None] * count for w in per_layer), strict=True)]
    refuse_unless(ring_id == -1, "it sums over the ranks of a job; export it from one device")
    refuse_unless(not beams, "it takes 'beam_offset'")
    is_plain = residual_alpha == 1 and not (causal and layers[0].prefix)
    refuse_unless(is_plain, "Paddle's kernel would ignore its 'residual_alpha' or 'pre_caches'")
    shape = layers[0].qkv_weight.shape
    *_, heads_per_part, size = shape[:-1] if trans_qkvw else shape
    key_heads = gqa_group_size if gqa_group_size > 0 else heads_per_part
    refuse_unless(key_heads > 0 and size > 0, "its weights must have static shapes")
    is_token = None
    if lengths and not time_step:
        is_token = x.positions(1) < lengths.astype("int64").reshape([-1, 1, 1])

    def without_padding(y: Expr) -> Expr:
        return y if is_token is None else is_token.where(y, 0)

    def norm(y: Expr, scale: Expr, shift: Expr | None) -> Expr:
        if norm_type == "layernorm":
            return y.layer_norm(scale, shift, epsilon=epsilon, begin_norm_axis=2)
        return y.fused_rms_norm_quant(None, None, scale, shift, epsilon=epsilon, begin_norm_axis=2)

    def residual(
        y: Expr, block: Callable[[Expr, _Layer], Expr], layer: _Layer, *affine: Any
    ) -> Expr:
        if pre_layer_norm:
            return y + block(norm(y, *affine), layer)
        return norm(y + block(y, layer), *affine)

    def attention(y: Expr, layer: _Layer) -> Expr:
        weight = layer.qkv_weight
        matrix = weight.merge_axes(*((0, weight.rank - 1) if trans_qkvw else (1, weight.rank)))
        qkv = y.matmul(matrix, transpose_y=trans_qkvw)
        qkv = plus(qkv, layer.qkv_bias and layer.qkv_bias.ravel())
        heads = _split(without_padding(qkv), key_heads, size)
        if rotary_emb_dims and angles:
            tables = angles[:, : x.size(0), :, : x.size(1)].moveaxis(2, 3)
            heads = _rotated(heads, tables[0], tables[1], rotary_emb_dims, use_neox_rotary_style)
        if time_step and layer.cache:
            out, cache = _take_step(heads, layer.cache, lengths, time_step, mask)
        else:
            out, cache = _read_prompt(heads, layer, lengths, mask, causal)
        caches.extend(filter(None, [cache]))
        return plus(out.merge_axes(2, 4) @ layer.out_weight, layer.out_bias)

    def feed_forward(y: Expr, layer: _Layer) -> Expr:
        hidden = (y @ layer.up_weight).fused_bias_act(layer.up_bias, act_method=act_method)
        return plus(hidden @ layer.down_weight, layer.down_bias)

    out, caches = x, list[Expr]()
    for layer in layers:
        out = residual(out, attention, layer, layer.scale, layer.shift)
        out = residual(out, feed_forward, layer, layer.ffn_scale, layer.ffn_shift)
    return caches or None, without_padding(out)


@formula(
    "",
    """fused_multi_transformer: X LnScale[] LnBias[] QKVW[] QKVBias[] CacheKV[] PreCaches[]
    RotaryPosEmb TimeStep SeqLengths SrcMask OutLinearW[] OutLinearBias[] FFNLnScale[] FFNLnBias[]
    FFN1Weight[] FFN1Bias[] FFN2Weight[] FFN2Bias[] -> CacheKVOut[] Out""",
    widens=False,
)
def legacy_fused_multi_transformer(
    *operands: Any,
    pre_layer_norm: bool = True,
    epsilon: float = 1e-5,
    act_method: str = "gelu",
    rotary_emb_dims: int = 0,
    trans_qkvw: bool = True,
    ring_id: int = -1,
) -> tuple[list[Expr] | None, Expr]:
    """Paddle 2's kernel goes by the mask, and takes no beams."""
    return fused_multi_transformer(
        *operands[:8],
        None,
        *operands[8:],
        pre_layer_norm=pre_layer_norm,
        epsilon=epsilon,
        act_method=act_method,
        rotary_emb_dims=rotary_emb_dims,
        trans_qkvw=trans_qkvw,
        ring_id=ring_id,
        causal=False,
    )
