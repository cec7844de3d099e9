"""What one pass over the samples shows of each layer's input. Memory does not grow with them."""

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
"""About how many pixels of a layer's input are kept, over all samples."""
_PATCHES = 8192
"""About how many go into its covariance."""
_EXTREMES = 256
BLOCK = 1024
"""The covariance is kept in diagonal blocks of this many columns, so that its cost stays linear."""


class InputStatistics:
    """A pixel is a vector of channels. A patch is what the layer multiplies its matrices by."""

    def __init__(self, layer: Layer, samples: int, rng: np.random.Generator) -> None:
        self._layer, self._samples, self._rng = layer, samples, rng
        self.calls = self.multiply_adds = self.pixel_count = self.patch_count = 0
        self.is_finite = True
        self._pixels: list[Array] = []
        self._kept = 0
        self._lows: list[Array] = []
        self._highs: list[Array] = []
        self._origin: Array = np.zeros(())
        """Patches are measured from the first ones' mean, so that float32 does not cancel."""
        self._sum: Any = 0.0
        self._products: dict[int, Array] = {}

    def add(self, operands: Sequence[Any], returned: Array) -> None:
        x = np.moveaxis(operands[0], -1 - self._layer.trailing_axes, -1)
        if not x.size or not returned.size:
            return
        self.calls += 1
        self.multiply_adds += work.multiply_adds(self._layer.op, operands, returned)
        pixels = x.reshape(-1, x.shape[-1])
        low, high = pixels.min(0), pixels.max(0)
        self.is_finite &= bool(np.isfinite(high - low).all() and np.isfinite(returned).all())
        if not self.is_finite:
            return
        self.pixel_count += len(pixels)
        self._add_extremes(low, high)
        self._pixels.append(pixels[self._some(len(pixels), _PIXELS)])
        self._kept += len(self._pixels[-1])
        if self._kept > 4 * _PIXELS:  # the layer is in a loop
            self._kept = 2 * _PIXELS
            self._pixels = [self._rng.permutation(self.pixels)[: self._kept]]
        self._add_patches(self._patches(x, pixels))

    @property
    def pixels(self) -> Array:
        return np.concatenate(self._pixels)

    @property
    def extremes(self) -> tuple[Array, Array]:
        """The least and the largest value of each channel, with a row for each call."""
        return np.array(self._lows), np.array(self._highs)

    @property
    def mean_patch(self) -> Array:
        """[groups, columns]."""
        return self._origin + self._sum / self.patch_count

    def covariance(self, start: int) -> Array:
        """[groups, columns, columns], of the block of columns that begins at `start`."""
        mean = self._sum[:, start : start + BLOCK] / self.patch_count
        return self._products[start] / self.patch_count - mean[:, :, None] * mean[:, None, :]

    def _some(self, count: int, total: int) -> Array:
        """Positions for this sample's part of `total`."""
        wanted = math.ceil(total / self._samples)
        return self._rng.choice(count, wanted, False) if wanted < count else np.arange(count)

    def _add_extremes(self, low: Array, high: Array) -> None:
        if len(self._lows) < _EXTREMES:
            self._lows.append(low)
            self._highs.append(high)
        else:
            row = self.calls % _EXTREMES
            self._lows[row] = np.minimum(self._lows[row], low)
            self._highs[row] = np.maximum(self._highs[row], high)

    def _patches(self, x: Array, pixels: Array) -> Array:
        """[groups, some positions, columns]."""
        if not isinstance(op := self._layer.op, pd_op.ConvOp):
            return pixels[self._some(len(pixels), _PATCHES)][None]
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
        some = every[np.unravel_index(self._some(math.prod(grid), _PATCHES), grid)]
        return np.moveaxis(some, -1, 1).reshape(len(some), op.groups, -1).swapaxes(0, 1)

    def _add_patches(self, patches: Array) -> None:
        if not self.patch_count:
            self._origin = patches.mean(1)
        patches = np.ascontiguousarray(patches - self._origin[:, None])
        self.patch_count += patches.shape[1]
        self._sum = self._sum + patches.sum(1, np.float64)
        for start in range(0, patches.shape[2], BLOCK):
            block = patches[:, :, start : start + BLOCK]
            self._products[start] = block.swapaxes(1, 2) @ block + self._products.get(start, 0)
