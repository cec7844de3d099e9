"""Reads channels-last images between their pixels. Outside, they are zero."""

import math
from collections.abc import Sequence

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.layout import padded

_POINTS_AT_ONCE = 1024
"""Their neighbours are gathered together, and should stay in the cache."""


class _Bordered:
    """Images with a border of zeros, as a table with a row for each pixel."""

    def __init__(self, images: Array) -> None:
        batch, *self.sizes, channels = images.shape
        bordered = padded(images, ((1, 1),) * len(self.sizes))
        self.pixels = bordered.reshape(math.prod(bordered.shape[:-1]), channels)
        self.batch = np.arange(batch)

    def offsets(self, axis: int, places: Array) -> Array:
        """What these places along one axis add to the numbers of their rows."""
        stride = math.prod(size + 2 for size in self.sizes[axis + 1 :])
        # Unlike `clip`, these two also move NaN to the border.
        return (np.fmin(np.fmax(places, -1), self.sizes[axis]).astype(np.intp) + 1) * stride

    def corners(self, rank: int) -> Array:
        """The first row of each image, to go with coordinates of that rank."""
        pixels = math.prod(size + 2 for size in self.sizes)
        return (self.batch * pixels).reshape((-1,) + (1,) * (rank - 1))


def sample_nearest(images: Array, points: Sequence[Array]) -> Array:
    """From coordinates [batch, ...] on each axis, the nearest pixels [batch, ..., channels]."""
    table = _Bordered(images)
    offsets = (table.offsets(axis, np.rint(point)) for axis, point in enumerate(points))
    return table.pixels.take(sum(offsets, table.corners(points[0].ndim)), 0)


def sample_linear(images: Array, points: Sequence[Array]) -> Array:
    """As `sample_nearest`, from the pixels around each point, weighted by their nearness."""
    table, shape = _Bordered(images), points[0].shape
    rows: Array = table.corners(len(shape))[None]
    weights: Array = np.ones((), images.dtype)
    for axis, point in enumerate(points):  # each doubles the neighbours along the first axis
        sides = np.floor(point) + np.array([0, 1], point.dtype).reshape(2, 1, *[1] * len(shape))
        count = 2 * len(rows)
        rows = (rows + table.offsets(axis, sides)).reshape(count, *shape)
        weights = (weights * abs(sides[::-1] - point)).reshape(count, *shape)
    flat = (len(rows), math.prod(shape))
    rows, weights = rows.reshape(flat), weights.reshape(flat)
    result = np.empty((math.prod(shape), images.shape[-1]), images.dtype)
    for start in range(0, len(result), _POINTS_AT_ONCE):
        part = slice(start, start + _POINTS_AT_ONCE)
        pixels = table.pixels.take(rows[:, part], 0)
        np.einsum("kpc,kp->pc", pixels, weights[:, part], out=result[part], casting="same_kind")
    return result.reshape(*shape, images.shape[-1])
