"""Arithmetic on boxes, whose last axis is (x1, y1, x2, y2).

`pixel` is 1 where corners number pixels, so that a box includes its far edge, and otherwise 0.
"""

import itertools

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.polygons import polygon_overlaps

_BLOCK = 128
"""How many boxes `suppress` compares at once: few enough to stay in the cache."""


def image_slices(counts: Array | None, total: int) -> list[slice]:
    """The rows that belong to each image. Without counts there is one image."""
    if counts is None:
        return [slice(0, total)]
    if counts.sum() != total or (counts < 0).any():
        raise ValueError(f"the counts {counts.tolist()} do not add up to the {total} boxes")
    return [slice(*ends) for ends in itertools.pairwise([0, *counts.cumsum().tolist()])]


def round_away(x: Array) -> Array:
    """Rounds as C does: halves go away from zero."""
    return np.copysign(np.floor(abs(x) + 0.5), x)


def sides(boxes: Array, pixel: int) -> Array:
    """Widths and heights."""
    return boxes[..., 2:] - boxes[..., :2] + pixel


def corners(centres: Array, sides: Array, pixel: int = 0) -> Array:
    return np.concatenate([centres - sides / 2, centres + sides / 2 - pixel], -1)


def decoded(priors: Array, offsets: Array, pixel: int) -> Array:
    """Priors that are moved by shares of their sides, and stretched by exponentials."""
    lengths = sides(priors, pixel)
    centres = offsets[..., :2] * lengths + (priors[..., :2] + lengths / 2)
    return corners(centres, np.exp(offsets[..., 2:]) * lengths, pixel)


def clipped(boxes: Array, height_width: Array, pixel: int) -> Array:
    return np.maximum(np.minimum(boxes, np.tile(height_width[::-1], 2) - pixel), 0)


def areas(boxes: Array, pixel: int) -> Array:
    """Zero for a box that is inside out."""
    width, height = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    return np.where((width < 0) | (height < 0), 0, (width + pixel) * (height + pixel))


def overlaps(a: Array, b: Array, pixel: int) -> Array:
    """The intersection over the union of each box of `a` with each of `b`."""
    if a.shape[-1] > 4:
        return polygon_overlaps(a, b)
    (a0, a1, a2, a3), (b0, b1, b2, b3) = a.T[..., None], b.T
    width = np.minimum(a2, b2) - np.maximum(a0, b0) + pixel
    height = np.minimum(a3, b3) - np.maximum(a1, b1) + pixel
    shared = width * height
    apart = (b0 > a2) | (b2 < a0) | (b1 > a3) | (b3 < a1)
    return np.where(apart, 0, shared / (areas(a, pixel)[:, None] + areas(b, pixel) - shared))


def best_first(scores: Array, limit: int = -1) -> Array:
    """The indices of the `limit` highest scores, or of all. Ties keep their order."""
    return np.argsort(-scores, kind="stable")[: limit if limit >= 0 else None]


def suppress(boxes: Array, threshold: float, pixel: int, eta: float = 1.0, most: int = 0) -> Array:
    """Goes through the boxes in order, and keeps each that no kept one overlaps by too much.

    While the threshold is above a half, each kept box multiplies it by `eta`. A positive `most`
    stops the search early.
    """
    kept, limit = list[int](), np.float32(threshold)
    for start in range(0, len(boxes), _BLOCK):
        block = boxes[start : start + _BLOCK]
        worst = overlaps(boxes[kept], block, pixel).max(0, initial=-np.inf)
        rivals = np.flatnonzero(worst <= limit)
        worst, block = worst[rivals], block[rivals]
        for index, row in enumerate(overlaps(block, block, pixel)):
            if worst[index] <= limit:
                kept.append(start + int(rivals[index]))
                if len(kept) == most:
                    return np.array(kept)
                np.maximum(worst, row, out=worst)
                if eta < 1 and limit > 0.5:
                    limit *= np.float32(eta)
    return np.array(kept, np.intp)
