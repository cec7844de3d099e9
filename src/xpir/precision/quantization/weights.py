"""Rounds a layer's weights so that its result changes least, and corrects its bias."""

import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.passes.quantize.encodings import Encoding, InputRange, QuantizedLayer
from xpir.passes.quantize.layers import Layer
from xpir.precision.quantization.statistics import BLOCK, InputStatistics

_DAMPING = 0.01
_BATCH = 64
"""The errors of this many columns reach the later ones in one matrix product."""
_LARGEST_BIAS = 2**30
"""In steps of the accumulator, which is an int32."""
_LEAST_STEP = 1e-15


def fit_layer(
    layer: Layer, statistics: InputStatistics, input: InputRange | None, encoding: Encoding
) -> QuantizedLayer:
    matrices = layer.matrices(layer.weight).astype(np.float64)
    groups, rows, columns = matrices.shape

    def by_column(channels: Array) -> Array:
        return channels.repeat(layer.taps).reshape(groups, columns)

    has_gains = input is not None and input.gains is not None
    gains = input.gains if input and has_gains else np.ones(layer.input_channels, np.float32)
    assert gains is not None
    matrices /= by_column(gains)[:, None]
    pixels = statistics.pixels * gains
    misses = input.rounded(pixels, encoding) - pixels if input else np.zeros_like(pixels[:1])

    peaks = np.abs(matrices).reshape(layer.bias.size, -1).max(1)
    steps = np.maximum(peaks / encoding.top, _LEAST_STEP)
    accumulates_integers = input is not None and encoding.is_integer
    if input and accumulates_integers:
        steps = np.maximum(steps, np.abs(layer.bias) / (input.step * _LARGEST_BIAS))
    steps = steps.astype(np.float32)
    row_steps = steps.repeat(groups * rows // steps.size).reshape(groups, rows, 1)

    levels, noise = matrices / row_steps, by_column(np.square(misses).mean(0))
    for start in range(0, columns, BLOCK):
        block = slice(start, start + BLOCK)
        scales = by_column(gains)[:, block]
        covariance = statistics.covariance(start) * scales[:, :, None] * scales[:, None, :]
        hessian = _damped(covariance, noise[:, block], statistics.patch_count)
        levels[:, :, block] = rounded_to_fit(levels[:, :, block], hessian, encoding)

    mean = statistics.mean_patch * by_column(gains)
    drift = np.einsum("grc,gc->gr", levels * row_steps, mean + by_column(misses.mean(0)))
    drift -= np.einsum("grc,gc->gr", matrices, mean)
    # Each pixel of a transposed convolution's result meets only some of the taps.
    spread = math.prod(layer.op.strides) if isinstance(layer.op, pd_op.TransposedOp) else 1
    bias = layer.bias - drift.reshape(steps.size, -1).sum(1) / spread
    if input and accumulates_integers:  # integer kernels would round it so anyway
        unit = steps.astype(np.float64) * input.step
        bias = np.rint(bias / unit) * unit
    levels = np.ascontiguousarray(layer.from_matrices(levels), np.float32)
    return QuantizedLayer(levels, steps, bias.astype(np.float32), input)


def _damped(covariance: Array, noise: Array, count: int) -> Array:
    """The fewer patches there were for its size, the less its correlations are trusted."""
    size = covariance.shape[1]
    variances = np.maximum(np.einsum("gii->gi", covariance), 0)
    usual = variances.mean(1, keepdims=True)
    doubt = size / count
    added = noise + doubt * variances + (_DAMPING + doubt / 10) * usual
    return covariance + np.where(usual > 0, added, 1)[:, :, None] * np.eye(size)


def rounded_to_fit(exact: Array, hessian: Array, encoding: Encoding) -> Array:
    """Rounds a column at a time, and lets the later ones make up for it, as GPTQ does.

    `exact` is [groups, rows, columns], in steps, and `hessian` is [groups, columns, columns].
    """
    order = np.argsort(np.einsum("gii->i", hessian), kind="stable")
    # With H = L Lᵀ, the error is the sum of squares of (levels - exact) L. The last column's term
    # holds that column alone, and each one before it adds one more.
    factor = np.linalg.cholesky(hessian[:, order[:, None], order])
    factor /= np.einsum("gii->gi", factor).copy()[:, None, :]
    exact = np.ascontiguousarray(exact[:, :, order].swapaxes(1, 2))
    levels, errors = np.empty_like(exact), np.zeros_like(exact)
    for end in range(len(order), 0, -_BATCH):
        start = max(end - _BATCH, 0)
        aims = exact[:, start:end] + factor[:, end:, start:end].swapaxes(1, 2) @ errors[:, end:]
        for column in reversed(range(start, end)):
            owed = factor[:, None, column + 1 : end, column] @ errors[:, column + 1 : end]
            aim = (aims[:, column - start] + owed[:, 0]).clip(-encoding.top, encoding.top)
            levels[:, column] = encoding.nearest(aim)
            errors[:, column] = exact[:, column] - levels[:, column]
    return levels.swapaxes(1, 2)[:, :, np.argsort(order)]
