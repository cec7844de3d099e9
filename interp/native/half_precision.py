"""Compiled forms of what analyses of 16-bit rounding spend their time in."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from xpir.dialects.core.types import Array, DType
from xpir.dialects.pd_op.window import Window
from xpir.interp.native import formulas
from xpir.interp.native.builder import Function, Variable, ceil_div
from xpir.interp.native.epilogue import INTERLEAVED
from xpir.interp.native.routines import Routines, dense
from xpir.interp.native.sizes import Given, given
from xpir.interp.native.summaries import MAGNITUDES, SQUARES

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


@dataclass(frozen=True)
class _RoundedSums:
    """A depthwise convolution of a padded image. A task is a row of the result."""

    dtype: DType

    def emit(self, f: Function) -> None:
        sizes = map(f.index, islice(given(), 11))
        images, rows, columns, channels, tall, wide, between_images, *steps = sizes
        down, across, row_gap, column_gap = steps
        for task in f.tasks(images * rows):
            line = f.array(1) + task // rows * between_images + task % rows * down
            for first in f.range(0, columns, INTERLEAVED):
                pixels = [(first + n).at_most(columns - 1) for n in range(INTERLEAVED)]
                for start, count in f.spans(channels, f.target.lanes):
                    totals = [Variable(f.full(count, 0)) for _ in pixels]
                    for i in f.range(0, tall):
                        for j in f.range(0, wide):
                            weight = (f.array(2) + (i * wide + j) * channels + start).load(count)
                            tap = line + i * row_gap + j * column_gap + start
                            for pixel, total in zip(pixels, totals, strict=True):
                                exact = (tap + pixel * across).load(count) * weight + total.get()
                                total.set(formulas.round_to(self.dtype, exact, f.target))
                    for pixel, total in zip(pixels, totals, strict=True):
                        out = f.array(0) + (task * columns + pixel) * channels + start
                        out.store(total.get(), count)


class HalfPrecision:
    """Its methods take float32 arrays that are not empty."""

    def __init__(self, routines: Routines, dtype: DType) -> None:
        self._run = routines.run
        self.squares = partial(SQUARES.of, routines)
        self.magnitudes = partial(MAGNITUDES.of, routines)
        self._round, self._rounded_sums = _Round(dtype), _RoundedSums(dtype)

    def rounded(self, x: Array) -> Array:
        result = np.empty_like(x := dense(np.asarray(x)))
        self._run(self._round, (result, x), (x.size,), x.size)
        return result

    def rounded_sums(self, pixels: Array, taps: Array, window: Window) -> Array:
        pixels, taps = np.ascontiguousarray(pixels), np.ascontiguousarray(taps)
        images, height, width, channels = pixels.shape
        result = np.empty((images, *window.positions(), channels), np.float32)
        line, (down, across), gaps = width * channels, window.strides, window.dilations
        steps = (height * line, down * line, across * channels, gaps[0] * line, gaps[1] * channels)
        sizes, work = (*result.shape, *window.size, *steps), result.size * math.prod(window.size)
        self._run(self._rounded_sums, (result, pixels, taps), sizes, work)
        return result
