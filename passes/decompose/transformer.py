"""Decompositions of the small fused ops of transformers."""

import math
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.shapes import axis_of
from xpir.passes.decompose.common import plus, round_away
from xpir.passes.decompose.registry import decomposition
from xpir.passes.decompose.seeded import dropped, hashed, new_seed


def _feature(parameter: Expr, x: Expr, axis: int) -> Expr:
    """A parameter, in the shape of the axes of `x` from `axis` on."""
    parameter = parameter.astype(x.dtype)
    return parameter.ravel() if axis == x.rank - 1 else parameter.reshape_to(x.sizes()[axis:])


def _rms_norm(x: Expr, scale: Expr | None, axis: int, epsilon: float) -> tuple[Expr, Expr]:
    axes = list(range(axis, x.rank))
    inverse = ((x * x).mean(axes, keepdim=True) + epsilon).rsqrt()
    out = x * inverse
    return out if scale is None else out * _feature(scale, x, axis), inverse.squeeze(axes)


@decomposition(pd_op.RmsNormOp)
def rms_norm(
    x: Expr, scale: Expr | None, *, normalized_shape: tuple[int, ...], epsilon: float
) -> tuple[Expr, Expr]:
    return _rms_norm(x, scale, x.rank - len(normalized_shape), epsilon)


@decomposition(pd_op.FusedRmsNormExtOp)
def fused_rms_norm_ext(x: Expr, scale: Expr, *, epsilon: float) -> tuple[Expr, Expr]:
    out, inverse = _rms_norm(x, scale, x.rank - 1, epsilon)
    return out, inverse.ravel()


def _quantized(x: Expr, op: pd_op.QuantizingOp) -> Expr:
    if op.quant_scale <= 0:
        return x
    scaled = x * (op.quant_max_bound * op.quant_scale)
    whole = round_away(scaled) if op.quant_round_type else scaled.round()
    return whole.clip(op.quant_min_bound, op.quant_max_bound).astype("int8")


def _summed(x: Expr, bias: Expr | None, residual: Expr | None, axis: int) -> Expr:
    """Paddle's kernels read the bias only along with a residual."""
    if residual is None:
        return x
    x = x + residual.astype(x.dtype)
    return x if bias is None else x + _feature(bias, x, axis)


@decomposition(pd_op.FusedRmsNormQuantOp)
def fused_rms_norm_quant(
    x: Expr,
    bias: Expr | None,
    residual: Expr | None,
    scale: Expr,
    shift: Expr | None,
    *,
    op: pd_op.FusedRmsNormQuantOp,
) -> tuple[Expr, ...]:
    axis = axis_of(op.begin_norm_axis, x.rank)
    summed = _summed(x, bias, residual, axis)
    out, inverse = _rms_norm(summed, scale, axis, op.epsilon)
    return _quantized(plus(out, shift and _feature(shift, x, axis)), op), summed, inverse


@decomposition(pd_op.FusedBiasResidualLayernormOp)
def fused_bias_residual_layernorm(
    x: Expr,
    bias: Expr | None,
    residual: Expr | None,
    scale: Expr | None,
    shift: Expr | None,
    *,
    op: pd_op.FusedBiasResidualLayernormOp,
) -> tuple[Expr, ...]:
    axis = axis_of(op.begin_norm_axis, x.rank)
    summed = _summed(x, bias, residual and residual * op.residual_alpha, axis)
    affine = [each and each.ravel() for each in (scale, shift)]
    out, mean, variance = x.ops.op(
        "layer_norm", summed, *affine, epsilon=op.epsilon, begin_norm_axis=axis
    )
    out = summed if residual and not any(affine) else _quantized(out, op)
    spread = (variance + op.epsilon).rsqrt() if op.quant_scale > 0 else variance
    return out, summed, mean.ravel(), spread.ravel()


@decomposition(pd_op.FusedBiasActOp)
def fused_bias_act(
    x: Expr,
    bias: Expr | None,
    scales: Expr | None,
    shift: Expr | None,
    smooth: Expr | None,
    *,
    op: pd_op.FusedBiasActOp,
) -> Expr:
    if x.dtype == "int32" and scales is not None:
        x = x.astype(scales.dtype) * scales.ravel()
    x = plus(x, bias and bias.ravel())
    if op.act_method == "geglu":
        half = x.size(-1) // 2
        out = x[..., :half].gelu() * x[..., half:]
    else:
        out = x.ops.op(op.act_method, x)[0]
    out = plus(out, shift)
    return _quantized(out if smooth is None else out * smooth, op)


def residual_norm(kept: Expr, residual: Expr, *affine: Expr | None, epsilon: float) -> list[Expr]:
    """The sum, its layer norm and its statistics."""
    summed, last = kept + residual, kept.rank - 1
    normal = kept.ops.op("layer_norm", summed, *affine, epsilon=epsilon, begin_norm_axis=last)
    return [summed, *normal]


@decomposition(pd_op.FusedBiasDropoutResidualLayerNormOp)
def fused_bias_dropout_residual_layer_norm(
    x: Expr,
    residual: Expr,
    bias: Expr | None,
    *affine: Expr | None,
    op: pd_op.FusedBiasDropoutResidualLayerNormOp,
) -> tuple[Expr, ...]:
    kept, mask = x.ops.op(
        "dropout",
        plus(x, bias),
        p=op.dropout_rate,
        is_test=not op.is_random,
        mode=op.dropout_implementation,
        seed=op.dropout_seed,
        fix_seed=op.dropout_fix_seed,
    )
    if not op.is_random:
        mask = x.full_like(1, dtype="int32")
    summed, out, mean, variance = residual_norm(kept, residual, *affine, epsilon=op.ln_epsilon)
    return out, summed, mask, mean.ravel(), variance.ravel()


def seeded_dropout(op: pd_op.FusedDropoutAddOp, x: Expr, seed: Expr) -> Expr:
    upscales = op.mode == "upscale_in_train"
    if not op.is_random:
        return x if upscales else x * (1 - op.p)
    kept = dropped(x, op.p, seed)
    return kept / (1 - op.p) if upscales and op.p < 1 else kept


@decomposition(pd_op.FusedDropoutAddOp)
def fused_dropout_add(
    x: Expr, y: Expr, given: Expr | None, *, op: pd_op.FusedDropoutAddOp
) -> tuple[Expr, Expr]:
    if given is None and op.fix_seed:
        given = x.ops.number(op.seed, "int64")
    seed = new_seed(x.ops, op.is_random, given)
    return seeded_dropout(op, x, seed) + y, seed


def _sines_and_cosines(
    q: Expr, sin: Expr | None, cos: Expr | None, positions: Expr | None, op: Any
) -> list[Expr]:
    """Each as [batch or 1, length, size]."""
    length, size = q.size(0 if op.time_major else 1), q.size(3)
    if sin is None or cos is None:
        exponents = (q.ops.iota(size) // 2 * 2).astype(q.dtype) / q.like(size)
        steps = q.ops.iota(length)[None] if positions is None else positions
        angles = steps.astype(q.dtype)[..., None] / op.rotary_emb_base**exponents
        return [angles.sin(), angles.cos()]
    tables = [x.astype(q.dtype) if x.rank == 2 else x.squeeze([0, 2]) for x in (sin, cos)]
    return [x[None, :length] if positions is None else x.take(positions, 0) for x in tables]


def _quarter_turn(x: Expr, neighbours: bool) -> Expr:
    if neighbours:
        return x.ops.stack([-x[..., 1::2], x[..., ::2]], axis=4).merge_axes(3, 5)
    half = x.size(3) // 2
    return x.ops.concat([-x[..., half:], x[..., :half]], 3)


@decomposition(pd_op.FusedRotaryPositionEmbeddingOp)
def fused_rotary_position_embedding(
    q: Expr, k: Expr | None, v: Expr | None, *angles: Any, op: pd_op.FusedRotaryPositionEmbeddingOp
) -> tuple[Expr | None, ...]:
    sin, cos = (
        (x.moveaxis(0, 1) if op.time_major else x)[:, :, None]
        for x in _sines_and_cosines(q, *angles, op=op)
    )
    return tuple(
        x and x * cos + _quarter_turn(x, op.use_neox_rotary_style) * sin for x in (q, k, v)
    )


@decomposition(pd_op.FusedSoftmaxMaskOp)
def fused_softmax_mask(x: Expr, mask: Expr) -> Expr:
    return (x + mask.astype(x.dtype)).softmax()


@decomposition(pd_op.FusedSoftmaxMaskUpperTriangleOp)
def fused_softmax_mask_upper_triangle(x: Expr) -> Expr:
    return (x.positions(3) <= x.positions(2)).where(x, -math.inf).softmax()


@decomposition(pd_op.TopPSamplingOp)
def top_p_sampling(
    x: Expr, ps: Expr, threshold: Expr | None, seeds: Expr | None, *, op: pd_op.TopPSamplingOp
) -> tuple[Expr, ...]:
    """Finds where a uniform draw falls among the running sums of the sorted probabilities."""

    def count(condition: Expr) -> Expr:
        return condition.astype("int64").sum([1], keepdim=True)

    ops, rows = x.ops, x.size(0)
    if seeds is not None:
        draws = hashed(ops.filled([rows, 1], 0, "int64"), seeds.astype("int64").reshape([-1, 1]))
    elif op.seed >= 0:
        draws = hashed(ops.iota(rows)[:, None], ops.number(op.seed % 2**31, "int64"))
    else:
        draws = ops.uniform([rows, 1], 0.0, 1.0, dtype="float32")
    ordered, ids = ops.op("argsort", x, axis=1, descending=True)
    sums, mass = ordered.cumsum(1), ps.astype(x.dtype).reshape([-1, 1])
    floor = ops.number(0, x.dtype) if threshold is None else threshold.reshape([-1, 1])
    last = (count((ordered >= floor.astype(x.dtype)) & (ordered > 0)) - 1).maximum(0)
    if op.mode != "truncated":
        last = last.minimum(count(sums < mass))
        mass = sums.take_along_axis(last, axis=1)
    chosen = count(sums < draws.astype(x.dtype) * mass).minimum(last)
    top = max(op.k, 0)
    picked = (each.take_along_axis(chosen, axis=1) for each in (ordered, ids))
    return *picked, ordered[:, :top], ids[:, :top]
