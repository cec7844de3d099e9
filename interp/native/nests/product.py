"""The loop nest of matrix products and convolutions."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Self

from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Index, Register
from xpir.interp.native.codegen.sizes import Holder, Size, Walk
from xpir.interp.native.nests.loops import AnyChannels, Axis
from xpir.interp.native.nests.tile import Tile

_ONCE = Walk()
_FEWEST_TILES = 4
"""With fewer down the result for each thread, the threads divide its columns instead."""


@dataclass(frozen=True)
class Border:
    """Lets a convolution read a contiguous image as if it were padded. Array 3 holds zeros."""

    images: Size
    down: Axis
    across: Axis
    planes: Size


@dataclass(frozen=True)
class Product(AnyChannels):
    """Matrix products and direct convolutions: array 1, read through any strides, times array 2.

    A tile of `height` rows by `width` columns stays in registers while the depth is summed.
    """

    x_rows: Walk
    """In each batch."""
    x_depth: Walk
    columns: Size
    """In each group."""
    y_block_stride: Size
    """From one `width` of columns to the next."""
    y_depth_stride: Size
    height: int
    width: int
    rows_per_task: Size
    x_batches: Walk = _ONCE
    y_batches: Walk = _ONCE
    x_groups: Walk = _ONCE
    phases: int = 1
    """Each row of the product is this many rows of the result."""
    lines: int = 1
    """A batch gives so many lines of the result, among which each row's phases are divided."""
    has_single_rows: bool = False
    """Whether a lone row, as in a step of decoding, gets code of its own."""
    border: Border | None = None
    """With it, `x_depth` is one pixel's, and only the length of `x_rows` counts."""

    def general(self, hold: Holder) -> Self:
        if self.phases > 1:
            return self
        fills_tiles = isinstance(self.columns, int) and self.columns % self.width == 0
        return replace(
            super().general(hold),
            x_rows=hold.walk(self.x_rows),
            x_depth=hold.walk(self.x_depth),
            x_groups=hold.walk(self.x_groups),
            columns=hold(self.columns, self.width) if fills_tiles else hold.row(self.columns),
            y_block_stride=hold(self.y_block_stride),
            rows_per_task=hold(self.rows_per_task),
            border=self.border and replace(self.border, planes=hold(self.border.planes)),
        )

    def emit(self, f: Function) -> None:
        rows, columns = f.index(self.x_rows.length), f.size(self.columns)
        strips = ceil_div(rows, rows_per_task := self._rows_per_strip(f, rows))
        blocks = 1 if self.phases > 1 else ceil_div(columns, self.width)
        across = blocks * f.size(self.x_groups.length)
        for task in f.tasks(strips * across * f.size(self.x_batches.length)):
            block, strip = task % across, task // across % strips
            batch, group = task // across // strips, block // blocks
            first, above = strip * rows_per_task, batch * rows
            end = (first + rows_per_task).at_most(rows)
            x = f.array(1) + f.offset(self.x_batches, batch) + f.offset(self.x_groups, group)
            y = f.array(2) + f.offset(self.y_batches, batch) + block * f.size(self.y_block_stride)
            patch = _Patch(x, y, above, first, end)
            if self.phases > 1:
                for start, count in f.spans(columns, self.width):
                    skipped = start // self.width * f.size(self.y_block_stride)
                    self._multiply(f, patch, skipped, start, count, finish=False)
                for line in f.range(0, self.lines):
                    start, each = above * self.lines + line * rows, self.phases // self.lines
                    top, bottom = ((start + row) * each for row in (first, end))
                    self.epilogue.emit(f, top, bottom, 0, f.size(self.epilogue.channels))
            else:
                self._block(f, patch, group * columns, block % blocks * self.width)

    def _rows_per_strip(self, f: Function, rows: Register) -> Index:
        """Strips are of like size. If it can, each thread takes whole ones, as in other layers."""
        most = f.size(self.rows_per_task)
        if self.x_batches.axes:
            return most
        tiles, strips = f.index(ceil_div(rows, self.height)), f.index(ceil_div(rows, most))
        for_each = ceil_div(strips, f.shares) * f.shares
        strips = strips.where(tiles > f.shares * _FEWEST_TILES - 1, for_each)
        return ceil_div(tiles, strips) * self.height

    def _block(self, f: Function, patch: "_Patch", group_start: Register, start: Register) -> None:
        columns, channel = f.size(self.columns), group_start + start
        left, lanes = columns - start, f.target.lanes
        if isinstance(columns, Register) and columns.is_multiple_of(self.width):
            self._multiply(f, patch, 0, channel, self.width)
        elif isinstance(columns, Register):
            for is_whole in f.either(left > self.width - 1):
                if is_whole:
                    self._multiply(f, patch, 0, channel, self.width)
                    continue
                for more in f.range(0, left, lanes):
                    count = lanes if columns.is_multiple_of(lanes) else (left - more).at_most(lanes)
                    self._multiply(f, patch, more, channel + more, count)
        elif columns > self.width and columns % self.width:
            for is_whole in f.either(left > self.width - 1):
                count = self.width if is_whole else columns % self.width
                self._multiply(f, patch, 0, channel, count)
        else:
            self._multiply(f, patch, 0, channel, min(columns, self.width))

    def _multiply(
        self,
        f: Function,
        patch: "_Patch",
        y_offset: Index,
        column: Register,
        width: Index,
        finish: bool = True,
    ) -> None:
        pitch = f.size(self.columns * self.x_groups.length)
        # The rows of a narrow block lie far apart, and many of them would not stay in the cache.
        by_tile = not (isinstance(width, int) and width == self.epilogue.channels)
        in_registers, last = finish and self.epilogue.suits_registers, patch.end - 1
        finish = finish and not in_registers
        for top in f.range(patch.first, patch.end, self.height):
            for is_single in f.either(top > last - 1) if self.has_single_rows else [False]:
                height = 1 if is_single else self.height
                tile, y = Tile(f, height, width), patch.y + y_offset
                if self.border:
                    self._accumulate_taps(f, self.border, patch.x, y, tile, top, last)
                else:
                    rows = [patch.x + at for at in f.offsets(self.x_rows, top, height, last)]
                    tile.accumulate(self.x_depth.axes, rows, y, self.y_depth_stride)
                # A short tile repeats its last row.
                numbers = [patch.above + (top + i).at_most(last) for i in range(height)]
                if in_registers:
                    tile.finish(self.epilogue, numbers, column)
                if self.lines == 1:
                    tile.store([f.array(0) + (number * pitch + column) for number in numbers])
                    continue
                assert isinstance(width, int)
                part, start = width // self.lines, patch.above * (self.lines - 1)
                places = [f.array(0) + (start + number) * part for number in numbers]
                tile.scatter(places, part, f.size(self.x_rows.length * part))
            if finish and by_tile:
                bottom = (top + self.height).at_most(patch.end)
                self.epilogue.emit(f, patch.above + top, patch.above + bottom, column, width)
        if finish and not by_tile:
            self.epilogue.emit(f, patch.above + patch.first, patch.above + patch.end, 0, width)

    def _accumulate_taps(
        self,
        f: Function,
        border: Border,
        x: Pointer,
        y: Pointer,
        tile: Tile,
        first: Register,
        last: Register,
    ) -> None:
        """A tap in the border reads zeros, and is left out if it does so for the whole tile."""
        down, across = border.down, border.across
        height, width = f.size(down.length), f.size(across.length)
        planes = f.size(border.planes)
        grid = (border.images, down.positions, across.positions)
        corners: list[tuple[Register, Register, Pointer]] = []
        for image, row, column in f.coordinates(grid, first, tile.height, last):
            top, left = down.start(f, row), across.start(f, column)
            corners.append((top, left, x + ((image * height + top) * width + left) * planes))
        between_taps = f.size(self.x_depth.length * self.y_depth_stride)
        for i in f.range(0, down.size):
            for j in f.range(0, across.size):
                below, right = i * down.dilation, j * across.dilation
                offset = (below * width + right) * planes
                inside = [
                    (t + below).below(height) & (u + right).below(width) for t, u, _ in corners
                ]
                with f.when(reduce(or_, inside)):
                    rows = [
                        f.array(3).where(is_inside, corner + offset)
                        for is_inside, (_, _, corner) in zip(inside, corners, strict=True)
                    ]
                    taps = y + (i * across.size + j) * between_taps
                    tile.accumulate(self.x_depth.axes, rows, taps, self.y_depth_stride)


@dataclass(frozen=True)
class _Patch:
    """One task of a product."""

    x: Pointer
    y: Pointer
    above: Register
    """The rows of earlier batches."""
    first: Register
    end: Register
