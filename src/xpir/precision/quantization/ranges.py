"""Proposes ranges for a layer's input or result, with gains for its channels, and their errors."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.passes.quantize.encodings import Encoding, Range
from xpir.passes.quantize.layers import Layer
from xpir.passes.quantize.rewriting import RELU6_TOP, relu6_before
from xpir.precision.quantization.statistics import ChannelStatistics, LayerStatistics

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
_SCALE_PASSES = 0.3
"""What one gain for all channels costs in time, against a gain for each."""
_FITTED_ROUNDING = 0.3
"""About what is left of the weights' squared error once their rounding is fitted."""
_FLOAT8_HEADROOM = 2.0
_TINY = 1e-12


class Option(NamedTuple):
    range: Range
    squared_error: float
    passes: float
    """The ops that its gains and offsets take."""


def input_options(
    layer: Layer, statistics: LayerStatistics, rows: Array, encoding: Encoding, has_free_gains: bool
) -> list[Option]:
    """`rows` weighs the squared error in each channel of the layer's result."""
    if not encoding.is_integer:  # its precision is relative, so only overflow matters
        peak = max(float(np.abs(statistics.input.extremes).max()), _TINY)
        return [Option(Range(_as_float32(_FLOAT8_HEADROOM * peak / encoding.top)), 0, 0)]
    matrices = layer.matrices(layer.weight)
    weights = matrices.reshape(*matrices.shape[:2], -1, layer.taps).astype(np.float64)
    rows = rows.repeat(matrices[..., 0].size // layer.bias.size)
    weights *= np.sqrt(rows).reshape(*matrices.shape[:2], 1, 1)
    peaks, variances = np.abs(weights).max(3), statistics.input.pixels.var(0, np.float64)
    ceiling = RELU6_TOP if relu6_before(layer) else math.inf
    importance = np.square(weights).sum((1, 3)).ravel() + _TINY**3
    channels = _Channels(statistics.input, encoding, importance, (math.inf, ceiling))

    def cost(input: Range) -> float:
        """The squared error of the result, from rounding the input and the weights."""
        gains = channels.gains_of(input)
        steps = (peaks / gains.reshape(len(peaks), 1, -1)).max(2) / encoding.top
        energy = (variances * gains**2).reshape(len(peaks), -1).sum(1) * layer.taps
        return channels.cost(input) + _FITTED_ROUNDING * float((steps**2).sum(1) @ energy) / 12

    if has_free_gains:
        best = min(channels.with_gains(), key=cost)
        return [Option(channels.within_ceiling(best), cost(best), 0)]
    return channels.options(cost, may_offset=not layer.is_padded)


def result_options(
    layer: Layer, statistics: LayerStatistics, rows: Array, encoding: Encoding
) -> list[Option]:
    channels = _Channels(statistics.result, encoding, rows, _telling(layer))
    return channels.options(channels.cost, may_offset=False)


def _telling(layer: Layer) -> tuple[float, float]:
    """How far below and above zero the activation that reads the result tells values apart."""
    match layer.result.get_user_of_unique_use():
        case pd_op.ReluOp():
            return 0.0, math.inf
        case pd_op.Relu6Op():
            return 0.0, RELU6_TOP
        case pd_op.HardswishOp():
            return 3.0, math.inf
        case pd_op.HardsigmoidOp(slope=slope, offset=offset) if slope > 0 and 0 <= offset < 1:
            return offset / slope, (1 - offset) / slope
        case _:
            return math.inf, math.inf


class _Channels:
    """How far each channel of an activation reaches, and the ranges that hold them all."""

    def __init__(
        self,
        statistics: ChannelStatistics,
        encoding: Encoding,
        importance: Array,
        limits: tuple[float, float],
    ) -> None:
        """`importance` weighs each channel's squared error. Nothing past the `limits` matters."""
        self._encoding, self._importance, self._ceiling = encoding, importance, limits[1]
        pixels, (lows, highs) = statistics.pixels.clip(-limits[0], limits[1]), statistics.extremes
        # Few pixels, as after global pooling, show little of what a channel can do.
        doubt = 1 + _DOUBT / math.sqrt(statistics.pixel_count)
        below = np.minimum(_reach(-lows) * doubt, limits[0])
        above = np.minimum(_reach(highs) * doubt, limits[1])
        widths = below + above
        below = _clipped(statistics, pixels, -1, below, widths)
        above = _clipped(statistics, pixels, 1, above, widths)
        widest = max(float((below + above).max()), _TINY)
        usual = math.sqrt(np.mean((below + above) ** 2 * importance))
        least = np.clip(_QUIET * doubt * usual / np.sqrt(importance), widest / 1024, widest)
        self._below, self._above = below, np.maximum(above, least - below)

    def gains_of(self, range: Range) -> Array:
        return np.ones_like(self._below) if range.gains is None else range.gains.astype(np.float64)

    def cost(self, range: Range) -> float:
        return float(self._importance @ (range.step / self.gains_of(range)) ** 2) / 12

    def with_gains(self) -> list[Range]:
        """From the same gain for all channels to those with which each fills the range."""
        filling = self._filling_gains()
        return [self._fitted(filling**power) for power in (0, *_STRENGTHS)]

    def options(self, cost: Callable[[Range], float], may_offset: bool) -> list[Option]:
        even, *uneven = self.with_gains()
        ranges = [(Range(even.step, even.zero_point), 0), (even, _SCALE_PASSES)]
        ranges.append((min(uneven, key=cost), 1))
        if may_offset:
            filling = 1 / (self._below + self._above)
            ranges.append((min((self._centred(filling**x) for x in _STRENGTHS), key=cost), 2))
        return [Option(range, cost(range), passes) for range, passes in ranges]

    def within_ceiling(self, range: Range) -> Range:
        """No channel's range passes a ReLU6's bound, so the quantizer can stand in for that."""
        assert range.gains is not None
        least = np.float32(range.largest(self._encoding) / self._ceiling * (1 + 1e-6))
        return replace(range, gains=np.maximum(range.gains, least))

    def _fitted(self, gains: Array) -> Range:
        """The narrowest range that holds every channel."""
        below, above = float((self._below * gains).max()), float((self._above * gains).max())
        if not self._encoding.has_zero_point:
            return self._range(max(below, above) / self._encoding.top, 0, gains)
        # With filling gains it is a whole number, which its last bit must not raise.
        negatives = min(math.ceil(_STEPS * below / (below + above) - 1e-6), _STEPS - 1)
        step = max(below / max(negatives, 1), above / (_STEPS - negatives))
        return self._range(step, negatives + self._encoding.bottom, gains)

    def _centred(self, gains: Array) -> Range:
        """The same, with each channel moved to the middle."""
        step = float(((self._below + self._above) * gains).max()) / (_STEPS - 1)
        offsets = np.floor((self._below - self._above) * gains / (2 * step))
        return replace(self._range(step, 0, gains), offsets=offsets.astype(np.float32))

    def _range(self, step: float, zero_point: int, gains: Array) -> Range:
        """The gains are scaled to about 1, and for a CPU so that the step is a power of two."""
        usual = step / math.exp(np.log(gains).mean())
        chosen = 2.0 ** math.ceil(math.log2(usual)) if self._encoding.is_for_cpu else usual
        return Range(_as_float32(chosen), zero_point, (gains * (chosen / step)).astype(np.float32))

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


def _clipped(
    statistics: ChannelStatistics, pixels: Array, sign: int, reach: Array, widths: Array
) -> Array:
    """For each channel, the bound on that side at which finer steps stop paying for clipping."""
    if not reach.any():
        return reach
    errors: list[Array] = []
    for cut in _CUTS:
        lost = reach * (1 - cut)
        beyond = statistics.channelwise.excess_squares(pixels, sign, reach * cut)
        clipping = beyond / len(pixels) + lost**2 / statistics.pixel_count
        errors.append(_CLIPPING_WEIGHT * clipping + ((widths - lost) / _STEPS) ** 2 / 12)
    return reach * np.array(_CUTS)[np.argmin(errors, 0)]


def _as_float32(number: float) -> float:
    return float(np.float32(number))
