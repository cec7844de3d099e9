"""A depthwise convolution of any sizes, and its gradients, on padded channels-last images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from xpir.dialects.core.types import Array, DType, Shape
from xpir.dialects.pd_op.window import Window
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.codegen.builder import Function, Pointer
from xpir.interp.native.codegen.registers import Index, Register, Variable
from xpir.interp.native.codegen.sizes import given
from xpir.interp.native.nests import formulas
from xpir.interp.native.nests.epilogue import INTERLEAVED
from xpir.interp.native.nests.loops import Nest
from xpir.interp.native.routines import Routines

_RESULT, _IMAGE, _TAPS = range(3)
"""The arrays of each nest: it writes a gradient in place of the value that this is of."""


class _Sizes(NamedTuple):
    """The result's shape, the window's, and strides through the image."""

    images: Any
    rows: Any
    columns: Any
    channels: Any
    tall: Any
    wide: Any
    between_images: Any
    down: Any
    across: Any
    row_gap: Any
    column_gap: Any

    @staticmethod
    def given_to(f: Function) -> "_Sizes":
        return _Sizes(*map(f.index, islice(given(), len(_Sizes._fields))))

    def lines(self, f: Function, row: Register) -> tuple[Pointer, Pointer]:
        """A row of the result, counting through all images, and where its windows start."""
        top = row // self.rows * self.between_images + row % self.rows * self.down
        return f.array(_RESULT) + row * self.columns * self.channels, f.array(_IMAGE) + top

    def taps(self, f: Function) -> Iterator[tuple[Register, Register]]:
        """Loops over each one's offset in a window, and among the weights."""
        for i in f.range(0, self.tall):
            for j in f.range(0, self.wide):
                yield i * self.row_gap + j * self.column_gap, (i * self.wide + j) * self.channels

    def spans(self, f: Function) -> Iterator[tuple[Register, Index]]:
        return f.spans(self.channels, f.target.lanes)


@dataclass(frozen=True)
class _Forward:
    round_to: DType | None
    """The type that each partial sum is rounded to."""

    def emit(self, f: Function) -> None:
        n = _Sizes.given_to(f)
        for row in f.tasks(n.images * n.rows):
            out, line = n.lines(f, row)
            for first in f.range(0, n.columns, INTERLEAVED):
                pixels = [(first + k).at_most(n.columns - 1) for k in range(INTERLEAVED)]
                for start, count in n.spans(f):
                    totals = [Variable(f.full(count, 0)) for _ in pixels]
                    for in_window, tap in n.taps(f):
                        weight = (f.array(_TAPS) + tap + start).load(count)
                        for pixel, total in zip(pixels, totals, strict=True):
                            value = (line + start + in_window + pixel * n.across).load(count)
                            total.set(self._added(f, value, weight, total.get()))
                    for pixel, total in zip(pixels, totals, strict=True):
                        (out + pixel * n.channels + start).store(total.get(), count)

    def _added(self, f: Function, value: Register, weight: Register, total: Register) -> Register:
        if self.round_to:
            return formulas.round_to(self.round_to, value * weight + total, f.target)
        return value.multiply_add(weight, total)


@dataclass(frozen=True)
class _ImageGradient:
    """It adds to zeros. A task is an image, since windows overlap."""

    def emit(self, f: Function) -> None:
        n = _Sizes.given_to(f)
        for image in f.tasks(n.images):
            for row in f.range(image * n.rows, (image + 1) * n.rows):
                g, line = n.lines(f, row)
                for in_window, tap in n.taps(f):
                    for start, count in n.spans(f):
                        weight = (f.array(_TAPS) + tap + start).load(count)
                        for pixel in f.range(0, n.columns):
                            place = line + in_window + start + pixel * n.across
                            share = (g + start + pixel * n.channels).load(count)
                            place.store(share.multiply_add(weight, place.load(count)), count)


@dataclass(frozen=True)
class _FilterGradient:
    """It adds to zeros, and keeps each image's sums apart."""

    def emit(self, f: Function) -> None:
        n = _Sizes.given_to(f)
        for image in f.tasks(n.images):
            sums = f.array(_TAPS) + image * n.tall * n.wide * n.channels
            for row in f.range(image * n.rows, (image + 1) * n.rows):
                g, line = n.lines(f, row)
                for in_window, tap in n.taps(f):
                    for start, count in n.spans(f):
                        total = Variable(f.full(count, 0))
                        for pixel in f.range(0, n.columns):
                            value = (line + in_window + start + pixel * n.across).load(count)
                            share = (g + start + pixel * n.channels).load(count)
                            total.set(value.multiply_add(share, total.get()))
                        place = sums + tap + start
                        place.store(place.load(count) + total.get(), count)


class Depthwise:
    """Its methods take float32 arrays that are not empty. Taps are [height, width, channels]."""

    def __init__(self, routines: Routines) -> None:
        self._routines = routines

    def forward(
        self, image: Array, taps: Array, window: Window, round_to: DType | None = None
    ) -> Array:
        result = aligned_empty((len(image), *window.positions(), image.shape[3]))
        self._run(_Forward(round_to), result, image, taps, window)
        return result

    def image_gradient(self, g: Array, taps: Array, window: Window, padded: Shape) -> Array:
        self._run(_ImageGradient(), g, result := np.zeros(padded, np.float32), taps, window)
        return result

    def filter_gradient(self, g: Array, image: Array, window: Window) -> Array:
        sums = np.zeros((len(g), *window.size, g.shape[3]), np.float32)
        self._run(_FilterGradient(), g, image, sums, window)
        return sums.sum(0)

    def _run(self, nest: Nest, result: Array, image: Array, taps: Array, window: Window) -> None:
        images, height, width, channels = image.shape
        axes = zip(result.shape[1:3], window.strides, window.extent, (height, width), strict=True)
        is_inside = all((count - 1) * stride + extent <= n for count, stride, extent, n in axes)
        are_alike = result.shape[::3] == (images, channels)
        if not (is_inside and are_alike and taps.shape[-3:] == (*window.size, channels)):
            raise ValueError("the shapes do not fit together")
        line, (down, across), gaps = width * channels, window.strides, window.dilations
        steps = (height * line, down * line, across * channels, gaps[0] * line, gaps[1] * channels)
        arrays = [np.ascontiguousarray(array) for array in (result, image, taps)]
        sizes, work = (*result.shape, *window.size, *steps), result.size * math.prod(window.size)
        self._routines.run(nest, arrays, sizes, work)
