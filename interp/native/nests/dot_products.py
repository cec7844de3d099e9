"""Convolutions that read a large filter where it lies, so that it needs no packed copy.

Each of the filter's rows is contiguous, so the vectors run along the depth, and the patches of the
image are gathered in the filter's order. Every sum has one order, however the work is divided.
"""

from dataclasses import dataclass

from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Register, Variable
from xpir.interp.native.codegen.sizes import Size
from xpir.interp.native.nests.epilogue import Epilogue
from xpir.interp.native.nests.loops import Axis

_OUT, _IMAGE, _FILTER, _ZEROS = range(4)
_COLUMNS = 4
"""Of a tile."""
_STRIP = 66
"""The most patches that are gathered at once."""
_STRETCH = 576
"""About this much of the depth is summed at a time, so that a tile's operands stay cached."""
_SKEW = 16
"""Elements between two gathered patches, so that they fall into different cache sets."""


@dataclass(frozen=True)
class DotProducts:
    """The image is contiguous. `planes` and `channels` are multiples of the widest vector."""

    epilogue: Epilogue
    images: Size
    down: Axis
    across: Axis
    planes: int
    channels: int

    @property
    def _taps(self) -> int:
        return self.down.size * self.across.size

    @property
    def _planes_at_once(self) -> int:
        return min(self.planes, max(1, _STRETCH // self._taps // 16) * 16)

    @property
    def _pitch(self) -> int:
        return self._planes_at_once * self._taps + _SKEW

    def emit(self, f: Function) -> None:
        rows = f.index(self.images * self.down.positions * self.across.positions)
        patches, lanes = f.on_the_stack(_STRIP * self._pitch), f.target.lanes
        strips, blocks = f.index(ceil_div(rows, _STRIP)), self.channels // lanes
        height = f.index(ceil_div(ceil_div(rows, strips), _height(f))) * _height(f)
        first, end = f.share_of(f.index(ceil_div(rows, height)) * blocks)
        for strip in f.range(first // blocks, ceil_div(end, blocks)):
            top, bottom = strip * height, ((strip + 1) * height).at_most(rows)
            left, right = ((n - strip * blocks).clip(0, blocks) * lanes for n in (first, end))
            for row in f.range(top, bottom):
                for column in f.range(left, right, lanes):
                    (f.array(_OUT) + row * self.channels + column).store(f.full(lanes, 0), lanes)
            for plane in f.range(0, self.planes, self._planes_at_once):
                count = (self.planes - plane).at_most(self._planes_at_once)
                for row in f.range(top, bottom):
                    self._gather(f, row, plane, count, patches + (row - top) * self._pitch)
                for column in f.range(left, right, _COLUMNS):
                    filter = f.array(_FILTER) + (column * self.planes + plane) * self._taps
                    for row in f.range(top, bottom, _height(f)):
                        # A short tile repeats its last row.
                        numbers = [(row + n).at_most(bottom - 1) for n in range(_height(f))]
                        x = [patches + (number - top) * self._pitch for number in numbers]
                        turn = (row - top) // _height(f) % _COLUMNS
                        sums = self._tile(f, x, filter, count * self._taps, turn)
                        _add_to([f.array(_OUT) + n * self.channels + column for n in numbers], sums)
            self.epilogue.emit(f, top, bottom, left, right - left)

    def _gather(
        self, f: Function, row: Register, first: Register, count: Register, patch: Pointer
    ) -> None:
        """Takes `count` planes from `first`, at each tap."""
        down, across, lanes = self.down, self.across, f.target.lanes
        height, width = f.size(down.length), f.size(across.length)
        [(image, y, x)] = f.coordinates(
            (self.images, down.positions, across.positions), row, 1, row
        )
        for i in f.range(0, down.size):
            top, pixels = down.start(f, y) + i * down.dilation, list[Pointer]()
            for j in range(across.size):
                left = across.start(f, x) + j * across.dilation
                pixel = f.array(_IMAGE) + ((image * height + top) * width + left) * self.planes
                is_inside = top.below(height) & left.below(width)
                pixels.append(f.array(_ZEROS).where(is_inside, pixel) + first)
            step, together = (lanes, lanes) if self._taps == 1 else (4, 1)
            for start in f.range(0, count, step):
                for plane in (start + n for n in range(0, step, together)):
                    for j, pixel in enumerate(pixels):
                        place = patch + (plane * self._taps + i * across.size + j)
                        place.store((pixel + plane).load(together, together), together)

    def _tile(
        self, f: Function, x: list[Pointer], filter: Pointer, length: Register, turn: Register
    ) -> list[Register]:
        """The sums of each row. Meanwhile the filter's row `turn` of the next tile is fetched."""
        lanes, depth = f.target.lanes, self.planes * self._taps
        totals = [[Variable(f.full(lanes, 0)) for _ in range(_COLUMNS)] for _ in x]
        coming = filter + (turn + _COLUMNS) * depth
        for k in f.range(0, length, lanes):
            (coming + k).prefetch()
            values = [(row + k).load(lanes) for row in x]
            for column in range(_COLUMNS):
                weights = (filter + k + column * depth).load(lanes)
                for value, sums in zip(values, totals, strict=True):
                    sums[column].set(value.multiply_add(weights, sums[column].get()))
        return [_across_lanes([total.get() for total in sums]) for sums in totals]


def _height(f: Function) -> int:
    """Of a tile. Each row takes a register for each column, and one more."""
    return (f.target.registers - 1) // (_COLUMNS + 1)


def _across_lanes(vectors: list[Register]) -> Register:
    """The sums of four vectors, side by side."""
    lanes = vectors[0].lanes

    def in_pairs(a: Register, b: Register) -> Register:
        evens = [at + n for at in range(0, lanes, 4) for n in (0, 2, lanes, lanes + 2)]
        return a.mixed(b, evens) + a.mixed(b, [lane + 1 for lane in evens])

    total = in_pairs(in_pairs(*vectors[:2]), in_pairs(*vectors[2:]))
    quarters = [total.shuffle(range(at, at + 4)) for at in range(0, lanes, 4)]
    return sum(quarters[1:], quarters[0])


def _add_to(places: list[Pointer], sums: list[Register]) -> None:
    """All are read first, since a place may come twice."""
    totals = [place.load(_COLUMNS) + each for place, each in zip(places, sums, strict=True)]
    for place, total in zip(places, totals, strict=True):
        place.store(total, _COLUMNS)
