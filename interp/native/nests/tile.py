"""The innermost loops of every product: a tile of the result, summed in registers."""

from collections.abc import Sequence

from xpir.dialects.core.types import Array
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.codegen.builder import Function, Pointer, Target
from xpir.interp.native.codegen.registers import Index, Register, Variable
from xpir.interp.native.codegen.sizes import Size, product
from xpir.interp.native.nests.epilogue import Epilogue

_UNROLLED = 4
"""An innermost loop of up to this many steps is spelled out."""


def tile_shape(target: Target, columns: Size) -> tuple[int, int]:
    """The height and width at which most of the registers hold sums."""
    vectors = target.registers // 8
    if isinstance(columns, int):
        needed = -(-columns // target.lanes)
        if needed % vectors and needed % (vectors + 1) == 0:
            vectors += 1
        else:
            vectors = -(-needed // -(-needed // vectors))  # blocks of like size
    return min(8, target.registers * 3 // 4 // vectors), vectors * target.lanes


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


class Tile:
    """It starts as zeros. A width that is known only at run time is at most one vector."""

    def __init__(self, f: Function, height: int, width: Index) -> None:
        self._f, self.height, lanes = f, height, f.target.lanes
        self._vectors: list[tuple[int, Index]] = [(0, width)]
        """The start and the count of each, along a row."""
        if isinstance(width, int):
            self._vectors = [(start, min(lanes, width - start)) for start in range(0, width, lanes)]
        self._sums = [[Variable(f.full(n, 0)) for _, n in self._vectors] for _ in range(height)]

    def accumulate(
        self, depth: Sequence[tuple[Size, Size]], rows: list[Pointer], y: Pointer, y_stride: Size
    ) -> None:
        """Adds `rows` times `y`. `depth` has the size and stride of each axis along a row."""
        f = self._f
        if not depth:
            self._add_outer_product(rows, y)
            return
        (size, stride), *inner = depth
        y_step = f.size(product(size for size, _ in inner) * y_stride)
        if not inner and isinstance(size, int) and size <= _UNROLLED:
            steps = range(size)
        else:
            steps = f.range(0, f.size(size))
        for k in steps:
            offset = k * f.size(stride)
            self.accumulate(inner, [row + offset for row in rows], y + k * y_step, y_stride)

    def _add_outer_product(self, rows: list[Pointer], y: Pointer) -> None:
        weights = [(y + start).load(count) for start, count in self._vectors]
        for row, sums in zip(rows, self._sums, strict=True):
            factors = {lanes: row.broadcast(lanes) for lanes in {w.lanes: None for w in weights}}
            for total, weight in zip(sums, weights, strict=True):
                total.set(factors[weight.lanes].multiply_add(weight, total.get()))

    def finish(self, epilogue: Epilogue, rows: Sequence[Register], first_channel: Register) -> None:
        """`rows` are numbers of the result's."""
        totals = [total for sums in self._sums for total in sums]
        vectors = [(first_channel + start, count) for start, count in self._vectors]
        values = epilogue.finished(self._f, rows, vectors, [total.get() for total in totals])
        for total, value in zip(totals, values, strict=True):
            total.set(value)

    def store(self, rows: Sequence[Pointer]) -> None:
        for row, sums in zip(rows, self._sums, strict=True):
            for total, (start, count) in zip(sums, self._vectors, strict=True):
                (row + start).store(total.get(), count)

    def scatter(self, rows: Sequence[Pointer], length: int, step: Index) -> None:
        """Stores rows of one vector, in pieces of that length which lie `step` apart."""
        [(_, count)] = self._vectors
        assert isinstance(count, int)
        for row, [total] in zip(rows, self._sums, strict=True):
            for piece, start in enumerate(range(0, count, length)):
                (row + piece * step).store(
                    total.get().shuffle(range(start, start + length)), length
                )
