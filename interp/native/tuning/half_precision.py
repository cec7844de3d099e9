"""Compiled forms of what analyses of 16-bit rounding spend their time in."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from xpir.dialects.core.types import Array, DType
from xpir.interp.native.codegen.builder import Function, ceil_div
from xpir.interp.native.codegen.sizes import Given
from xpir.interp.native.nests import formulas
from xpir.interp.native.routines import Routines, dense
from xpir.interp.native.training.depthwise import Depthwise
from xpir.interp.native.tuning.summaries import MAGNITUDES, MOST_SIZES, SQUARES, Summaries

_BLOCK = 4096
"""The elements of a task."""


@dataclass(frozen=True)
class _Round:
    dtype: DType

    def emit(self, f: Function) -> None:
        size = f.index(Given((0,)))
        for task in f.tasks(ceil_div(size, _BLOCK)):
            out, x = f.array(0) + task * _BLOCK, f.array(1) + task * _BLOCK
            for start, count in f.spans((size - task * _BLOCK).at_most(_BLOCK), f.target.lanes):
                value = formulas.round_to(self.dtype, (x + start).load(count), f.target)
                (out + start).store(value, count)


class HalfPrecision:
    """Its methods take float32 arrays that are not empty."""

    def __init__(self, routines: Routines, dtype: DType, bounds: tuple[float, float]) -> None:
        """`magnitudes` counts the values below each of `bounds`."""
        self.squares = Summaries(SQUARES, routines)
        self.magnitudes = Summaries(MAGNITUDES, routines, *bounds)
        self.rounded_sums = partial(Depthwise(routines).forward, round_to=dtype)
        self._round = lru_cache(MOST_SIZES)(lambda n: routines.bind(_Round(dtype), 2, (n,), n))

    def rounded(self, x: Array) -> Array:
        result = np.empty_like(x := dense(np.asarray(x)))
        self._round(x.size)(result, x)
        return result
