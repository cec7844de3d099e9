"""What one pass over the samples shows of each layer. Memory does not grow with them."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.conv import geometry, patches
from xpir.interp.layout import padded
from xpir.passes.quantize.layers import Layer
from xpir.precision import work
from xpir.precision.quantization.channelwise import Channelwise

_PIXELS = 2048
"""About how many pixels of an activation are kept, over all samples."""
_PATCHES, _PATCHES_PER_COLUMN = 8192, 256
"""About how many go into the covariance of a layer's input, at most."""
_PATCHES_AT_ONCE = 512
_MOST_WAITING = 16 * _PATCHES_AT_ONCE
"""A layer in a loop takes in its patches without waiting for the run to end."""
_EXTREMES = 256
BLOCK = 1024
"""The covariance is kept in diagonal blocks of this many columns, so that its cost stays linear."""


class ChannelStatistics:
    """Of an activation. A pixel is a vector of its channels."""

    def __init__(self, samples: int, rng: np.random.Generator, channelwise: Channelwise) -> None:
        self._samples, self._rng, self.channelwise = samples, rng, channelwise
        self.calls = self.pixel_count = 0
        self.is_finite = True
        self._pixels: list[Array] = []
        self._kept = 0
        self._lows: list[Array] = []
        self._highs: list[Array] = []

    def add(self, pixels: Array, bias: Array | int = 0) -> None:
        self.calls += 1
        low, high = (each + bias for each in self.channelwise.extremes(pixels))
        self.is_finite &= bool(np.isfinite(high - low).all())
        if not self.is_finite:
            return
        self.pixel_count += len(pixels)
        self._add_extremes(low, high)
        self._pixels.append(pixels[_some(len(pixels), _PIXELS / self._samples, self._rng)] + bias)
        self._kept += len(self._pixels[-1])
        if self._kept > 4 * _PIXELS:  # the layer is in a loop
            self._kept = 2 * _PIXELS
            self._pixels = [self._rng.permutation(self.pixels)[: self._kept]]

    @property
    def size(self) -> float:
        """The mean number of its elements."""
        return self.pixel_count * len(self._lows[0]) / self.calls

    @property
    def widths(self) -> Array:
        """How far each channel's values lay apart."""
        lows, highs = self.extremes
        return highs.max(0).astype(np.float64) - lows.min(0)

    @property
    def pixels(self) -> Array:
        return np.concatenate(self._pixels)

    @property
    def extremes(self) -> tuple[Array, Array]:
        """The least and the largest value of each channel, with a row for each call."""
        return np.array(self._lows), np.array(self._highs)

    def _add_extremes(self, low: Array, high: Array) -> None:
        if len(self._lows) < _EXTREMES:
            self._lows.append(low)
            self._highs.append(high)
        else:
            row = self.calls % _EXTREMES
            self._lows[row] = np.minimum(self._lows[row], low)
            self._highs[row] = np.maximum(self._highs[row], high)


class LayerStatistics:
    """A patch is what the layer multiplies its matrices by."""

    def __init__(
        self, layer: Layer, samples: int, rng: np.random.Generator, channelwise: Channelwise
    ) -> None:
        self._layer, self._rng, self.channelwise = layer, rng, channelwise
        self.input, self.result = (ChannelStatistics(samples, rng, channelwise) for _ in range(2))
        self.multiply_adds = self.patch_count = self._taken = 0
        self._groups, _, columns = layer.matrices(layer.weight).shape
        self._wanted = min(_PATCHES, _PATCHES_PER_COLUMN * columns) / samples
        """The patches to take from each call."""
        self._is_pointwise = layer.taps == 1 and not layer.is_padded and _has_unit_strides(layer)
        self._origin: Array = np.zeros(())
        """Patches are measured from the first ones' mean, so that float32 does not cancel."""
        self._waiting: list[Array] = []
        self._sum: Any = 0.0
        self._products: dict[int, Array] = {}

    def add(self, operands: Sequence[Any], returned: Array) -> None:
        """`returned` lacks the bias."""
        x, y = map(self._layer.channels_last, (operands[0], returned))
        if not x.size or not y.size:
            return
        self.multiply_adds += work.multiply_adds(self._layer.op, operands, returned)
        pixels = x.reshape(-1, x.shape[-1])
        self.input.add(pixels)
        self.result.add(y.reshape(-1, y.shape[-1]), self._layer.bias)
        if self.is_finite:
            self._waiting.append(self._patches(x, pixels))
            self.patch_count += len(self._waiting[-1])
            if self.patch_count - self._taken >= _MOST_WAITING:
                self.finish()

    @property
    def is_behind(self) -> bool:
        """Whether enough patches are waiting to be worth a `finish`."""
        return self.patch_count - self._taken >= _PATCHES_AT_ONCE

    @property
    def is_finite(self) -> bool:
        return self.input.is_finite and self.result.is_finite

    @property
    def mean_patch(self) -> Array:
        """[groups, columns]."""
        return self._by_group(self._origin[None])[:, 0] + self._sum / self.patch_count

    def covariance(self, start: int) -> Array:
        """[groups, columns, columns], of the block of columns that begins at `start`."""
        mean = self._sum[:, start : start + BLOCK] / self.patch_count
        return self._products[start] / self.patch_count - mean[:, :, None] * mean[:, None, :]

    def _patches(self, x: Array, pixels: Array) -> Array:
        """[some positions, taps, channels]."""
        if not isinstance(op := self._layer.op, pd_op.ConvOp) or self._is_pointwise:
            return pixels[_some(len(pixels), self._wanted, self._rng), None]
        window, positions = geometry(
            x.shape[1:-1],
            self._layer.weight.shape[2:],
            op.strides,
            op.paddings,
            op.padding_algorithm,
            op.dilations,
        )
        every = patches(padded(x, window.covering_padding(positions)), window, positions)
        grid = (len(x), *positions)
        some = every[np.unravel_index(_some(math.prod(grid), self._wanted, self._rng), grid)]
        return some.reshape(len(some), -1, x.shape[-1])

    def _by_group(self, patches: Array) -> Array:
        """[groups, positions, columns]."""
        return patches.mT.reshape(len(patches), self._groups, -1).swapaxes(0, 1)

    def finish(self) -> None:
        """Takes in the patches that are waiting, as the mean and the covariance need."""
        if not self._waiting:
            return
        patches, self._waiting = np.concatenate(self._waiting), []
        if not self._taken:
            self._origin = patches.mean(0)
        self._taken, (_, taps, channels) = self.patch_count, patches.shape
        if (compiled := self.channelwise.compiled) and channels == self._groups and taps <= BLOCK:
            sums, products = compiled.tap_moments(patches, self._origin)
            blocks = [products]
        else:
            patches -= self._origin
            patches = np.ascontiguousarray(self._by_group(patches))
            sums = np.ones(patches.shape[1], np.float32) @ patches
            parts = np.split(patches, range(BLOCK, patches.shape[2], BLOCK), 2)
            blocks = (part.mT @ part for part in parts)
        self._sum = self._sum + sums.astype(np.float64)
        for start, block in zip(count(0, BLOCK), blocks):
            self._products[start] = block + self._products.get(start, 0)


def _has_unit_strides(layer: Layer) -> bool:
    return isinstance(layer.op, pd_op.ConvOp) and set(layer.op.strides) == {1}


def _some(size: int, wanted: float, rng: np.random.Generator) -> Array:
    """About so many positions among `size`."""
    return rng.choice(size, math.ceil(wanted), False) if wanted < size else np.arange(size)
