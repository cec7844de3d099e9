"""Attention as one loop nest. Only a few rows of the scores exist at a time."""

from dataclasses import dataclass

from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Index, Register
from xpir.interp.native.codegen.scratch import scratch
from xpir.interp.native.codegen.sizes import Size, Walk
from xpir.interp.native.nests.epilogue import Epilogue
from xpir.interp.native.nests.rows import softmax
from xpir.interp.native.nests.tile import Tile

_TILES_PER_STRIP, _STRIPS_PER_TASK = 4, 16
"""A strip's scores stay in the cache. A task packs the keys and the values for its strips."""


@dataclass(frozen=True)
class Matrices:
    """A batch of matrices, read through any strides."""

    array: int
    batches: Walk
    between_rows: Size
    between_columns: Size

    def start(self, f: Function, batch: Register) -> Pointer:
        return f.array(self.array) + f.offset(self.batches, batch)


@dataclass(frozen=True)
class Attention:
    """`softmax(queries @ keys) @ values`, with elementwise ops after each of the three."""

    epilogue: Epilogue
    after_scores: Epilogue
    after_softmax: Epilogue
    queries: Matrices
    keys: Matrices
    values: Matrices
    rows: Size
    depth: Size
    height: int
    width: int
    """Of a tile."""
    allocator: int
    """The number of that array. The flag of doubt follows it."""

    def emit(self, f: Function) -> None:
        rows, depth = f.index(self.rows), f.index(self.depth)
        length, columns = f.index(self.after_scores.channels), f.index(self.epilogue.channels)
        strip = _TILES_PER_STRIP * self.height
        chunks = ceil_div(rows, _STRIPS_PER_TASK * strip)
        keys_size, values_size = depth * self._padded(length), length * self._padded(columns)
        tile_size = self.height * self.width
        size = keys_size + values_size + tile_size + strip * length + self.width
        for keys in scratch(f, size, f.array(self.allocator), f.array(self.allocator + 1)):
            values = keys + keys_size
            spare, scores = values + values_size, values + values_size + tile_size
            for task in f.tasks(chunks * f.size(self.queries.batches.length)):
                batch, first = task // chunks, task % chunks * (_STRIPS_PER_TASK * strip)
                self._pack(f, self.keys, batch, depth, length, keys)
                self._pack(f, self.values, batch, length, columns, values)
                for top in f.range(first, (first + _STRIPS_PER_TASK * strip).at_most(rows), strip):
                    count, above = (rows - top).at_most(strip), batch * rows + top
                    self._score(f, batch, top, count, keys, scores)
                    self._normalise(f, scores, above, count)
                    self._weigh(f, scores, values, spare, above, count)

    def _padded(self, columns: Register) -> Index:
        return ceil_div(columns, self.width) * self.width

    def _pack(
        self,
        f: Function,
        matrices: Matrices,
        batch: Register,
        rows: Register,
        columns: Register,
        packed: Pointer,
    ) -> None:
        """Into blocks as wide as a tile. The last repeats its last column."""
        matrix, lanes = matrices.start(f, batch), f.target.lanes
        down, across = f.size(matrices.between_rows), f.index(matrices.between_columns)
        for left in f.range(0, columns, self.width):
            block = packed + left * rows
            is_plain = (across - 1).below(1) & (left + (self.width - 1) < columns)
            for is_copied in f.either(is_plain):
                if is_copied:
                    for row in f.range(0, rows):
                        line = (matrix + (row * down + left)).load(self.width)
                        (block + row * self.width).store(line, self.width)
                    continue
                for start in f.range(0, self.width, lanes):
                    sources = [(left + start + n).at_most(columns - 1) for n in range(lanes)]
                    tops = [matrix + column * across for column in sources]
                    for row in f.range(0, rows):
                        line = f.gather([top + row * down for top in tops])
                        (block + (row * self.width + start)).store(line, lanes)

    def _score(
        self,
        f: Function,
        batch: Register,
        first: Register,
        count: Register,
        keys: Pointer,
        scores: Pointer,
    ) -> None:
        """The last block comes first, since what it writes past a row lands in the next row."""
        queries, length = self.queries, f.index(self.after_scores.channels)
        matrix, down = queries.start(f, batch), f.size(queries.between_rows)
        blocks = f.index(ceil_div(length, self.width))
        for block in f.range(0, blocks):
            left = (blocks - 1 - block) * self.width
            for top in f.range(0, count, self.height):
                numbers = [(top + n).at_most(count - 1) for n in range(self.height)]
                tile = Tile(f, self.height, self.width)
                tile.accumulate(
                    [(self.depth, queries.between_columns)],
                    [matrix + (first + number) * down for number in numbers],
                    keys + left * f.size(self.depth),
                    self.width,
                )
                tile.store([scores + (number * length + left) for number in numbers])

    def _normalise(self, f: Function, scores: Pointer, above: Register, count: Register) -> None:
        length = f.size(self.after_scores.channels)
        with f.writing_to(scores + -above * length):
            self.after_scores.emit(f, above, above + count, 0, length)
            for number in f.range(0, count):
                softmax(f, scores + number * length, scores + number * length, length)
            self.after_softmax.emit(f, above, above + count, 0, length)

    def _weigh(
        self,
        f: Function,
        weights: Pointer,
        values: Pointer,
        spare: Pointer,
        above: Register,
        count: Register,
    ) -> None:
        """A tile passes through `spare`, since only a part of it may lie within the result."""
        length, columns = self.after_scores.channels, f.size(self.epilogue.channels)
        for left in f.range(0, columns, self.width):
            for top in f.range(0, count, self.height):
                numbers = [(top + n).at_most(count - 1) for n in range(self.height)]
                rows = [weights + number * f.size(length) for number in numbers]
                tile = Tile(f, self.height, self.width)
                tile.accumulate([(length, 1)], rows, values + left * f.size(length), self.width)
                tile.store([spare + n * self.width for n in range(self.height)])
                for n in f.range(0, (count - top).at_most(self.height)):
                    out = f.array(0) + ((above + top + n) * columns + left)
                    for start, lanes in f.spans(
                        (columns - left).at_most(self.width), f.target.lanes
                    ):
                        (out + start).store((spare + (n * self.width + start)).load(lanes), lanes)
        self.epilogue.emit(f, above, above + count, 0, columns)
