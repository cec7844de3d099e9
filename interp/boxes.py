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
    return _overlaps(fields_of(a, pixel), fields_of(b, pixel), pixel)


def fields_of(boxes: Array, pixel: int) -> Array:
    """A row for each of the four coordinates, and one for the areas."""
    fields = np.empty((5, len(boxes)), boxes.dtype)
    fields[:4], fields[4] = boxes.T, areas(boxes, pixel)
    return fields


def _overlaps(a: Array, b: Array, pixel: int) -> Array:
    """It works in place, and clears bits where `np.where` would branch."""
    rows, columns = a[..., None], b[:, None]
    sides = np.minimum(rows[2:4], columns[2:4])
    sides -= np.maximum(rows[:2], columns[:2])
    if pixel:
        sides += pixel
    shared = sides[0] * sides[1]
    shared /= rows[4] + columns[4] - shared
    apart = (columns[:2] > rows[2:4]) | (columns[2:4] < rows[:2])
    bits = shared.view(f"i{shared.itemsize}")
    bits *= ~(apart[0] | apart[1])
    return shared


def best_first(scores: Array, limit: int = -1) -> Array:
    """The indices of the `limit` highest scores, or of all. Ties keep their order."""
    return np.argsort(-scores, kind="stable")[: limit if limit >= 0 else None]


def suppress(boxes: Array, threshold: float, pixel: int, eta: float = 1.0, most: int = 0) -> Array:
    """Goes through the boxes in order, and keeps each that no kept one overlaps by too much.

    While the threshold is above a half, each kept box multiplies it by `eta`. A positive `most`
    stops the search early.
    """
    kept, limit = list[int](), np.float32(threshold)
    fields = fields_of(boxes, pixel) if boxes.shape[-1] == 4 else None

    def between(first: Array | list[int], second: Array) -> Array:
        if fields is None:
            return polygon_overlaps(boxes[first], boxes[second])
        return _overlaps(fields.take(first, 1), fields.take(second, 1), pixel)

    for start in range(0, len(boxes), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(boxes)))
        worst = between(kept, block).max(0, initial=-np.inf)
        worst, block = worst[worst <= limit], block[worst <= limit]
        among = between(block, block)
        for index, number in enumerate(block.tolist()):
            if worst[index] <= limit:
                kept.append(number)
                if len(kept) == most:
                    return np.array(kept)
                np.maximum(worst, among[index], out=worst)
                if eta < 1 and limit > 0.5:
                    limit *= np.float32(eta)
    return np.array(kept, np.intp)
