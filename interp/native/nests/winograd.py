"""3x3 convolutions by Winograd's F(2x2, 3x3), with 16 products where the direct way takes 36.

In this smallest form each result still depends on its own window alone. Larger forms save more,
but let a large value spoil its neighbours.
"""

from dataclasses import dataclass

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Register, Variable
from xpir.interp.native.codegen.scratch import raise_doubt, scratch
from xpir.interp.native.codegen.sizes import Size
from xpir.interp.native.nests.epilogue import Epilogue
from xpir.interp.native.nests.loops import Axis
from xpir.interp.native.nests.tile import Tile, packed

_OUT, _IMAGE, _FILTER, _ZEROS, _ALLOCATOR, _DOUBT = range(6)
_POINTS = 16
_SKEW = 16
"""Elements between two patches in the scratch, so that they fall into different cache sets."""
_FILTER_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.float32) / 2


def transformed_filter(filter: Array, width: int) -> Array:
    """From [channels, planes, 3, 3] to a packed matrix for each point of a patch."""
    channels, planes = filter.shape[:2]
    points = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM) @ filter.T.swapaxes(0, 1).reshape(9, -1)
    return packed(points.reshape(_POINTS, planes, channels), width)


def _input_transform(a: Register, b: Register, c: Register, d: Register) -> list[Register]:
    return [a - c, b + c, c - b, b - d]


def _output_transform(a: Register, b: Register, c: Register, d: Register) -> list[Register]:
    return [a + b + c, b - c - d]


@dataclass(frozen=True)
class Winograd:
    """A patch is 4x4 pixels of a contiguous image, and gives 2x2 of the result.

    Its differences turn an infinity into NaN. So if a sum is not finite, it raises doubt.
    """

    epilogue: Epilogue
    images: Size
    down: Axis
    across: Axis
    planes: int
    channels: int
    height: int
    width: int
    """Of a tile of the products."""
    patches_per_task: int

    @property
    def _blocks(self) -> int:
        return -(-self.channels // self.width)

    @property
    def _input_pitch(self) -> int:
        return _POINTS * self.planes + _SKEW

    @property
    def _product_pitch(self) -> int:
        return _POINTS * self._blocks * self.width + _SKEW

    def emit(self, f: Function) -> None:
        size = self.patches_per_task * (self._input_pitch + self._product_pitch)
        for inputs in scratch(f, size, f.array(_ALLOCATOR), f.array(_DOUBT)):
            self._tasks(f, inputs, inputs + self.patches_per_task * self._input_pitch)

    def _tasks(self, f: Function, inputs: Pointer, products: Pointer) -> None:
        tall, wide = (f.index(axis.positions) for axis in (self.down, self.across))
        rows, columns = (tall + 1) // 2, (wide + 1) // 2
        count = rows * columns * f.size(self.images)
        for task in f.tasks(ceil_div(count, self.patches_per_task)):
            first = task * self.patches_per_task
            end = (first + self.patches_per_task).at_most(count)
            # The patches of a task may lie on several lines of the images.
            for line in f.range(first // columns, ceil_div(end, columns)):
                image, top, base = line // rows, line % rows * 2, line * columns
                for patch in f.range(base.at_least(first), (base + columns).at_most(end)):
                    place = inputs + (patch - first) * self._input_pitch
                    self._read_patch(f, image, top, (patch - base) * 2, place)
            self._multiply(f, inputs, products, end - first)
            for line in f.range(first // columns, ceil_div(end, columns)):
                image, top, base = line // rows, line % rows * 2, line * columns
                start, stop = base.at_least(first), (base + columns).at_most(end)
                above = (image * tall + top) * wide
                for patch in f.range(start, stop):
                    place = products + (patch - first) * self._product_pitch
                    self._write_patch(f, place, above, top, (patch - base) * 2)
                for row in f.range(0, (tall - top).at_most(2)):
                    left, right = (start - base) * 2, ((stop - base) * 2).at_most(wide)
                    pixel = above + row * wide
                    self.epilogue.emit(f, pixel + left, pixel + right, 0, self.channels)

    def _read_patch(
        self, f: Function, image: Register, row: Register, column: Register, points: Pointer
    ) -> None:
        height, width = f.size(self.down.length), f.size(self.across.length)
        top, left = self.down.start(f, row), self.across.start(f, column)
        pixels: list[list[Pointer]] = []
        for i in range(4):
            line = f.array(_IMAGE) + ((image * height + top + i) * width + left) * self.planes
            inside = [(top + i).below(height) & (left + j).below(width) for j in range(4)]
            pixels.append(
                [f.array(_ZEROS).where(inside[j], line + j * self.planes) for j in range(4)]
            )
        for start, count in f.spans(self.planes, f.target.lanes):
            lines = [_input_transform(*((p + start).load(count) for p in line)) for line in pixels]
            for j, values in enumerate(zip(*lines, strict=True)):
                for i, value in enumerate(_input_transform(*values)):
                    (points + start + (4 * i + j) * self.planes).store(value, count)

    def _multiply(self, f: Function, inputs: Pointer, products: Pointer, count: Register) -> None:
        """Whole tiles: the scratch has room for the rows and columns past the end."""
        for matrix in f.range(0, _POINTS * self._blocks):
            y = f.array(_FILTER) + matrix * (self.planes * self.width)
            for top in f.range(0, count, self.height):
                x = inputs + (top * self._input_pitch + matrix // self._blocks * self.planes)
                out = products + (top * self._product_pitch + matrix * self.width)
                tile = Tile(f, self.height, self.width)
                rows = [x + n * self._input_pitch for n in range(self.height)]
                tile.accumulate([(self.planes, 1)], rows, y, self.width)
                tile.store([out + n * self._product_pitch for n in range(self.height)])

    def _write_patch(
        self, f: Function, points: Pointer, above: Register, top: Register, left: Register
    ) -> None:
        """A pixel past the edge is written over the points that it was made from."""
        tall, wide = f.size(self.down.positions), f.size(self.across.positions)
        pixels = [
            points.where(
                (top + i < tall) & (left + j < wide),
                f.array(_OUT) + (above + left + i * wide + j) * self.channels,
            )
            for j in range(2)
            for i in range(2)
        ]
        pitch, lanes = self._blocks * self.width, f.target.lanes
        doubt = Variable(f.full(lanes, 0))
        for start, count in f.spans(self.channels, lanes):
            sums = [(points + start + n * pitch).load(lanes) for n in range(_POINTS)]
            lines = [_output_transform(*sums[n : n + 4]) for n in range(0, _POINTS, 4)]
            values = [v for column in zip(*lines, strict=True) for v in _output_transform(*column)]
            for pixel, value in zip(pixels, values, strict=True):
                (pixel + start).store(value, count)
            doubt.set(sum(values[1:], values[0]).multiply_add(0, doubt.get()))
        with f.when(doubt.get().is_nan().any()):
            raise_doubt(f, f.array(_DOUBT))
