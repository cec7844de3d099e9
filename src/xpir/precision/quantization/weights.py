"""Rounds a layer's weights so that its result changes least, and corrects its bias."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.passes.quantize.encodings import Encoding, QuantizedLayer, Range, shortened
from xpir.passes.quantize.layers import Layer
from xpir.passes.quantize.saturation import PAIR_TOP, partners
from xpir.precision.quantization.channelwise import Channelwise
from xpir.precision.quantization.statistics import BLOCK, LayerStatistics

_DAMPING = 0.01
_BATCH = 64
"""The errors of this many columns reach the later ones in one matrix product."""
_LARGEST_BIAS = 2**30
"""In steps of the accumulator, which is an int32."""
_LEAST_STEP = 1e-15
_STEP_BITS = 5
"""With steps of so few digits, float32 holds any sum of up to half a million levels exactly."""
_FEW_COLUMNS, _STEPS_TRIED = 64, 8
"""The error of a short row depends on luck, so several steps are tried for it."""


def fit_layer(
    layer: Layer,
    statistics: LayerStatistics,
    input: Range | None,
    encoding: Encoding,
    output_gains: Array,
) -> QuantizedLayer:
    """`output_gains` are those that its steps will be multiplied by."""
    matrices = layer.matrices(layer.weight).astype(np.float64)
    groups, rows, columns = matrices.shape

    def by_column(channels: Array) -> Array:
        return channels.repeat(layer.taps).reshape(groups, columns)

    def by_output(array: Array) -> Array:
        return array.reshape(layer.bias.size, -1)

    def by_row(outputs: Array) -> Array:
        return outputs.repeat(groups * rows // outputs.size).reshape(groups, rows, 1)

    pixels, channelwise = statistics.input.pixels, statistics.channelwise
    gains, offsets, misses = np.ones_like(pixels[0]), np.zeros_like(pixels[0]), 0 * pixels[:1]
    if input:
        gains = gains if input.gains is None else input.gains
        offsets = input.adjusted(offsets)
        misses = channelwise.quantized(pixels, input, encoding) - input.adjusted(pixels)
    matrices /= by_column(gains)[:, None]

    others = np.zeros_like(matrices)
    steps = np.maximum(by_output(np.abs(matrices)).max(1) / encoding.top, _LEAST_STEP)
    if input and encoding.is_integer:
        others = layer.matrices(partners(layer.op, layer.from_matrices(matrices)))
        steps = np.maximum(steps, by_output(np.abs(matrices + others)).max(1) / PAIR_TOP)
        steps = np.maximum(steps, np.abs(layer.bias) / (input.step * _LARGEST_BIAS))

    blocks = [slice(start, start + BLOCK) for start in range(0, columns, BLOCK)]
    noise, hessians = by_column(channelwise.squares(misses) / len(misses)), list[Array]()
    for block in blocks:
        scales = by_column(gains)[:, block]
        covariance = statistics.covariance(block.start) * scales[:, :, None] * scales[:, None, :]
        hessians.append(_damped(covariance, noise[:, block], statistics.patch_count))
    roundings = [FittedRounding(hessian, encoding, channelwise) for hessian in hessians]

    def rounded(steps: Array) -> Array:
        exact = matrices / by_row(steps)
        low, high = _bounds(exact, others / by_row(steps), encoding)
        parts = [
            rounding(exact[..., at], low[..., at], high[..., at])
            for at, rounding in zip(blocks, roundings, strict=True)
        ]
        return np.concatenate(parts, 2)

    def errors(levels: Array, steps: Array) -> Array:
        change = levels * by_row(steps) - matrices
        return by_output(change @ hessians[0] * change).sum(1)

    candidates = _steps_from(steps, output_gains, encoding)
    levels = rounded(steps := next(candidates))
    if columns <= _FEW_COLUMNS:
        least = errors(levels, steps)
        for other_steps in islice(candidates, _STEPS_TRIED - 1):
            found = errors(other_levels := rounded(other_steps), other_steps)
            levels = np.where(by_row(is_better := found < least), other_levels, levels)
            steps, least = np.where(is_better, other_steps, steps), np.minimum(found, least)

    mean = statistics.mean_patch * by_column(gains)
    seen = mean + by_column(offsets + misses.mean(0))
    drift = np.einsum("grc,gc->gr", levels * by_row(steps), seen)
    drift -= np.einsum("grc,gc->gr", matrices, mean)
    # Each pixel of a transposed convolution's result meets only some of the taps.
    spread = math.prod(layer.op.strides) if isinstance(layer.op, pd_op.TransposedOp) else 1
    bias = layer.bias - by_output(drift).sum(1) / spread
    if input and encoding.is_integer:  # integer kernels would round it so anyway
        unit = steps.astype(np.float64) * input.step
        bias = np.rint(bias / unit) * unit
    levels = np.ascontiguousarray(layer.from_matrices(levels), np.float32)
    return QuantizedLayer(levels, steps, bias.astype(np.float32), input)


def _steps_from(least: Array, output_gains: Array, encoding: Encoding) -> Iterator[Array]:
    """Ever larger steps. For a CPU, their products with the gains are short."""
    while True:
        if encoding.is_for_cpu:
            least = shortened(least * output_gains, _STEP_BITS, np.ceil) / output_gains
        yield least.astype(np.float32)
        least = least * (1.001 if encoding.is_for_cpu else 1.03)


def _bounds(exact: Array, others: Array, encoding: Encoding) -> tuple[Array, Array]:
    """The least and the largest level of each weight. Partners share what room they leave."""
    if not others.any():
        top = np.broadcast_to(encoding.top, exact.shape)
        return -top, top
    low, high = (
        np.rint((PAIR_TOP + np.maximum(sign * exact, 0) - np.maximum(sign * others, 0)) / 2)
        for sign in (-1, 1)
    )
    return -np.minimum(low, encoding.top), np.minimum(high, encoding.top)


def _damped(covariance: Array, noise: Array, count: int) -> Array:
    """The fewer patches there were for its size, the less its correlations are trusted."""
    size = covariance.shape[1]
    variances = np.maximum(np.einsum("gii->gi", covariance), 0)
    usual = variances.mean(1, keepdims=True)
    doubt = size / count
    added = noise + doubt * variances + (_DAMPING + doubt / 10) * usual
    return covariance + np.where(usual > 0, added, 1)[:, :, None] * np.eye(size)


class FittedRounding:
    """Rounds a column at a time, and lets the later ones make up for it, as GPTQ does."""

    def __init__(self, hessian: Array, encoding: Encoding, channelwise: Channelwise) -> None:
        """`hessian` is [groups, columns, columns]."""
        self._encoding, self._channelwise = encoding, channelwise
        self._order = order = np.argsort(np.einsum("gii->i", hessian), kind="stable")
        # With H = L Lᵀ, the error is the sum of squares of (levels - exact) L. The last column's
        # term holds that column alone, and each one before it adds one more.
        factor = np.linalg.cholesky(hessian.take(order, 1).take(order, 2))
        factor /= np.einsum("gii->gi", factor).copy()[:, None, :]
        self._factor = np.ascontiguousarray(factor, np.float32)

    def __call__(self, exact: Array, low: Array, high: Array) -> Array:
        """`exact` is [groups, rows, columns], in steps, as are its bounds."""
        factor, order = self._factor, self._order
        given = [np.ascontiguousarray(a.mT, np.float32).take(order, 1) for a in (exact, low, high)]
        levels, errors, aims = np.empty_like(given[0]), np.zeros_like(given[0]), given[0].copy()
        for end in range(len(order), 0, -_BATCH):
            start = max(end - _BATCH, 0)
            if end < len(order):
                aims[:, start:end] += factor[:, end:, start:end].mT @ errors[:, end:]
            self._round_columns([levels, errors, aims, *given], start, end)
        return levels.take(np.argsort(order), 1).mT

    def _round_columns(self, arrays: list[Array], start: int, end: int) -> None:
        if self._encoding.is_integer and (compiled := self._channelwise.compiled):
            compiled.round_columns(arrays, self._factor, start, end)
            return
        levels, errors, aims, exact, low, high = arrays
        for column in reversed(range(start, end)):
            owed = self._factor[:, None, column + 1 : end, column] @ errors[:, column + 1 : end]
            aim = (aims[:, column] + owed[:, 0]).clip(low[:, column], high[:, column])
            levels[:, column] = self._encoding.nearest(aim)
            errors[:, column] = exact[:, column] - levels[:, column]
