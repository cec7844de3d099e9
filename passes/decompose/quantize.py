"""Decompositions of the ops that simulate integer arithmetic."""

import math
from typing import Any, TypeAlias

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.types import Ints
from xpir.dialects.pd_op.quantize import TIES_TO_EVEN, largest_level
from xpir.passes.decompose.common import affine, floating, largest, per_channel, plus, round_away
from xpir.passes.decompose.registry import CannotDecompose, decomposition

Results: TypeAlias = tuple[Expr | None, ...]

_FLOAT8 = {448: (3, -6), 57344: (2, -14)}
"""Paddle takes these largest levels to mean float8, with this many bits and least exponent."""
_LINEAR_MOVING_RATE = 0.9
_DEQUANTIZING = (
    pd_op.FakeQuantizeDequantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxOp,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp,
)


def _spread(scale: Expr, x: Expr, axis: int | None) -> Expr:
    """One scale, or one for each channel on `axis`, in a shape that broadcasts against `x`."""
    return x.like(scale.ravel()[0] if axis is None else per_channel(scale, x, axis))


def _peak(x: Expr, axis: int | None = None) -> Expr:
    if axis is None:
        return largest(x.abs(), [], 0)[None]
    others = [other for other in range(x.rank) if other != axis % x.rank]
    return largest(x.abs(), others, 0) if others else x.abs()


def _levels(x: Expr, scale: Expr, top: int, round_type: int) -> Expr:
    factor = 1 / (scale <= 1e-30).where(scale + 1e-6, scale) * top
    if round_type != TIES_TO_EVEN:
        return round_away(factor * x.maximum(-scale).minimum(scale))
    if top not in _FLOAT8:
        return (factor * x).round().clip(-top - 1.0, float(top))
    bits, least = _FLOAT8[top]
    exact = (factor * x).clip(-float(top), float(top))
    step = 2 ** (exact.abs().log2().floor().maximum(least) - bits)
    return (exact / step).round() * step


def _fake_quantize(x: Expr, scale: Expr, op: pd_op.FakeQuantizeOp, axis: int | None = None) -> Expr:
    scale, top = _spread(scale, x, axis), largest_level(op.bit_length)
    levels = _levels(x, scale, top, op.round_type)
    return levels * scale / top if isinstance(op, _DEQUANTIZING) else levels


def _moving_average(
    x: Expr, accum: Expr | None, state: Expr | None, rate: float
) -> tuple[Expr, Expr, Expr]:
    """The new scale, state and accumulator."""
    assert accum is not None and state is not None
    state, accum = affine(state, rate, 1), accum * rate + accum.like(largest(x.abs(), [], 0))
    return accum / state, state, accum


@decomposition(
    pd_op.FakeQuantizeAbsMaxOp,
    pd_op.FakeQuantizeDequantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxOp,
)
def fake_quantize_abs_max(x: Expr, *, op: pd_op.FakeQuantizeOp) -> Results:
    axis = op.quant_axis if isinstance(op, pd_op.ChannelWiseFakeQuantizeOp) else None
    scale = _peak(x, axis)
    return _fake_quantize(x, scale, op, axis), scale


@decomposition(pd_op.FakeQuantizeRangeAbsMaxOp)
def fake_quantize_range_abs_max(
    x: Expr, scale: Expr, _: Expr | None, *, op: pd_op.FakeQuantizeRangeAbsMaxOp
) -> Results:
    if not op.is_test:
        raise CannotDecompose(
            "in training it reads its own last output; export the model for inference"
        )
    return _fake_quantize(x, scale, op), scale, x.ops.filled([op.window_size], 0, scale.dtype)


@decomposition(
    pd_op.FakeQuantizeMovingAverageAbsMaxOp, pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp
)
def fake_quantize_moving_average_abs_max(
    x: Expr,
    scale: Expr,
    accum: Expr | None,
    state: Expr | None,
    *,
    op: pd_op.FakeQuantizeMovingAverageAbsMaxOp,
) -> Results:
    if not op.is_test:
        average, state, accum = _moving_average(x, accum, state, op.moving_rate)
        scale = average.reshape_to(scale.sizes())
    return _fake_quantize(x, scale, op), scale, state, accum


@decomposition(pd_op.MovingAverageAbsMaxScaleOp)
def moving_average_abs_max_scale(
    x: Expr, accum: Expr | None, state: Expr | None, *, moving_rate: float, is_test: bool
) -> Results:
    if not is_test:
        scale, state, accum = _moving_average(x, accum, state, moving_rate)
    else:  # Paddle leaves the scale unwritten, so it holds what training last made it
        scale = x.like(0) if accum is None or state is None else accum / state
    return x, scale.reshape_to([1]), state, accum


@decomposition(pd_op.FakeDequantizeMaxAbsOp)
def fake_dequantize_max_abs(x: Expr, scale: Expr, *, max_range: float) -> Expr:
    x = scale.like(x)
    return x * _spread(scale, x, None) / max_range


@decomposition(pd_op.FakeChannelWiseDequantizeMaxAbsOp)
def fake_channel_wise_dequantize_max_abs(
    x: Expr, scales: list[Expr], *, quant_bits: Ints, quant_axis: int, x_num_col_dims: int
) -> Expr:
    """With two scales `x` is a layer's output, and the second scale is that of its input."""
    channels, *overall = scales
    x = channels.like(x)
    scaled = x * _spread(channels, x, x_num_col_dims if overall else quant_axis)
    for scale in overall:
        scaled = scaled * _spread(scale, x, None)
    return scaled / math.prod(map(largest_level, quant_bits[: len(scales)]))


@decomposition(pd_op.QuantizeLinearOp)
def quantize_linear(
    x: Expr,
    scale: Expr,
    _: Expr | None,
    accum: Expr | None,
    state: Expr | None,
    *,
    op: pd_op.QuantizeLinearOp,
) -> Results:
    x, axis = floating(x), op.quant_axis if op.quant_axis >= 0 else None
    if not op.is_test and axis is None:
        average, state, accum = _moving_average(x, accum, state, _LINEAR_MOVING_RATE)
        scale = average.reshape_to(scale.sizes())
    elif not op.is_test:
        scale = _peak(x, axis)
    y = x if op.only_observer else _levels(x, _spread(scale, x, axis), op.qmax, op.round_type)
    return y, state, accum, scale


@decomposition(pd_op.DequantizeLinearOp)
def dequantize_linear(
    x: Expr,
    scale: Expr,
    _: Expr | None,
    accum: Expr | None,
    state: Expr | None,
    *,
    op: pd_op.DequantizeLinearOp,
) -> Results:
    y = scale.like(x)
    if not op.only_observer:
        y = y * _spread(scale, y, op.quant_axis if op.quant_axis >= 0 else None) / op.qmax
    return y, state, accum, scale


def _unpacked_levels(weight: Expr, bits: int, arch: int) -> Expr:
    """The matrix of levels, from the order in which a GPU's tensor cores read them."""
    rows, per_word = weight.size(1), 32 // bits
    stream = weight.astype("int32") % 256
    if bits == 4:
        stream = weight.ops.stack([stream % 16, stream // 16], axis=-1)
    # A word holds its even elements, then its odd ones; all are biased to be unsigned.
    stream = stream.reshape([-1, 2, per_word // 2]).moveaxis(1, 2) - 2 ** (bits - 1)
    if arch == 70:
        return stream.reshape([rows, -1])
    # Neighbouring columns take turns, 64 rows at a time, and pairs of rows are dealt to 4 threads.
    columns = stream.reshape([-1, rows // 64, 16 // bits, 64]).moveaxis(1, 2)
    columns = columns.reshape([-1, 4, per_word // 2, 2]).moveaxis(1, 2)
    return columns.reshape([-1, rows]).permute(1, 0)


def dequantized_weight(weight: Expr, scale: Expr, op: Any) -> Expr:
    """The matrix that `weight_only_linear` multiplies by."""
    if op.group_size != -1:
        scale = scale.repeat_interleave(repeats=op.group_size)[: weight.size(1)]
    bits = int(op.weight_dtype.removeprefix("int"))
    return scale.like(_unpacked_levels(weight, bits, op.arch)) * scale


@decomposition(pd_op.WeightOnlyLinearOp)
def weight_only_linear(
    x: Expr, weight: Expr, bias: Expr | None, scale: Expr, *, op: pd_op.WeightOnlyLinearOp
) -> Expr:
    return plus(x @ x.like(dequantized_weight(weight, scale, op)), bias and x.like(bias))
