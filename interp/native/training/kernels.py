"""The compiled inner loops of training, which numpy kernels are offered as `compiled`."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from xpir.dialects.core.types import Array, Shape
from xpir.dialects.pd_op.window import Window
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.routines import Bound, Routines
from xpir.interp.native.training import by_rows
from xpir.interp.native.training.depthwise import Depthwise
from xpir.interp.native.training.pool_gradient import PoolGradient
from xpir.interp.native.training.varying_product import Products

_TASK = 1 << 13
"""About the elements of a task."""
_LEAST_ROWS, _MOST_ROWS = 16, 128
"""In a task that sums its columns: enough to be worth keeping a sum, and few enough for digits."""
_STEPS_PER_ELEMENT = 8
_MOST_PLANS = 256
_FLOAT32 = np.dtype(np.float32)


class Training(Products):
    """Its methods need arrays that it `takes`. They raise `ValueError` if shapes do not fit."""

    def __init__(self, routines: Routines) -> None:
        super().__init__(routines)
        self.depthwise = Depthwise(routines)
        self._sweep_plan = lru_cache(_MOST_PLANS)(self._new_sweep_plan)

    @staticmethod
    def takes(*arrays: Array | None) -> bool:
        return all(a is None or (a.dtype == _FLOAT32 and a.size and a.ndim) for a in arrays)

    def by_rows(
        self, name: str, kinds: str, *arrays: Array, numbers: Sequence[float] = ()
    ) -> list[Array]:
        """Runs that function of `by_rows.py`, whose rows lie along the last axis of `arrays[0]`."""
        return self._sweep(name, kinds, arrays, arrays[0].shape[-1], numbers)

    def elementwise(
        self, name: str, results: int, *arrays: Array, numbers: Sequence[float] = ()
    ) -> list[Array]:
        """The same for a function that mixes no elements. Results lie as `arrays[0]` does."""
        kinds = "m" * len(arrays) + "M" * results
        if arrays[0].flags.c_contiguous:
            return self._sweep(name, kinds, arrays, _TASK, numbers)
        order = np.argsort(arrays[0].strides)[::-1]
        made = self._sweep(name, kinds, [a.transpose(order) for a in arrays], _TASK, numbers)
        return [array.transpose(np.argsort(order)) for array in made]

    def _sweep(
        self, name: str, kinds: str, given: Sequence[Array], width: int, numbers: Sequence[float]
    ) -> list[Array]:
        call, wanted = self._sweep_plan(name, kinds, width, *[array.shape for array in given])
        results = [np.zeros(shape, _FLOAT32) if s else aligned_empty(shape) for s, shape in wanted]
        call(*map(np.ascontiguousarray, given), *results, np.array(numbers, _FLOAT32))
        for position, (is_sums, _) in enumerate(wanted):
            if is_sums:
                results[position] = results[position].sum(0, np.float64).astype(_FLOAT32)
        return results

    def _new_sweep_plan(
        self, name: str, kinds: str, width: int, *shapes: Shape
    ) -> tuple[Bound, list[tuple[bool, Shape]]]:
        """The call, and for each result whether it holds the tasks' sums, and its shape."""
        size = math.prod(first := shapes[0])
        rows, height = -(-size // width), max(_TASK // width, 1)
        if "S" in kinds:
            height = min(max(height, _LEAST_ROWS), _MOST_ROWS)
        counts = {"m": size, "c": width, "r": rows}
        for kind, shape in zip(kinds, shapes, strict=False):
            if math.prod(shape) != counts[kind] or (kind == "m" and shape != first):
                raise ValueError("the shapes do not fit together")
        made = {"M": first, "R": first[:-1], "S": (-(-rows // height), width)}
        nest, sizes = by_rows.ByRows(getattr(by_rows, name), kinds), (size, width, height)
        call = self._routines.bind(nest, len(kinds) + 1, sizes, size * _STEPS_PER_ELEMENT)
        return call, [(kind == "S", made[kind]) for kind in kinds[len(shapes) :]]

    def pool_gradient(
        self, image: Array, out: Array, g: Array, window: Window, is_maximum: bool
    ) -> Array:
        """Of channels-last images. For a mean, `g` must be divided by the windows' areas."""
        if out.shape != g.shape or image.shape[::3] != g.shape[::3]:
            raise ValueError("the shapes do not fit together")
        result, borders = aligned_empty(image.shape), (before for before, _ in window.padding)
        arrays = (result, *map(np.ascontiguousarray, (image, out, g)))
        sizes = (*image.shape, *g.shape[1:3], *window.size, *window.strides, *borders)
        self._routines.run(PoolGradient(is_maximum), arrays, sizes, image.size * _STEPS_PER_ELEMENT)
        return result
