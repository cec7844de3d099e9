"""Calls loop nests that are no part of a fused kernel."""

import ctypes
import struct
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.nests.loops import Nest
from xpir.interp.native.thread_pool import WORTH_SHARING, Team

Bound: TypeAlias = Callable[..., None]
"""A nest with its sizes. It takes the arrays."""


class NestCall:
    """One nest, which takes its arrays and its sizes with each call."""

    def __init__(self, nest: Nest, library: Library, team: Team | None, compile: bool) -> None:
        self._function, self._team = library.load(repr(nest), nest.emit, compile), team
        self._address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def __call__(self, arrays: Sequence[Array], sizes: Sequence[int], work: int) -> None:
        table = array("q", (1 + len(arrays), *map(id, arrays), *sizes))
        if self._team and work >= WORTH_SHARING:
            self._team.run(self._address, table.buffer_info()[0])
        else:
            self._function(table.buffer_info()[0], 0, 1)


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


def dense(x: Array) -> Array:
    """`x` if its elements lie side by side in some order of its axes, or else such a copy."""
    order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    return x if x.transpose(order).flags.c_contiguous else np.array(x, order="K")
