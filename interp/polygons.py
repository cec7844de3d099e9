"""Overlaps of simple polygons, whose last axis is (x1, y1, x2, y2, ...)."""

import numpy as np

from xpir.dialects.core.types import Array


def _edges(polygons: Array) -> tuple[Array, Array, Array, Array]:
    x, y = polygons[..., ::2].astype(np.float64), polygons[..., 1::2].astype(np.float64)
    return x, y, np.roll(x, -1, -1), np.roll(y, -1, -1)


def _areas(polygons: Array) -> Array:
    x0, y0, x1, y1 = _edges(polygons)
    return abs((x0 * y1 - x1 * y0).sum(-1)) / 2


def _heights(edges: tuple[Array, ...], x: Array) -> Array:
    x0, y0, x1, y1 = edges
    return y0 + (x - x0) * (y1 - y0) / np.where(x1 == x0, 1, x1 - x0)


def _shared_areas(one: Array, others: Array) -> Array:
    """A polygon is the signed sum of the regions below its edges, so each pair of edges counts."""
    a = tuple(each[:, None] for each in _edges(one))
    b = tuple(each[:, None, :] for each in _edges(others))
    left = np.maximum(np.minimum(a[0], a[2]), np.minimum(b[0], b[2]))
    right = np.maximum(np.minimum(np.maximum(a[0], a[2]), np.maximum(b[0], b[2])), left)
    a_left, a_right, b_left, b_right = (_heights(e, x) for e in (a, b) for x in (left, right))
    # The lower edge is the mean of the two, less half their distance, which is 0 where they cross.
    first, last = a_left - b_left, a_right - b_right
    span, crosses = abs(first) + abs(last), first * last < 0
    distance = np.where(crosses, (first**2 + last**2) / np.where(crosses, span, 1), span) / 2
    lower = (a_left + a_right + b_left + b_right) / 4 - distance / 2
    signs = np.sign(a[2] - a[0]) * np.sign(b[2] - b[0])
    return abs((signs * lower * (right - left)).sum((1, 2)))


def polygon_overlaps(a: Array, b: Array) -> Array:
    """The intersection over the union of each polygon of `a` with each of `b`."""
    shared = np.array([_shared_areas(one, b) for one in a]).reshape(len(a), len(b))
    union = _areas(a)[:, None] + _areas(b) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
