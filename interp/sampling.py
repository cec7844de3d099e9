"""Reads channels-last images between their pixels. Outside, they are zero."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.layout import padded


class _Bordered:
    """Images with a border of zeros, as a table with a row for each pixel."""

    def __init__(self, images: Array) -> None:
        batch, *self.sizes, channels = images.shape
        bordered = padded(images, ((1, 1),) * len(self.sizes))
        self.pixels = bordered.reshape(math.prod(bordered.shape[:-1]), channels)
        self.batch = np.arange(batch)

    def at(self, places: Sequence[Array]) -> Array:
        rows = self.batch.reshape((-1,) + (1,) * (places[0].ndim - 1))
        for place, size in zip(places, self.sizes, strict=True):
            # Unlike `clip`, these two also move NaN to the border.
            rows = rows * (size + 2) + np.fmin(np.fmax(place, -1), size).astype(np.intp) + 1
        return self.pixels.take(rows, 0)


def sample_nearest(images: Array, points: Sequence[Array]) -> Array:
    """From coordinates [batch, ...] on each axis, the nearest pixels [batch, ..., channels]."""
    return _Bordered(images).at([np.rint(point) for point in points])


def sample_linear(images: Array, points: Sequence[Array]) -> Array:
    """As `sample_nearest`, from the pixels around each point, weighted by their nearness."""
    table, lows = _Bordered(images), [np.floor(point) for point in points]
    sides = [
        ((low, low + 1 - point), (low + 1, point - low))
        for low, point in zip(lows, points, strict=True)
    ]
    result = np.zeros((*points[0].shape, images.shape[-1]), images.dtype)
    for corner in itertools.product(*sides):
        places, weights = zip(*corner, strict=True)
        result += table.at(places) * np.prod(weights, 0)[..., None]
    return result
