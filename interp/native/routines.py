"""Calls loop nests that are no part of a fused kernel."""

import struct
from array import array
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeAlias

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

    def __call__(self, arrays: Sequence[Array], sizes: Sequence[int], work: int = 0) -> None:
        self._run(array("q", (1 + len(arrays), *map(id, arrays), *sizes)), work)

    def bind(self, arrays: int, sizes: Sequence[int], work: int) -> Bound:
        table = array("q", (1 + arrays, *[0] * arrays, *sizes))
        fill = struct.Struct(f"{arrays}q").pack_into

        def call(*given: Array) -> None:
            fill(table, 8, *map(id, given))
            self._run(table, work)

        return call

    def _run(self, table: "array[int]", work: int) -> None:
        address, _ = table.buffer_info()
        if self._team and work >= WORTH_SHARING:
            self._team.run(self._function.address, address)
        else:
            self._function(address, 0, 1)


class Routines:
    """It compiles each nest when it first meets it."""

    def __init__(self, library: Library, team: Team | None) -> None:
        self.target, self.threads = library.target, team.size if team else 1
        self._call = cache(partial(NestCall, library=library, team=team, compile=True))

    def bind(self, nest: Nest, arrays: int, sizes: Sequence[int], work: int) -> Bound:
        return self._call(nest).bind(arrays, sizes, work)

    def run(self, nest: Nest, arrays: Sequence[Array], sizes: Sequence[int], work: int) -> None:
        self._call(nest)(arrays, sizes, work)


def dense(x: Array) -> Array:
    """`x` if its elements lie side by side in some order of its axes, or else such a copy."""
    order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    return x if x.transpose(order).flags.c_contiguous else np.array(x, order="K")
