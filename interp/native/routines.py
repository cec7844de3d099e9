"""Calls loop nests that are no part of a fused kernel."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.nests.loops import Nest
from xpir.interp.native.thread_pool import WORTH_SHARING, Team

Bound: TypeAlias = Callable[..., None]
"""A nest with its sizes. It takes the arrays."""


class Routines:
    """It compiles each nest when it is first bound."""

    def __init__(self, library: Library, team: Team | None) -> None:
        self._library, self._team, self.target = library, team, library.target
        self.threads = team.size if team else 1
        self._loaded: dict[Nest, Any] = {}

    def bind(self, nest: Nest, arrays: int, sizes: Sequence[int], work: int) -> Bound:
        if (function := self._loaded.get(nest)) is None:
            function = self._loaded[nest] = self._library.load(repr(nest), nest.emit)
        table = (ctypes.c_int64 * (1 + arrays + len(sizes)))(1 + arrays, *[0] * arrays, *sizes)
        fill, team = struct.Struct(f"{arrays}q").pack_into, self._team
        address = ctypes.cast(function, ctypes.c_void_p).value or 0

        def call(*given: Array) -> None:
            fill(table, 8, *map(id, given))
            if team and work >= WORTH_SHARING:
                team.run(address, ctypes.addressof(table))
            else:
                function(table, 0, 1)

        return call

    def run(self, nest: Nest, arrays: Sequence[Array], sizes: Sequence[int], work: int) -> None:
        self.bind(nest, len(arrays), sizes, work)(*arrays)


def dense(array: Array) -> Array:
    """`array` if its elements lie side by side in some order of its axes, or else such a copy."""
    order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    return array if array.transpose(order).flags.c_contiguous else np.array(array, order="K")
