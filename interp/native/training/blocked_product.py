"""The product of two matrices that change with every call, packed in blocks that stay in cache.

Each element is summed in one order, however the work is divided.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from xpir.interp.native.codegen.builder import Function, Pointer, Target, ceil_div
from xpir.interp.native.codegen.registers import Register
from xpir.interp.native.codegen.sizes import Given, given
from xpir.interp.native.nests.epilogue import Epilogue
from xpir.interp.native.nests.tile import Tile, tile_shape

_PANEL = 1 << 12
"""The elements of a packed block of the right-hand matrix, which stays in the nearest cache."""
_PACKED_TILES, _PLAIN_TILES = 22, 44
"""The most tiles down a task, if it packs its rows and if not."""
_MOST_COLUMNS = 1024
"""Across a task, whose part of the result is read again for each block of the depth."""
_SLOT = 8
"""A packed column of a tile takes this many elements."""
_LINE = 16
"""A cache line's elements. One more between packed rows puts them in different cache sets."""
_FAR, _WORTH_COPYING = 512, 128
"""Rows further apart compete for a few sets. A copy pays if more columns than this read it."""
_SQUARE = 4
"""A transposed matrix is packed in squares of this side."""

_TileRows: TypeAlias = Callable[[Register], list[Pointer]]
"""From the number of a tile's first row to where each of its rows is read."""


class Sizes(NamedTuple):
    """What a `BlockedProduct` is given. Strides are in elements."""

    rows: Any
    columns: Any
    run: Any
    """The depth is `runs` stretches of this length. Within one, `x` moves by even steps."""
    runs: Any
    between_runs: Any
    x_step: Any
    """Along that axis of `x`, and below of `y`, on which the stride is not 1."""
    y_step: Any
    out_step: Any
    outer_batches: Any
    inner_batches: Any
    out_outer: Any
    out_inner: Any
    x_outer: Any
    x_inner: Any
    y_outer: Any
    y_inner: Any
    task_rows: Any
    task_columns: Any


def _tile(target: Target) -> tuple[int, int]:
    return tile_shape(target, Given((0,)))


def _pitch(target: Target) -> int:
    """From one packed tile to the next."""
    return _PANEL // _tile(target)[1] * _SLOT + _LINE


def task_shape(
    target: Target, rows: int, columns: int, packs_x: bool, least_tasks: float
) -> tuple[int, int]:
    """Large tasks pack less, so they are halved only until there are enough."""
    height, width = _tile(target)
    tiles, panels = -(-rows // height), -(-columns // width)
    down = -(-tiles // (_PACKED_TILES if packs_x else _PLAIN_TILES))
    across = -(-columns // _MOST_COLUMNS)
    while down * across < least_tasks and (panels >= 4 * across or tiles >= 8 * down):
        down, across = (down, 2 * across) if panels >= 4 * across else (2 * down, across)
    return -(-tiles // down) * height, -(-panels // across) * width


@dataclass(frozen=True)
class BlockedProduct:
    """Array 0 is array 1 times array 2. Each lies with its rows or its columns contiguous."""

    epilogue: Epilogue | None = None
    """With one, the result must be contiguous."""
    x_by_columns: bool = False
    y_by_columns: bool = False
    has_offsets: bool = False
    """Whether the int64 array 3 says where each row or column of `x` starts, not `x_step`."""
    first_size: int = 0

    def emit(self, f: Function) -> None:
        n = Sizes(*map(f.index, islice(given(self.first_size), len(Sizes._fields))))
        height, width = _tile(f.target)
        depth = _PANEL // width
        panel = f.on_the_stack(_PANEL)
        plain = _PLAIN_TILES * height * (depth + _LINE)
        strip = f.on_the_stack(_PACKED_TILES * _pitch(f.target) if self.x_by_columns else plain)
        down, across = ceil_div(n.rows, n.task_rows), ceil_div(n.columns, n.task_columns)
        assert isinstance(down, Register) and isinstance(across, Register)
        for task in f.tasks(n.outer_batches * n.inner_batches * down * across):
            batch = task // across // down
            outer, inner = batch // n.inner_batches, batch % n.inner_batches
            out = f.array(0) + outer * n.out_outer + inner * n.out_inner
            x = f.array(1) + outer * n.x_outer + inner * n.x_inner
            y = f.array(2) + outer * n.y_outer + inner * n.y_inner
            top, left = task // across % down * n.task_rows, task % across * n.task_columns
            bottom = (top + n.task_rows).at_most(n.rows)
            right = (left + n.task_columns).at_most(n.columns)
            for run in f.range(0, n.runs):
                for start in f.range(0, n.run, depth):
                    block = _Block(n, run * n.run + start, (n.run - start).at_most(depth))
                    if self.x_by_columns:
                        rows_from = self._pack_x(f, block, x, strip, top, bottom)
                    else:
                        stretch = x + run * n.between_runs + start
                        rows_from = self._rows(f, block, stretch, strip, top, bottom)
                    for column in f.range(left, right, width):
                        self._pack_y(f, block, y, panel, column)
                        for row in f.range(top, bottom, height):
                            corner = out + row * n.out_step + column
                            for i in range(height):
                                (corner + i * n.out_step).prefetch()
                            tile = self._multiplied(f, block, rows_from(row), panel)
                            _add_to(f, block, corner, tile, bottom - row, right - column)
            if self.epilogue:
                above = batch * n.rows
                for row in f.range(top, bottom, 4):
                    self.epilogue.emit(
                        f, above + row, above + (row + 4).at_most(bottom), left, right - left
                    )

    def _offset(self, f: Function, n: Sizes, line: Register) -> Register:
        return f.array(3).index_at(line) if self.has_offsets else line * n.x_step

    def _rows(
        self, f: Function, block: "_Block", x: Pointer, to: Pointer, top: Register, end: Register
    ) -> _TileRows:
        """Rows that lie far apart are copied closer together."""
        n, (height, width) = block.sizes, _tile(f.target)

        def numbers(first: Register) -> list[Register]:
            return [(first + i).at_most(end - 1) for i in range(height)]

        if self.has_offsets:
            return lambda first: [x + self._offset(f, n, row) for row in numbers(first)]
        pitch = _PANEL // width + _LINE
        are_far = (n.x_step > _FAR) & (n.task_columns > _WORTH_COPYING)
        with f.when(are_far):
            for row in f.range(top, end):
                for start, count in f.spans(block.length, f.target.lanes):
                    values = (x + row * n.x_step + start).load(count)
                    (to + (row - top) * pitch + start).store(values, count)
        origin, step = (x + top * n.x_step).where(are_far, to), n.x_step.where(are_far, pitch)
        return lambda first: [origin + (row - top) * step for row in numbers(first)]

    def _multiplied(
        self, f: Function, block: "_Block", rows: Sequence[Pointer], panel: Pointer
    ) -> Tile:
        height, width = _tile(f.target)
        tile, step = Tile(f, height, width), _SLOT if self.x_by_columns else 1
        whole = block.length - block.length % _SQUARE
        for start, end, together in ((0, whole, _SQUARE), (whole, block.length, 1)):
            for k in f.range(start, end, together):
                moved = [row + k * step for row in rows]
                tile.accumulate([(together, step)], moved, panel + k * width, width)
        return tile

    def _pack_x(
        self, f: Function, block: "_Block", x: Pointer, to: Pointer, top: Register, end: Register
    ) -> _TileRows:
        (height, _), pitch, rows = _tile(f.target), _pitch(f.target), block.sizes.rows
        tiles = f.index(ceil_div(end - top, height))
        # A slot is longer than a tile is high, so the last ones would read past the column's end.
        whole = ((rows - top + (height - _SLOT)).at_least(0) // height).at_most(tiles)
        for k in f.range(0, block.length):
            column = x + self._offset(f, block.sizes, block.first + k)
            for tile in f.range(0, whole):
                values = (column + top + tile * height).load(_SLOT)
                (to + tile * pitch + k * _SLOT).store(values, _SLOT)
            for tile in f.range(whole, tiles):
                numbers = [(top + tile * height + i).at_most(rows - 1) for i in range(_SLOT)]
                values = f.gather([column + number for number in numbers])
                (to + tile * pitch + k * _SLOT).store(values, _SLOT)
        return lambda first: [to + (first - top) // height * pitch + i for i in range(height)]

    def _pack_y(
        self, f: Function, block: "_Block", y: Pointer, panel: Pointer, left: Register
    ) -> None:
        """Past the last column it holds zeros, or repeats that."""
        n, lanes, (_, width) = block.sizes, f.target.lanes, _tile(f.target)
        if not self.y_by_columns:
            for is_whole in f.either(left + (width - 1) < n.columns):
                for k in f.range(0, block.length):
                    row = y + (block.first + k) * n.y_step + left
                    for start in range(0, width, lanes):
                        count = lanes if is_whole else (n.columns - left - start).at_most(lanes)
                        (panel + k * width + start).store((row + start).load(count), lanes)
            return
        whole = block.length - block.length % _SQUARE
        for start in f.range(0, width, _SQUARE):
            numbers = ((left + start + j).at_most(n.columns - 1) for j in range(_SQUARE))
            columns = [y + number * n.y_step + block.first for number in numbers]
            for k in f.range(0, whole, _SQUARE):
                square = _transposed([(column + k).load(_SQUARE) for column in columns])
                for i, values in enumerate(square):
                    (panel + (k + i) * width + start).store(values, _SQUARE)
            for k in f.range(whole, block.length):
                (panel + k * width + start).store(f.gather([c + k for c in columns]), _SQUARE)


class _Block(NamedTuple):
    """A stretch of the depth."""

    sizes: Sizes
    first: Register
    length: Register


def _transposed(square: list[Register]) -> list[Register]:
    for _ in range(2):
        pairs = zip(square[:2], square[2:], strict=True)
        square = [a.mixed(b, half) for a, b in pairs for half in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return square


def _add_to(
    f: Function, block: _Block, corner: Pointer, tile: Tile, rows: Register, columns: Register
) -> None:
    """The first block of the depth sets the result. `rows` and `columns` say how much is left."""
    (height, width), lanes, step = _tile(f.target), f.target.lanes, block.sizes.out_step
    for is_whole in f.either((rows > height - 1) & (columns > width - 1)):
        sums = f.on_the_stack(height * width)  # a whole tile's stay in registers all the same
        tile.store([sums + i * width for i in range(height)])
        for adds in f.either(block.first > 0):
            for i in range(height) if is_whole else f.range(0, rows.at_most(height)):
                every = [(start, lanes) for start in range(0, width, lanes)]
                for start, count in every if is_whole else f.spans(columns.at_most(width), lanes):
                    place, total = corner + i * step + start, (sums + i * width + start).load(lanes)
                    place.store(total + place.load(count) if adds else total, count)
