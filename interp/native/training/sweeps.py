"""Runs a function of rows over whole arrays."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from xpir.dialects.core.types import Array, Shape
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.routines import Bound, Routines
from xpir.interp.native.training.by_rows import ByRows

_TASK = 1 << 13
"""About the elements of a task."""
_LEAST_ROWS, _MOST_ROWS = 16, 128
"""In a task that sums its columns: enough to be worth keeping a sum, and few enough for digits."""
_STEPS_PER_ELEMENT = 8
_MOST_PLANS = 1024
_FLOAT32 = np.dtype(np.float32)

_FOLDS: dict[str, tuple[float, Callable[[Array], Any]]] = {
    "S": (0, lambda parts: np.add.reduce(parts, 0, np.float64).astype(_FLOAT32)),
    "L": (math.inf, np.minimum.reduce),
    "H": (-math.inf, np.maximum.reduce),
}
"""For each kind of result that tasks keep apart: what it starts as, and what joins them."""

Body = Callable[..., None]


class Sweeps:
    """For float32 arrays that are not empty. See `ByRows` for bodies and kinds."""

    def __init__(self, routines: Routines) -> None:
        self._plan = lru_cache(_MOST_PLANS)(partial(_new_plan, routines))

    def by_rows(
        self, body: Body, kinds: str, *arrays: Array, numbers: Sequence[float] = ()
    ) -> list[Array]:
        """Rows lie along the last axis of `arrays[0]`."""
        return self._sweep(body, kinds, arrays, arrays[0].shape[-1], numbers)

    def elementwise(
        self, body: Body, results: int, *arrays: Array, numbers: Sequence[float] = ()
    ) -> list[Array]:
        """For a body that mixes no elements. Results lie as `arrays[0]` does."""
        kinds = "m" * len(arrays) + "M" * results
        if arrays[0].flags.c_contiguous:
            return self._sweep(body, kinds, arrays, _TASK, numbers)
        order = np.argsort(arrays[0].strides)[::-1]
        made = self._sweep(body, kinds, [a.transpose(order) for a in arrays], _TASK, numbers)
        return [array.transpose(np.argsort(order)) for array in made]

    def _sweep(
        self, body: Body, kinds: str, given: Sequence[Array], width: int, numbers: Sequence[float]
    ) -> list[Array]:
        call, wanted = self._plan(body, kinds, width, *[array.shape for array in given])
        results = [aligned_empty(shape) for _, shape in wanted]
        for result, (fold, _) in zip(results, wanted, strict=True):
            if fold:
                result.fill(fold[0])
        call(*map(np.ascontiguousarray, given), *results, np.array(numbers, _FLOAT32))
        return [fold[1](a) if fold else a for a, (fold, _) in zip(results, wanted, strict=True)]


def _new_plan(
    routines: Routines, body: Body, kinds: str, width: int, *shapes: Shape
) -> tuple[Bound, list[tuple[Any, Shape]]]:
    """The call, and for each result its fold if it has one, and its shape."""
    size = math.prod(first := shapes[0])
    rows, height = -(-size // width), max(_TASK // width, 1)
    if not _FOLDS.keys().isdisjoint(kinds):
        height = min(max(height, _LEAST_ROWS), _MOST_ROWS)
    counts = {"m": size, "c": width, "r": rows}
    for kind, shape in zip(kinds, shapes, strict=False):
        if math.prod(shape) != counts[kind] or (kind == "m" and shape != first):
            raise ValueError("the shapes do not fit together")
    made = {"M": first, "R": first[:-1]} | dict.fromkeys(_FOLDS, (-(-rows // height), width))
    sizes, work = (size, width, height), size * _STEPS_PER_ELEMENT
    call = routines.bind(ByRows(body, kinds), len(kinds) + 1, sizes, work)
    return call, [(_FOLDS.get(kind), made[kind]) for kind in kinds[len(shapes) :]]
