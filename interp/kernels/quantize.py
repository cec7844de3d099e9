"""The order of the float32 operations is Paddle's, since it decides which way near ties round."""

from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.quantize import FLOAT8_GRIDS, TIES_TO_EVEN, largest_level
from xpir.interp.registry import Remember, kernel

Results = tuple[Array | None, ...]

_LINEAR_MOVING_RATE = 0.9


def spread(scale: Array, x: Array, axis: int | None) -> Array:
    """One scale, or one for each channel of `x` on `axis`, in a shape that broadcasts."""
    if axis is None:
        return scale.ravel()[0, ...]
    return scale.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim))


def peak(x: Array, axis: int | None = None) -> Array:
    others = tuple(other for other in range(x.ndim) if axis is None or other != axis % x.ndim)
    return np.abs(x).max(others, initial=0).reshape(-1)


def levels(x: Array, scale: Array, top: int, round_type: int) -> Array:
    factor = top * (1 / np.where(scale <= 1e-30, scale + 1e-6, scale))
    if round_type != TIES_TO_EVEN:
        exact = factor * x.clip(-scale, scale)
        whole = np.trunc(exact)
        return whole + np.trunc(2 * (exact - whole))
    if top in FLOAT8_GRIDS:
        import ml_dtypes

        grid = getattr(ml_dtypes, FLOAT8_GRIDS[top])
        return np.clip(factor * x, -top, top).astype(grid).astype(x.dtype)
    return np.rint(factor * x).clip(-top - 1, top)


def fake_quantize(x: Array, scale: Array, op: pd_op.FakeQuantizeOp) -> Array:
    scale, top = spread(scale, x, getattr(op, "quant_axis", None)), largest_level(op.bit_length)
    quantized = levels(x, scale, top, op.round_type)
    return quantized * scale / top if "dequantize" in op.name else quantized


def moving_average(
    x: Array, accum: Array | None, state: Array | None, rate: float
) -> tuple[Array, Array, Array]:
    """The new scale, state and accumulator."""
    assert accum is not None and state is not None
    state, accum = rate * state + 1, rate * accum + peak(x).reshape(())
    return accum / state, state, accum


@kernel(
    pd_op.FakeQuantizeAbsMaxOp,
    pd_op.FakeQuantizeDequantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxOp,
    fresh=True,
)
def fake_quantize_abs_max(x: Array, *, op: pd_op.FakeQuantizeOp) -> Results:
    scale = peak(x, getattr(op, "quant_axis", None))
    return fake_quantize(x, scale, op), scale


@kernel(pd_op.FakeQuantizeRangeAbsMaxOp)
def fake_quantize_range_abs_max(
    x: Array, scale: Array, _: Array | None, *, op: pd_op.FakeQuantizeRangeAbsMaxOp
) -> Results:
    if not op.is_test:
        raise ValueError("in training it reads its own last output; export the model for inference")
    return fake_quantize(x, scale, op), scale, np.zeros(op.window_size, scale.dtype)


@kernel(pd_op.FakeQuantizeMovingAverageAbsMaxOp, pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp)
def fake_quantize_moving_average_abs_max(
    x: Array,
    scale: Array,
    accum: Array | None,
    state: Array | None,
    *,
    op: pd_op.FakeQuantizeMovingAverageAbsMaxOp,
) -> Results:
    if not op.is_test:
        average, state, accum = moving_average(x, accum, state, op.moving_rate)
        scale = average.reshape(scale.shape)
    return fake_quantize(x, scale, op), scale, state, accum


@kernel(pd_op.QuantizeLinearOp)
def quantize_linear(
    x: Array,
    scale: Array,
    _: Array | None,
    accum: Array | None,
    state: Array | None,
    *,
    op: pd_op.QuantizeLinearOp,
) -> Results:
    axis = op.quant_axis if op.quant_axis >= 0 else None
    if not op.is_test and axis is None:
        average, state, accum = moving_average(x, accum, state, _LINEAR_MOVING_RATE)
        scale = average.reshape(scale.shape)
    elif not op.is_test:
        scale = peak(x, axis)
    y = x if op.only_observer else levels(x, spread(scale, x, axis), op.qmax, op.round_type)
    return y, state, accum, scale


@kernel(pd_op.DequantizeLinearOp)
def dequantize_linear(
    x: Array,
    scale: Array,
    _: Array | None,
    accum: Array | None,
    state: Array | None,
    *,
    op: pd_op.DequantizeLinearOp,
) -> Results:
    y = x.astype(scale.dtype, copy=False)
    if not op.only_observer:
        y = y * spread(scale, x, op.quant_axis if op.quant_axis >= 0 else None) / op.qmax
    return y, state, accum, scale


def unpacked_levels(weight: Array, bits: int, arch: int) -> Array:
    """The matrix of levels, from the order in which a GPU's tensor cores read them."""
    rows, per_word = weight.shape[1], 32 // bits
    stream = np.ascontiguousarray(weight).view(np.uint8)
    if bits == 4:
        stream = np.stack([stream & 15, stream >> 4], -1)
    # A word holds its even elements, then its odd ones; all are biased to be unsigned.
    stream = stream.reshape(-1, 2, per_word // 2).swapaxes(1, 2).astype(np.int16) - 2 ** (bits - 1)
    if arch == 70:
        return stream.reshape(rows, -1)
    # Neighbouring columns take turns, 64 rows at a time, and pairs of rows are dealt to 4 threads.
    columns = stream.reshape(-1, rows // 64, 16 // bits, 64).swapaxes(1, 2)
    return columns.reshape(-1, 4, per_word // 2, 2).swapaxes(1, 2).reshape(-1, rows).T


def _dequantized(weight: Array, scale: Array, op: Any) -> Array:
    if op.group_size != -1:
        scale = scale.repeat(op.group_size, 0)[: weight.shape[1]]
    return unpacked_levels(weight, int(op.weight_dtype.removeprefix("int")), op.arch) * scale


@kernel(pd_op.WeightOnlyLinearOp, fresh=True)
def weight_only_linear(
    x: Array, weight: Array, bias: Array | None, scale: Array, *, op: Any, memo: Remember
) -> Array:
    product = x @ memo(_dequantized, weight, scale, op)
    return product if bias is None else product + bias
