"""The loop nests. Each is a value that says all about its code, and so is its key in the cache.

A result is a contiguous matrix of rows by channels, and is array 0. No size is 0. A nest is split
into tasks that threads can share. A task writes a patch of the result, and finishes that with the
epilogue.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from operator import add
from typing import Protocol, Self

import numpy as np

from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Index, Register, Variable
from xpir.interp.native.codegen.sizes import Holder, Size
from xpir.interp.native.nests import formulas
from xpir.interp.native.nests.epilogue import INTERLEAVED, Epilogue

_PATCH = 2048
"""The elements that an elementwise task writes."""
_CACHE_LINE = 16
"""In elements."""
_BAND = 8
"""A window goes down this many wide rows before it moves on, while their pixels are cached."""
_LEAST_FINITE = float(np.finfo(np.float32).min)

Combine = Callable[[Register, Register], Register]


class Nest(Protocol):
    def emit(self, f: Function) -> None: ...


@dataclass(frozen=True)
class AnyChannels:
    """A nest that can learn its channels at run time, at some cost in speed."""

    epilogue: Epilogue

    def general(self, hold: Holder) -> Self:
        return replace(self, epilogue=self.epilogue.general(hold))


@dataclass(frozen=True)
class Elementwise(AnyChannels):
    """An epilogue alone."""

    rows: Size

    def emit(self, f: Function) -> None:
        rows, channels = f.index(self.rows), f.size(self.epilogue.channels)
        height, blocks = (f.index(_PATCH) // channels).at_least(1), ceil_div(channels, _PATCH)
        for task in f.tasks(ceil_div(rows, height) * blocks):
            first, start, width = task * height, 0, channels
            if not (isinstance(blocks, int) and blocks == 1):
                first, start = task // blocks * height, task % blocks * _PATCH
                width = (channels - start).at_most(_PATCH)
            self.epilogue.emit(f, first, (first + height).at_most(rows), start, width)


@dataclass(frozen=True)
class Axis:
    """How a window slides along one axis of an image."""

    length: Size
    positions: Size
    before: Size
    """The width of the leading border."""
    size: int
    stride: int
    dilation: int

    def start(self, f: Function, position: Register) -> Register:
        return position * self.stride - f.size(self.before)

    def covered(self, f: Function, position: Register, exclusive: bool) -> Register:
        """A pooling window's side. With the border, Paddle takes both ends to be as the first."""
        start, length = self.start(f, position), f.size(self.length)
        if exclusive:
            return (start + self.size).at_most(length) - start.at_least(0)
        return (start + self.size).at_most(length + f.size(self.before)) - start


@dataclass(frozen=True)
class Sliding(AnyChannels):
    """A window over each channel of a contiguous image: depthwise convolution, or pooling.

    A task is a row of the result. Taps that fall in the border are left out, not read.
    """

    images: Size
    down: Axis
    across: Axis
    combine: str
    """One of "max", "mean", and "weigh" by array 2: [blocks, height, width, channels]."""
    vectors: int = 1
    """In a block of channels."""
    exclusive: bool = True
    """Whether a mean leaves the border out of its count."""

    def emit(self, f: Function) -> None:
        first, end = f.share_of(f.index(self.images * self.down.positions))
        band = _BAND if self._is_wide else 1
        for top in f.range(first, end, band):
            for left in f.range(0, f.index(self.across.positions), self._pixels(f)):
                for line in f.range(top, (top + band).at_most(end)) if band > 1 else [top]:
                    self._tile(f, line, left)

    @property
    def _is_wide(self) -> bool:
        """Whether its pixels lie so many cache lines apart that the processor foresees no reads."""
        channels = self.epilogue.channels
        return isinstance(channels, int) and channels > 4 * _CACHE_LINE

    def _tile(self, f: Function, line: Register, left: Register) -> None:
        width, channels = f.index(self.across.positions), f.size(self.epilogue.channels)
        image, row = line // f.size(self.down.positions), line % f.size(self.down.positions)
        # A short tile repeats its last pixel, and writes the right one last.
        columns = [(left + n).at_most(width - 1) for n in reversed(range(self._pixels(f)))]
        numbers = [line * width + column for column in columns]
        for channel, count in f.spans(channels, self.vectors * f.target.lanes):
            totals = self._totals(f, image, row, left, channel, count)
            values: Sequence[Register] = [
                self._completed(f, total, row, column)
                for total, column in zip(reversed(totals), columns, strict=True)
            ]
            if self.epilogue.suits_registers:
                values = self.epilogue.finished(f, numbers, [(channel, count)], values)
            for number, value in zip(numbers, values, strict=True):
                (f.array(0) + number * channels + channel).store(value, count)
        if not self.epilogue.suits_registers:
            self.epilogue.emit(f, numbers[-1], numbers[0] + 1, 0, channels)

    def _pixels(self, f: Function) -> int:
        """In a tile."""
        return f.target.registers // 2 // (self.vectors if self.combine == "weigh" else 2)

    def _totals(
        self,
        f: Function,
        image: Register,
        row: Register,
        left: Register,
        channel: Register,
        count: Index,
    ) -> list[Register]:
        """For a tile of neighbours from `left`. Unless it lies inside, each read is checked."""
        down, across, channels = self.down, self.across, f.size(self.epilogue.channels)
        height, width = f.size(down.length), f.size(across.length)
        top, start = down.start(f, row), across.start(f, left)
        first_tap = (down.dilation - 1 - top).at_least(0) // down.dilation
        end_tap = (height + (down.dilation - 1) - top).at_least(0) // down.dilation
        corner = f.array(1) + ((image * height + top) * width + start) * channels
        uses: dict[int, list[tuple[int, int]]] = {}
        for pixel, tap in np.ndindex(self._pixels(f), across.size):
            uses.setdefault(pixel * across.stride + tap * across.dilation, []).append((pixel, tap))

        initial = f.full(count, -math.inf if self.combine == "max" else 0)
        totals = [Variable(initial) for _ in range(self._pixels(f))]
        for is_inside in f.either((start > -1) & (start + max(uses) < width)):
            for tap_row in f.range(first_tap, end_tap.at_most(down.size)):
                line = corner + channel + tap_row * (width * channels * down.dilation)
                weights = self._weights(f, tap_row, channel, count)
                # In this order, neighbouring steps add to different sums and need not wait.
                for column in sorted(uses, key=lambda column: column % across.size):
                    if is_inside and self._is_wide:
                        (line + column * channels + _CACHE_LINE).prefetch()
                    with nullcontext() if is_inside else f.when((start + column).below(width)):
                        value = (line + column * channels).load(count)
                        for pixel, tap in uses[column]:
                            total = totals[pixel]
                            if weights:
                                total.set(value.multiply_add(weights[tap], total.get()))
                            else:
                                total.set(_POOLS[self.combine](total.get(), value))
        return [total.get() for total in totals]

    def _weights(self, f: Function, row: Register, start: Register, count: Index) -> list[Register]:
        if self.combine != "weigh":
            return []
        block, size = self.vectors * f.target.lanes, self.across.size
        taps = f.array(2) + start * (self.down.size * size) + row * (size * block)
        return [(taps + tap * block).load(count) for tap in range(size)]

    def _completed(self, f: Function, total: Register, row: Register, column: Register) -> Register:
        if self.combine == "weigh":
            return total
        exclusive = self.exclusive or self.combine == "max"
        tall = self.down.covered(f, row, exclusive)
        wide = self.across.covered(f, column, exclusive)
        if self.combine == "mean":
            return total / f.as_floats(tall * wide, total.lanes)
        is_clipped = (tall < self.down.size) | (wide < self.across.size)
        return total.where(is_clipped, total.at_least(_LEAST_FINITE))  # the border's value


_POOLS: dict[str, Combine] = {"max": formulas.maximum, "mean": add}


@dataclass(frozen=True)
class GlobalPool(AnyChannels):
    """The "max" or the "mean" of each channel of a contiguous image."""

    images: Size
    pixels: Size
    combine: str

    def emit(self, f: Function) -> None:
        channels, pixels = f.size(self.epilogue.channels), f.index(self.pixels)
        pool, identity = _POOLS[self.combine], -math.inf if self.combine == "max" else 0
        for image in f.tasks(f.size(self.images)):
            x, out = f.array(1) + image * pixels * channels, f.array(0) + image * channels
            width = INTERLEAVED * f.target.lanes
            for start, count in f.spans(channels, width):
                (out + start).store(f.full(count, identity), count)
            # Short runs of pixels stay in the cache for all the channels, and lose fewer digits.
            for first in f.range(0, pixels, 32):
                for start, count in f.spans(channels, width):
                    total = Variable(f.full(count, identity))
                    for pixel in f.range(first, (first + 32).at_most(pixels)):
                        total.set(pool(total.get(), (x + pixel * channels + start).load(count)))
                    (out + start).store(pool((out + start).load(count), total.get()), count)
            if self.combine == "mean":
                for start, count in f.spans(channels, width):
                    mean = (out + start).load(count) / f.as_floats(pixels, count)
                    (out + start).store(mean, count)
            self.epilogue.emit(f, image, image + 1, 0, channels)


@dataclass(frozen=True)
class Resize(AnyChannels):
    """Blends pixels of the contiguous array 1: first along each line, and then the lines.

    The further arrays describe each tap down and then each tap across, for every position: its
    pixels as int64 and, unless there is only one tap, their weights.
    """

    grid: tuple[Size, ...]
    """The result's images, height and width."""
    height: Size
    width: Size
    taps: int

    def emit(self, f: Function) -> None:
        images, rows, columns = map(f.index, self.grid)
        channels = f.size(self.epilogue.channels)
        for task in f.tasks(images * rows):
            above, down = task // rows * f.size(self.height), self._taps(f, 0, task % rows)
            lines = [f.array(1) + (above + n) * f.size(self.width) * channels for n, _ in down]
            for column in f.range(0, columns):
                across = self._taps(f, 1, column)
                out = f.array(0) + (task * columns + column) * channels
                for start, count in f.spans(channels, f.target.lanes):
                    blended = [
                        _blend(
                            [(line + (n * channels + start)).load(count) for n, _ in across], across
                        )
                        for line in lines
                    ]
                    (out + start).store(_blend(blended, down), count)
            self.epilogue.emit(f, task * columns, (task + 1) * columns, 0, channels)

    def _taps(self, f: Function, axis: int, position: Register) -> list[tuple[Register, Pointer]]:
        tables = 1 if self.taps == 1 else 2
        firsts = (2 + (axis * self.taps + tap) * tables for tap in range(self.taps))
        return [(f.array(n).index_at(position), f.array(n + tables - 1) + position) for n in firsts]


def _blend(values: list[Register], taps: list[tuple[Register, Pointer]]) -> Register:
    if len(values) == 1:
        return values[0]
    terms = [v * weight.broadcast(v.lanes) for v, (_, weight) in zip(values, taps, strict=True)]
    return sum(terms[1:], terms[0])
