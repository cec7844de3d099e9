"""The loop nest of matrix products and convolutions."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

from xpir.dialects.core.types import Array
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.builder import Function, Index, Pointer, Register, Variable, ceil_div
from xpir.interp.native.epilogue import Epilogue
from xpir.interp.native.loops import Axis
from xpir.interp.native.sizes import Size, Walk, product

_UNROLLED = 4
"""An innermost loop of up to this many steps is spelled out."""
_ONCE = Walk()


@dataclass(frozen=True)
class Border:
    """Lets a convolution read a contiguous image as if it were padded. Array 3 holds zeros."""

    images: Size
    down: Axis
    across: Axis
    planes: int


@dataclass(frozen=True)
class Product:
    """Matrix products and direct convolutions: array 1, read through any strides, times array 2.

    A tile of `height` rows by `width` columns stays in registers while the depth is summed.
    """

    epilogue: Epilogue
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
    rows_per_task: int
    x_batches: Walk = _ONCE
    y_batches: Walk = _ONCE
    x_groups: Walk = _ONCE
    phases: int = 1
    """Each row of the product is this many rows of the result."""
    has_single_rows: bool = False
    """Whether a lone row, as in a step of decoding, gets code of its own."""
    border: Border | None = None
    """With it, `x_depth` is one pixel's, and only the length of `x_rows` counts."""

    def emit(self, f: Function) -> None:
        rows, columns = f.index(self.x_rows.length), f.size(self.columns)
        strips = ceil_div(rows, self.rows_per_task)
        blocks = 1 if self.phases > 1 else ceil_div(columns, self.width)
        across = blocks * f.size(self.x_groups.length)
        for task in f.tasks(strips * across * f.size(self.x_batches.length)):
            block, strip = task % across, task // across % strips
            batch, group = task // across // strips, block // blocks
            first, above = strip * self.rows_per_task, batch * rows
            end = (first + self.rows_per_task).at_most(rows)
            x = f.array(1) + f.offset(self.x_batches, batch) + f.offset(self.x_groups, group)
            y = f.array(2) + f.offset(self.y_batches, batch) + block * f.size(self.y_block_stride)
            patch = _Patch(x, y, above, first, end)
            if self.phases > 1:
                for start, count in f.spans(columns, self.width):
                    skipped = start // self.width * f.size(self.y_block_stride)
                    self._multiply(f, patch, skipped, start, count, finish=False)
                top, bottom = ((above + row) * self.phases for row in (first, end))
                self.epilogue.emit(f, top, bottom, 0, f.size(self.epilogue.channels))
            else:
                self._block(f, patch, group * columns, block % blocks * self.width)

    def _block(self, f: Function, patch: "_Patch", group_start: Register, start: Register) -> None:
        columns, channel = f.size(self.columns), group_start + start
        left, lanes = columns - start, f.target.lanes
        if isinstance(columns, Register):
            for is_whole in f.either(left > self.width - 1):
                if is_whole:
                    self._multiply(f, patch, 0, channel, self.width)
                    continue
                for more in f.range(0, left, lanes):
                    self._multiply(f, patch, more, channel + more, (left - more).at_most(lanes))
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
        lanes, pitch = f.target.lanes, f.size(self.columns * self.x_groups.length)
        vectors: list[tuple[int, Index]] = [(0, width)]
        if isinstance(width, int):
            vectors = [(start, min(lanes, width - start)) for start in range(0, width, lanes)]
        # The rows of a narrow block lie far apart, and many of them would not stay in the cache.
        by_tile = not (isinstance(width, int) and width == self.epilogue.channels)
        out, last = f.array(0) + patch.above * pitch + column, patch.end - 1
        for top in f.range(patch.first, patch.end, self.height):
            for is_single in f.either(top > last - 1) if self.has_single_rows else [False]:
                height = 1 if is_single else self.height
                sums = [[Variable(f.full(n, 0)) for _, n in vectors] for _ in range(height)]
                tile, y = _Tile(top, last, vectors, sums), patch.y + y_offset
                if self.border:
                    self._accumulate_taps(f, self.border, patch.x, y, tile)
                else:
                    rows = [patch.x + at for at in f.offsets(self.x_rows, top, height, last)]
                    self._accumulate(f, self.x_depth.axes, rows, y, tile)
                for i, row_sums in enumerate(sums):
                    row = out + (top + i).at_most(last) * pitch  # a short tile repeats its last row
                    for total, (start, count) in zip(row_sums, vectors, strict=True):
                        (row + start).store(total.get(), count)
            if finish and by_tile:
                bottom = (top + self.height).at_most(patch.end)
                self.epilogue.emit(f, patch.above + top, patch.above + bottom, column, width)
        if finish and not by_tile:
            self.epilogue.emit(f, patch.above + patch.first, patch.above + patch.end, 0, width)

    def _accumulate_taps(
        self, f: Function, border: Border, x: Pointer, y: Pointer, tile: "_Tile"
    ) -> None:
        """A tap in the border reads zeros, and is left out if it does so for the whole tile."""
        down, across = border.down, border.across
        height, width = f.size(down.length), f.size(across.length)
        grid = (border.images, down.positions, across.positions)
        corners: list[tuple[Register, Register, Pointer]] = []
        for image, row, column in f.coordinates(grid, tile.top, len(tile.sums), tile.last):
            top, left = down.start(f, row), across.start(f, column)
            corners.append((top, left, x + ((image * height + top) * width + left) * border.planes))
        between_taps = f.size(self.x_depth.length * self.y_depth_stride)
        for i in f.range(0, down.size):
            for j in f.range(0, across.size):
                below, right = i * down.dilation, j * across.dilation
                offset = (below * width + right) * border.planes
                inside = [
                    (t + below).below(height) & (u + right).below(width) for t, u, _ in corners
                ]
                with f.when(reduce(or_, inside)):
                    rows = [
                        f.array(3).where(is_inside, corner + offset)
                        for is_inside, (_, _, corner) in zip(inside, corners, strict=True)
                    ]
                    taps = y + (i * across.size + j) * between_taps
                    self._accumulate(f, self.x_depth.axes, rows, taps, tile)

    def _accumulate(
        self,
        f: Function,
        axes: tuple[tuple[Size, Size], ...],
        rows: list[Pointer],
        y: Pointer,
        tile: "_Tile",
    ) -> None:
        if axes:
            (size, stride), inner = axes[0], axes[1:]
            y_stride = f.size(product(size for size, _ in inner) * self.y_depth_stride)
            is_short = not inner and isinstance(size, int) and size <= _UNROLLED
            for k in range(size) if is_short else f.range(0, f.size(size)):  # pyright: ignore[reportArgumentType]
                offset = k * f.size(stride)
                moved = [row + offset for row in rows]
                self._accumulate(f, inner, moved, y + k * y_stride, tile)
            return
        weights = [(y + start).load(count) for start, count in tile.vectors]
        for row, row_sums in zip(rows, tile.sums, strict=True):
            factors = {lanes: row.broadcast(lanes) for lanes in {w.lanes: None for w in weights}}
            for total, weight in zip(row_sums, weights, strict=True):
                total.set(factors[weight.lanes].multiply_add(weight, total.get()))


@dataclass(frozen=True)
class _Patch:
    """One task of a product."""

    x: Pointer
    y: Pointer
    above: Register
    """The rows of earlier batches."""
    first: Register
    end: Register


@dataclass(frozen=True)
class _Tile:
    top: Register
    last: Register
    """The last row of its patch."""
    vectors: list[tuple[int, Index]]
    """The start and the count of each, along a row."""
    sums: list[list[Variable]]


def packed(matrices: Array, width: int) -> Array:
    """[matrices, blocks, depth, width]: the order in which a product reads its weights."""
    count, depth, columns = matrices.shape
    whole, rest = divmod(columns, width)
    result = aligned_empty((count, whole + bool(rest), depth, width))
    blocks = matrices[..., : whole * width].reshape(count, depth, whole, width)
    result[:, :whole] = blocks.swapaxes(1, 2)
    if rest:
        result[:, whole, :, :rest], result[:, whole, :, rest:] = matrices[..., -rest:], 0
    return result
