"""Calls loop nests that are no part of a fused kernel."""

import ctypes
from array import array as packed_array
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.compiler import Library
from xpir.interp.native.loops import Nest
from xpir.interp.native.thread_pool import Team

_WORTH_SHARING = 1 << 18
"""Multiplications, or like steps, below which one thread is faster."""


class Routines:
    """It compiles each nest at its first call."""

    def __init__(self, library: Library, team: Team | None) -> None:
        self._library, self._team, self.target = library, team, library.target
        self._loaded: dict[Nest, tuple[Any, int]] = {}

    def run(self, nest: Nest, arrays: Sequence[Array], sizes: Sequence[int], work: int) -> None:
        """The nest takes the arrays and the given sizes by their positions."""
        if (loaded := self._loaded.get(nest)) is None:
            function = self._library.load(repr(nest), nest.emit)
            address = ctypes.cast(function, ctypes.c_void_p).value or 0
            loaded = self._loaded[nest] = function, address
        table = packed_array("q", (1 + len(arrays), *map(id, arrays), *sizes))
        if self._team and work >= _WORTH_SHARING:
            self._team.run(loaded[1], table.buffer_info()[0])
        else:
            loaded[0](table.buffer_info()[0], 0, 1)


def dense(array: Array) -> Array:
    """`array` if its elements lie side by side in some order of its axes, or else such a copy."""
    order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    return array if array.transpose(order).flags.c_contiguous else np.array(array, order="K")
