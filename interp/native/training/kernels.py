"""The compiled inner loops of training, which numpy kernels are offered as `compiled`."""

from collections.abc import Sequence

import numpy as np

from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.window import Window
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.routines import Routines
from xpir.interp.native.training import by_rows
from xpir.interp.native.training.depthwise import Depthwise
from xpir.interp.native.training.pool_gradient import PoolGradient
from xpir.interp.native.training.sweeps import Sweeps
from xpir.interp.native.training.varying_product import Products

_STEPS_PER_ELEMENT = 8
_FLOAT32 = np.dtype(np.float32)


class Training(Products):
    """Its methods need arrays that it `takes`. They raise `ValueError` if shapes do not fit."""

    def __init__(self, routines: Routines) -> None:
        super().__init__(routines)
        self.depthwise, self._sweeps = Depthwise(routines), Sweeps(routines)

    @staticmethod
    def takes(*arrays: Array | None) -> bool:
        return all(a is None or (a.dtype == _FLOAT32 and a.size and a.ndim) for a in arrays)

    def by_rows(
        self, name: str, kinds: str, *arrays: Array, numbers: Sequence[float] = ()
    ) -> list[Array]:
        """Runs that function of `by_rows.py`, whose rows lie along the last axis of `arrays[0]`."""
        return self._sweeps.by_rows(getattr(by_rows, name), kinds, *arrays, numbers=numbers)

    def elementwise(
        self, name: str, results: int, *arrays: Array, numbers: Sequence[float] = ()
    ) -> list[Array]:
        """The same for a function that mixes no elements. Results lie as `arrays[0]` does."""
        return self._sweeps.elementwise(getattr(by_rows, name), results, *arrays, numbers=numbers)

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
