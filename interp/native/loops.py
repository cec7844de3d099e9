"""The loop nests. Each is a value that says all about its code, and so is its key in the cache.

A result is a contiguous matrix of rows by channels, and is array 0. A nest is split into tasks
that threads can share. A task writes a patch of the result, and finishes that with the epilogue
while it is in the cache.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any, Protocol

import numpy as np

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType
from xpir.dialects.pd_op.window import Window
from xpir.interp.native import formulas
from xpir.interp.native.builder import Function, Index, Pointer, Register, Variable, Walk, lanes_for

_INTERLEAVED = 4
"""An epilogue is one long dependency chain, so it works on this many vectors at once."""


class Nest(Protocol):
    @property
    def tasks(self) -> int: ...

    def emit(self, f: Function, task: Register) -> None: ...


@dataclass(frozen=True)
class Source:
    """An array that the epilogue reads, broadcast to the result."""

    array: int
    rows: Walk
    has_channels: bool

    def follows_on(self, channels: int) -> bool:
        """Whether each row starts where the last one ends."""
        strides = [stride for _, stride in self.rows.axes]
        return self.has_channels and strides == [channels]

    def load(self, base: Pointer, row: Register, channel: Register, count: int) -> Register:
        start = base + self.rows.offset(row)
        return (start + channel).load(count) if self.has_channels else start.broadcast(count)


@dataclass(frozen=True)
class Stage:
    """One original op. Its operands are sources, or the numbers of earlier stages."""

    op: type[PdOp]
    operands: tuple[Source | int, ...]
    attributes: tuple[tuple[str, Any], ...] = ()
    round_to: DType | None = None
    reads_float32: bool = True


@dataclass(frozen=True)
class Epilogue:
    channels: int
    stages: tuple[Stage, ...]

    def emit(self, f: Function, first: Register, end: Register, start: Index, width: int) -> None:
        """Finishes `width` channels from `start`, in the rows from `first` to `end`."""
        if not self.stages:
            return
        room, sources = _INTERLEAVED * f.target.lanes, self._sources()
        together = room // width
        if (
            together > 1
            and width == self.channels
            and all(source.rows.stays or source.follows_on(width) for source in sources)
        ):
            whole = end - (end - first) % together
            self._finish(f, first, whole, f.index(0), width, together)
            first = whole
        for offset, count in f.spans(width, room):
            self._finish(f, first, end, offset + start, count, 1)

    def _sources(self) -> list[Source]:
        operands = (operand for stage in self.stages for operand in stage.operands)
        return list(dict.fromkeys(each for each in operands if isinstance(each, Source)))

    def _finish(
        self,
        f: Function,
        first: Register,
        end: Register,
        channel: Register,
        count: int,
        together: int,
    ) -> None:
        """Takes `together` rows at a time, as one long vector."""
        out, bases = f.array(0), {source: f.array(source.array) for source in self._sources()}
        repeated = [lane % count for lane in range(lanes_for(count * together))]
        fixed = {s: s.load(bases[s], first, channel, count) for s in bases if s.rows.stays}
        if together > 1:
            fixed = {source: value.shuffle(repeated) for source, value in fixed.items()}
        for row in f.range(first, end, together):
            values: dict[Source | int, Register] = {
                s: fixed.get(s) or s.load(bases[s], row, channel, count * together) for s in bases
            }
            for number, stage in enumerate(self.stages):
                values[number] = _compute(f, stage, [values[each] for each in stage.operands])
            result = values[len(self.stages) - 1]
            (out + row * self.channels + channel).store(result, count * together)


def _compute(f: Function, stage: Stage, operands: list[Register]) -> Register:
    value = formulas.FORMULAS[stage.op](*operands, **dict(stage.attributes))
    if stage.round_to == "float16":
        return formulas.round_to_float16(value, f.target)
    if stage.round_to == "bfloat16":
        return formulas.round_to_bfloat16(value, stage.reads_float32)
    return value


@dataclass(frozen=True)
class Elementwise:
    """An epilogue alone."""

    epilogue: Epilogue
    rows: int

    @property
    def _rows_per_task(self) -> int:
        return max(1, 2048 // self.epilogue.channels)

    @property
    def tasks(self) -> int:
        return -(-self.rows // self._rows_per_task)

    def emit(self, f: Function, task: Register) -> None:
        first = task * self._rows_per_task
        end = (first + self._rows_per_task).at_most(self.rows)
        self.epilogue.emit(f, first, end, 0, self.epilogue.channels)


@dataclass(frozen=True)
class Product:
    """Matrix products and direct convolutions: array 1, read through any strides, times array 2.

    A tile of `height` rows by `width` channels stays in registers while the depth is summed.
    """

    epilogue: Epilogue
    batches: int
    rows: int
    """In each batch."""
    x_batches: Walk
    x_rows: Walk
    x_depth: Walk
    y_batches: Walk
    y_block_stride: int
    """From one `width` of channels to the next."""
    y_depth_stride: int
    height: int
    width: int
    rows_per_task: int
    phases: int = 1
    """Each row makes this many of the result, with one matrix after another from array 2."""

    @property
    def _blocks(self) -> int:
        return -(-self.epilogue.channels // self.width)

    @property
    def _strips(self) -> int:
        return max(1, self.rows // self.rows_per_task)

    @property
    def tasks(self) -> int:
        return self.batches * self._strips * self._blocks

    def emit(self, f: Function, task: Register) -> None:
        block, strip = task % self._blocks, task // self._blocks % self._strips
        batch = task // (self._blocks * self._strips)
        first = strip * self.rows_per_task
        end = (first + self.rows_per_task).where(strip > self._strips - 2, self.rows)
        whole, rest = divmod(self.epilogue.channels, self.width)
        if whole:
            with f.when(block < whole):
                self._patch(f, batch, first, end, block, self.width)
        if rest:
            with f.when(block > whole - 1):
                self._patch(f, batch, first, end, block, rest)

    def _patch(
        self,
        f: Function,
        batch: Register,
        first: Register,
        end: Register,
        block: Register,
        width: int,
    ) -> None:
        channels, lanes, above = self.epilogue.channels, f.target.lanes, batch * self.rows
        pitch, depth = self.phases * channels, self.x_depth.length
        out = f.array(0) + above * pitch + block * self.width
        x = f.array(1) + self.x_batches.offset(batch)
        y = f.array(2) + self.y_batches.offset(batch) + block * self.y_block_stride
        vectors = [(start, min(lanes, width - start)) for start in range(0, width, lanes)]
        for top in f.range(first, end, self.height):
            top = top.at_most(end - self.height)  # the last tile overlaps the one before it
            rows = [x + self.x_rows.offset(top + i) for i in range(self.height)]
            for phase in f.range(0, self.phases):
                sums = [[Variable(f.full(count, 0)) for _, count in vectors] for _ in rows]
                matrix = y + phase * (depth * self.y_depth_stride)
                self._accumulate(f, self.x_depth.axes, rows, matrix, vectors, sums)
                tile = out + top * pitch + phase * channels
                for i, row_sums in enumerate(sums):
                    for total, (start, count) in zip(row_sums, vectors, strict=True):
                        (tile + (i * pitch + start)).store(total.get(), count)
        first, end = (above + first) * self.phases, (above + end) * self.phases
        self.epilogue.emit(f, first, end, block * self.width, width)

    def _accumulate(
        self,
        f: Function,
        axes: tuple[tuple[int, int], ...],
        rows: list[Pointer],
        y: Pointer,
        vectors: list[tuple[int, int]],
        sums: list[list[Variable]],
    ) -> None:
        if axes:
            (size, stride), inner = axes[0], axes[1:]
            y_stride = math.prod(size for size, _ in inner) * self.y_depth_stride
            for k in f.range(0, size):
                offset = k * stride
                moved = [row + offset for row in rows]
                self._accumulate(f, inner, moved, y + k * y_stride, vectors, sums)
            return
        weights = [(y + start).load(count) for start, count in vectors]
        for row, row_sums in zip(rows, sums, strict=True):
            factors = {lanes: row.broadcast(lanes) for lanes in {w.lanes: None for w in weights}}
            for total, weight in zip(row_sums, weights, strict=True):
                total.set(factors[weight.lanes].multiply_add(weight, total.get()))


@dataclass(frozen=True)
class Sliding:
    """A window over each channel of a contiguous image: depthwise convolution, or pooling.

    A task is a row of the result. Taps that fall in the border are left out, not read.
    """

    epilogue: Epilogue
    images: int
    window: Window
    positions: tuple[int, ...]
    combine: str
    """One of "max", "sum", and "weigh" by array 2, which is [height, width, channels]."""

    @property
    def tasks(self) -> int:
        return self.images * self.positions[0]

    def emit(self, f: Function, task: Register) -> None:
        window, width = self.window, self.positions[1]
        stride, before = window.strides[1], window.padding[1][0]
        tiles = -(-width // (f.target.registers // 4))
        tile = -(-width // tiles)

        def inside(left: int) -> bool:
            reach = (left + tile - 1) * stride - before + window.extent[1]
            return left * stride >= before and reach <= window.image[1] and left + tile <= width

        inner = list(filter(inside, range(0, width, tile)))
        for left in range(0, width, tile):
            if not inside(left):
                self._tile(f, task, f.index(left), left, min(tile, width - left))
            elif left == inner[0]:
                for moving in f.range(left, inner[-1] + 1, tile):
                    self._tile(f, task, moving, left, tile)
        self.epilogue.emit(f, task * width, (task + 1) * width, 0, self.epilogue.channels)

    def _tile(self, f: Function, task: Register, left: Register, like: int, pixels: int) -> None:
        """`pixels` neighbours from `left`, which meet the border as those from `like` do."""
        window, channels = self.window, self.epilogue.channels
        (height, width), (row_stride, stride) = window.image, window.strides
        (row_dilation, dilation), ((above, _), (before, _)) = window.dilations, window.padding
        top = task % self.positions[0] * row_stride - above
        first_tap = (row_dilation - 1 - top).at_least(0) // row_dilation
        end_tap = ((height + row_dilation - 1 - top).at_least(0) // row_dilation).at_most(
            window.size[0]
        )
        corner = (task // self.positions[0] * height + top) * width + left * stride - before
        image, out = f.array(1) + corner * channels, f.array(0)
        filter = f.array(2 if self.combine == "weigh" else 1)
        pool = formulas.maximum if self.combine == "max" else add
        uses: dict[int, list[tuple[int, int]]] = {}
        for pixel, tap in np.ndindex(pixels, window.size[1]):
            if 0 <= like * stride - before + (column := pixel * stride + tap * dilation) < width:
                uses.setdefault(column, []).append((pixel, tap))

        for channel, count in f.spans(channels, f.target.lanes):
            initial = f.full(count, -math.inf if self.combine == "max" else 0)
            totals = [Variable(initial) for _ in range(pixels)]
            for row in f.range(first_tap, end_tap):
                line = image + channel + row * (row_dilation * width * channels)
                taps = filter + channel + row * (window.size[1] * channels)
                weighed = range(window.size[1] * (self.combine == "weigh"))
                weights = [(taps + tap * channels).load(count) for tap in weighed]
                for column in sorted(uses):
                    value = (line + column * channels).load(count)
                    for pixel, tap in uses[column]:
                        total = totals[pixel].get()
                        totals[pixel].set(
                            value.multiply_add(weights[tap], total)
                            if weights
                            else pool(total, value)
                        )
            start = out + (task * self.positions[1] + left) * channels + channel
            for pixel, total in enumerate(totals):
                (start + pixel * channels).store(total.get(), count)


@dataclass(frozen=True)
class Normalise:
    """Softmax, or with `epsilon` standardisation, of each row of the contiguous array 1."""

    epilogue: Epilogue
    tasks: int
    epsilon: float | None

    def emit(self, f: Function, task: Register) -> None:
        size = self.epilogue.channels
        x, out = f.array(1) + task * size, f.array(0) + task * size
        if self.epsilon is None:
            top = self._fold(f, x, formulas.maximum, -math.inf)
            self._map(f, x, out, lambda value: formulas.exp(value - top))
            factor = 1 / self._fold(f, out, add, 0)
        else:
            mean = self._fold(f, x, add, 0) / size
            self._map(f, x, out, lambda value: value - mean)
            variance = self._fold(f, out, add, 0, lambda value: value * value) / size
            factor = 1 / (variance + self.epsilon).intrinsic("sqrt")
        self._map(f, out, out, lambda value: value * factor)
        self.epilogue.emit(f, task, task + 1, 0, size)

    def _fold(
        self,
        f: Function,
        row: Pointer,
        combine: Callable[[Register, Register], Register],
        identity: float,
        term: Callable[[Register], Register] = lambda value: value,
    ) -> Register:
        lanes = f.target.lanes
        total = Variable(f.full(lanes, identity))
        for start, count in f.spans(self.epilogue.channels, lanes):
            total.set(combine(total.get(), term((row + start).load(count, lanes, identity))))
        return total.get().across_lanes(combine)

    def _map(
        self, f: Function, x: Pointer, out: Pointer, apply: Callable[[Register], Register]
    ) -> None:
        for start, count in f.spans(self.epilogue.channels, f.target.lanes):
            (out + start).store(apply((x + start).load(count, f.target.lanes)), count)
