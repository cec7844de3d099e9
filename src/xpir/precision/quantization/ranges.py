"""Chooses the range of a layer's input, and gains for its channels, by the error of its result."""

import math
from dataclasses import replace

import numpy as np

from xpir.dialects.core.types import Array
from xpir.passes.quantize.encodings import Encoding, InputRange
from xpir.passes.quantize.layers import Layer
from xpir.passes.quantize.rewriting import RELU6_TOP, relu6_before
from xpir.precision.quantization.statistics import InputStatistics

_STEPS = 255
_CUTS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5)
"""The shares of a channel's extreme at which it may be clipped."""
_MARGIN = 3.0
"""Unseen inputs pass the extremes by about this many deviations of the samples' own extremes."""
_DOUBT = 6.0
"""Ranges widen by this over the root of the number of pixels that were seen."""
_CLIPPING_WEIGHT = 16.0
"""Large values tend to be the ones that decide, so their errors count for more."""
_QUIET = 0.25
"""No channel gets an error below this share of the usual one: other inputs may wake it."""
_STRENGTHS = (1.0, 0.85, 0.7, 0.5)
"""The powers of full equalization that are tried."""
_WORTH_AN_OP = 1.5
"""Gains that need a multiplication of their own must divide the squared error by this."""
_FITTED_ROUNDING = 0.3
"""About what is left of the weights' squared error once their rounding is fitted."""
_FLOAT8_HEADROOM = 2.0
_TINY = 1e-12


def choose_range(
    layer: Layer, statistics: InputStatistics, encoding: Encoding, has_free_gains: bool
) -> InputRange:
    if not encoding.is_integer:  # its precision is relative, so only overflow matters
        peak = max(float(np.abs(statistics.extremes).max()), _TINY)
        return InputRange(_as_float32(_FLOAT8_HEADROOM * peak / encoding.top))
    chooser = _Chooser(layer, statistics, encoding)
    plain = chooser.fitted(np.ones(layer.input_channels))
    equalized = min(
        (chooser.fitted(chooser.gains**power) for power in _STRENGTHS), key=chooser.cost
    )
    if chooser.cost(equalized) * (1 if has_free_gains else _WORTH_AN_OP) < chooser.cost(plain):
        return chooser.within_ceiling(equalized)
    return InputRange(plain.step, plain.zero_point)


class _Chooser:
    def __init__(self, layer: Layer, statistics: InputStatistics, encoding: Encoding) -> None:
        self._encoding, pixels = encoding, statistics.pixels
        self._ceiling = RELU6_TOP if relu6_before(layer) else math.inf
        matrices = layer.matrices(layer.weight)
        weights = matrices.reshape(*matrices.shape[:2], -1, layer.taps)
        self._peaks, self._taps = np.abs(weights).max(3), layer.taps
        self._variances = pixels.var(0, np.float64)
        self._importance = np.square(weights, dtype=np.float64).sum((1, 3)).ravel() + _TINY**2
        """The squared error of the result, for a unit of squared error in each channel."""

        lows, highs = statistics.extremes
        below, above = _reach(-lows), _reach(highs)
        # Few pixels, as after global pooling, show little of what a channel can do.
        doubt = 1 + _DOUBT / math.sqrt(statistics.pixel_count)
        below, above = below * doubt, above * doubt
        above = np.minimum(above, self._ceiling)
        widths = below + above
        count = statistics.pixel_count
        below, above = (
            _clipped(-pixels, below, widths, count),
            _clipped(pixels, above, widths, count),
        )
        widest = max(float((below + above).max()), _TINY)
        usual = math.sqrt(np.mean((below + above) ** 2 * self._importance))
        least = np.clip(_QUIET * doubt * usual / np.sqrt(self._importance), widest / 1024, widest)
        self._below, self._above = below, np.maximum(above, least - below)
        self.gains = self._filling_gains()

    def fitted(self, gains: Array) -> InputRange:
        """The narrowest range that holds every channel."""
        gains = (gains / np.exp(np.log(gains).mean())).astype(np.float32)
        below, above = float((self._below * gains).max()), float((self._above * gains).max())
        if not self._encoding.has_zero_point:
            return InputRange(_as_float32(max(below, above) / self._encoding.top), 0, gains)
        negatives = min(math.ceil(_STEPS * below / (below + above)), _STEPS - 1)
        step = max(below / max(negatives, 1), above / (_STEPS - negatives))
        return InputRange(_as_float32(step), negatives + self._encoding.bottom, gains)

    def within_ceiling(self, input: InputRange) -> InputRange:
        """No channel's range passes a ReLU6's bound, so the quantizer can stand in for that."""
        assert input.gains is not None
        least = np.float32(input.largest(self._encoding) / self._ceiling * (1 + 1e-6))
        return replace(input, gains=np.maximum(input.gains, least))

    def cost(self, input: InputRange) -> float:
        """The squared error of the result, from rounding the input and the weights."""
        assert input.gains is not None
        gains = input.gains.astype(np.float64)
        from_input = self._importance @ (input.step / gains) ** 2
        groups = len(self._peaks)
        steps = (self._peaks / gains.reshape(groups, 1, -1)).max(2) / self._encoding.top
        energy = (self._variances * gains**2).reshape(groups, -1).sum(1) * self._taps
        return float(from_input + _FITTED_ROUNDING * (steps**2).sum(1) @ energy) / 12

    def _filling_gains(self) -> Array:
        """Each channel reaches one end of the range, with the zero point that suits them best."""
        if not self._encoding.has_zero_point:
            return 1 / np.maximum(self._below, self._above)
        if not self._below.any():
            return 1 / self._above
        negatives = np.arange(1, _STEPS)[:, None]
        steps = np.maximum(self._below / negatives, self._above / (_STEPS - negatives))
        return 1 / steps[np.argmin(steps**2 @ self._importance)]


def _reach(extremes: Array) -> Array:
    """How far above zero each channel may go. A bound that samples often hit, as ReLU6's, holds."""
    extremes = np.maximum(extremes, 0).astype(np.float64)
    upper_half = np.sort(extremes, 0)[len(extremes) // 2 :]
    spread = upper_half.std(0) if len(extremes) > 3 else extremes.max(0) / 4
    return extremes.max(0) + _MARGIN * spread


def _clipped(pixels: Array, reach: Array, widths: Array, pixel_count: int) -> Array:
    """For each channel, the bound at which finer steps stop paying for what is clipped."""
    if not reach.any():
        return reach
    errors: list[Array] = []
    for cut in _CUTS:
        lost = reach * (1 - cut)
        beyond = np.maximum(pixels - (reach * cut).astype(np.float32), 0)
        clipping = np.einsum("pc,pc->c", beyond, beyond) / len(pixels) + lost**2 / pixel_count
        errors.append(_CLIPPING_WEIGHT * clipping + ((widths - lost) / _STEPS) ** 2 / 12)
    return reach * np.array(_CUTS)[np.argmin(errors, 0)]


def _as_float32(number: float) -> float:
    return float(np.float32(number))
