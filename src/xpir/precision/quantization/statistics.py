"""What one pass over the samples shows of each layer. Memory does not grow with them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.conv import geometry, patches
from xpir.interp.layout import padded
from xpir.passes.quantize.layers import Layer
from xpir.precision import work

_PIXELS = 2048
"""About how many pixels of an activation are kept, over all samples."""
_PATCHES, _PATCHES_PER_COLUMN = 8192, 256
"""About how many go into the covariance of a layer's input, at most."""
_PATCHES_AT_ONCE = 512
_EXTREMES = 256
BLOCK = 1024
"""The covariance is kept in diagonal blocks of this many columns, so that its cost stays linear."""


class ChannelStatistics:
    """Of an activation. A pixel is a vector of its channels."""

    def __init__(self, samples: int, rng: np.random.Generator) -> None:
        self._samples, self._rng = samples, rng
        self.calls = self.pixel_count = 0
        self.is_finite = True
        self._pixels: list[Array] = []
        self._kept = 0
        self._lows: list[Array] = []
        self._highs: list[Array] = []

    def add(self, pixels: Array) -> None:
        self.calls += 1
        low, high = pixels.min(0), pixels.max(0)
        self.is_finite &= bool(np.isfinite(high - low).all())
        if not self.is_finite:
            return
        self.pixel_count += len(pixels)
        self._add_extremes(low, high)
        self._pixels.append(pixels[_some(len(pixels), _PIXELS / self._samples, self._rng)])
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

    def __init__(self, layer: Layer, samples: int, rng: np.random.Generator) -> None:
        self._layer, self._samples, self._rng = layer, samples, rng
        self.input, self.result = ChannelStatistics(samples, rng), ChannelStatistics(samples, rng)
        self.multiply_adds = self.patch_count = self._taken = 0
        self._origin: Array = np.zeros(())
        """Patches are measured from the first ones' mean, so that float32 does not cancel."""
        self._waiting: list[Array] = []
        self._sum: Any = 0.0
        self._products: dict[int, Array] = {}

    def add(self, operands: Sequence[Any], returned: Array) -> None:
        """`returned` lacks the bias."""
        x, y = (np.moveaxis(a, -1 - self._layer.trailing_axes, -1) for a in (operands[0], returned))
        if not x.size or not y.size:
            return
        self.multiply_adds += work.multiply_adds(self._layer.op, operands, returned)
        pixels = x.reshape(-1, x.shape[-1])
        self.input.add(pixels)
        self.result.add(y.reshape(-1, y.shape[-1]) + self._layer.bias)
        if self.is_finite:
            self._waiting.append(self._patches(x, pixels))
            self.patch_count += self._waiting[-1].shape[1]
            if self.patch_count - self._taken >= _PATCHES_AT_ONCE:
                self.finish()

    @property
    def is_finite(self) -> bool:
        return self.input.is_finite and self.result.is_finite

    @property
    def mean_patch(self) -> Array:
        """[groups, columns]."""
        return self._origin + self._sum / self.patch_count

    def covariance(self, start: int) -> Array:
        """[groups, columns, columns], of the block of columns that begins at `start`."""
        mean = self._sum[:, start : start + BLOCK] / self.patch_count
        return self._products[start] / self.patch_count - mean[:, :, None] * mean[:, None, :]

    def _patches(self, x: Array, pixels: Array) -> Array:
        """[groups, some positions, columns]."""
        columns = self._layer.matrices(self._layer.weight).shape[2]
        wanted = min(_PATCHES, _PATCHES_PER_COLUMN * columns) / self._samples
        if not isinstance(op := self._layer.op, pd_op.ConvOp):
            return pixels[_some(len(pixels), wanted, self._rng)][None]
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
        some = every[np.unravel_index(_some(math.prod(grid), wanted, self._rng), grid)]
        return np.moveaxis(some, -1, 1).reshape(len(some), op.groups, -1).swapaxes(0, 1)

    def finish(self) -> None:
        """Takes in the patches that are waiting, as the mean and the covariance need."""
        if not self._waiting:
            return
        patches, self._waiting = np.concatenate(self._waiting, 1), []
        if not self._taken:
            self._origin = patches.mean(1)
        patches = np.ascontiguousarray(patches - self._origin[:, None])
        self._taken = self.patch_count
        self._sum = self._sum + patches.sum(1, np.float64)
        for start in range(0, patches.shape[2], BLOCK):
            block = patches[:, :, start : start + BLOCK]
            self._products[start] = block.swapaxes(1, 2) @ block + self._products.get(start, 0)


def _some(count: int, wanted: float, rng: np.random.Generator) -> Array:
    """About so many positions among `count`."""
    return rng.choice(count, math.ceil(wanted), False) if wanted < count else np.arange(count)
