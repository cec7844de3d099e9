"""Runs a function of rows over whole arrays."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from xpir.dialects.core.types import Array, Shape
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.routines import Routines
from xpir.interp.native.training.by_rows import ByRows

_TASK = 1 << 13
"""About the elements of a task."""
_LEAST_ROWS, _MOST_ROWS = 16, 128
"""In a task that sums its columns: enough to be worth keeping a sum, and few enough for digits."""
_STEPS_PER_ELEMENT = 8
_MOST_PLANS = 1024
_FLOAT32 = np.dtype(np.float32)


def _total(parts: Array) -> Array:
    if len(parts) <= _MOST_ROWS:
        return np.add.reduce(parts)
    return np.add.reduce(parts, 0, np.float64).astype(_FLOAT32)


_FOLDS: dict[str, tuple[Callable[[Shape], Array], Callable[[Array], Array]]] = {
    "S": (partial(np.zeros, dtype=_FLOAT32), _total),
    "L": (partial(np.full, fill_value=math.inf, dtype=_FLOAT32), np.minimum.reduce),
    "H": (partial(np.full, fill_value=-math.inf, dtype=_FLOAT32), np.maximum.reduce),
}
"""For each kind of result that tasks keep apart: what makes it, and what joins them."""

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
        return self._plan(body, kinds, width, *[array.shape for array in given])(given, numbers)


def _new_plan(
    routines: Routines, body: Body, kinds: str, width: int, *shapes: Shape
) -> Callable[[Sequence[Array], Sequence[float]], list[Array]]:
    size = math.prod(first := shapes[0])
    rows, height = -(-size // width), max(_TASK // width, 1)
    if not _FOLDS.keys().isdisjoint(kinds):
        height = min(max(height, _LEAST_ROWS), _MOST_ROWS)
    counts = {"m": size, "c": width, "r": rows}
    for kind, shape in zip(kinds, shapes, strict=False):
        if math.prod(shape) != counts[kind] or (kind == "m" and shape != first):
            raise ValueError("the shapes do not fit together")
    wanted, parts = kinds[len(shapes) :], (-(-rows // height), width)
    makers = {"M": partial(aligned_empty, first), "R": partial(aligned_empty, first[:-1])}
    makers |= {kind: partial(make, parts) for kind, (make, _) in _FOLDS.items()}
    joins = [(n, _FOLDS[kind][1]) for n, kind in enumerate(wanted) if kind in _FOLDS]
    sizes, work = (size, width, height), size * _STEPS_PER_ELEMENT
    call = routines.bind(ByRows(body, kinds), len(kinds) + 1, sizes, work)

    def sweep(given: Sequence[Array], numbers: Sequence[float]) -> list[Array]:
        results = [makers[kind]() for kind in wanted]
        call(*map(np.ascontiguousarray, given), *results, np.array(numbers, _FLOAT32))
        for position, join in joins:
            results[position] = join(results[position])
        return results

    return sweep
