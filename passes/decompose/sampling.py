"""Reads images at computed places, with gathers."""

import itertools
from collections.abc import Sequence
from functools import reduce
from operator import add, mul

from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import padded


class Pixels:
    """Channels-first images in a border of zeros, as a table with a row for each pixel.

    A place is the index of an image and a float coordinate on each spatial axis, all of which
    broadcast together. The channels become a last axis.
    """

    def __init__(self, images: Expr) -> None:
        self._sizes = images.sizes()[2:]
        bordered = padded(images, dict.fromkeys(range(2, images.rank), (1, 1)))
        self._table = bordered.moveaxis(1, -1).merge_axes(0, images.rank - 1)

    def at(self, image: Expr, places: Sequence[Expr]) -> Expr:
        """The pixels at whole coordinates."""
        return self._rows(image, [self._index(*pair) for pair in enumerate(places)])

    def linear(self, image: Expr, points: Sequence[Expr]) -> Expr:
        """The pixels around each point, weighted by their nearness."""
        sides: list[list[tuple[Expr, Expr]]] = []
        for axis, point in enumerate(points):
            low = point.floor()
            share = point - low
            sides.append([(self._index(axis, low), 1 - share), (self._index(axis, low + 1), share)])
        corners = (zip(*corner, strict=True) for corner in itertools.product(*sides))
        terms = (self._rows(image, at) * reduce(mul, shares)[..., None] for at, shares in corners)
        return reduce(add, terms)

    def _index(self, axis: int, place: Expr) -> Expr:
        """Whatever lies outside, NaN too, moves to the border."""
        inside = (place > -1).where(place, -1).minimum(place.like(self._sizes[axis]))
        return (inside + 1).astype("int64")

    def _rows(self, image: Expr, indices: Sequence[Expr]) -> Expr:
        for size, index in zip(self._sizes, indices, strict=True):
            image = image * (size + 2) + index
        return self._table.take(image, 0)
