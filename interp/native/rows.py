"""Softmax and standardisation, a row at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add

from xpir.interp.native import formulas
from xpir.interp.native.builder import Function, Index, Pointer, Register, Variable
from xpir.interp.native.epilogue import Epilogue
from xpir.interp.native.sizes import Size

_INTERLEAVED = 3
"""The steps for one vector depend on each other, so a long row is taken this many at once."""


@dataclass(frozen=True)
class Normalise:
    """Softmax, or with `epsilon` standardisation, of each row of the contiguous array 1."""

    epilogue: Epilogue
    rows: Size
    epsilon: float | None

    def emit(self, f: Function) -> None:
        size = f.size(self.epilogue.channels)
        for row in f.tasks(f.size(self.rows)):
            x, out = f.array(1) + row * size, f.array(0) + row * size
            if self.epsilon is None:
                softmax(f, x, out, size)
            else:
                _standardise(f, x, out, size, self.epsilon)
            self.epilogue.emit(f, row, row + 1, 0, size)


def softmax(f: Function, x: Pointer, out: Pointer, size: Index) -> None:
    # A NaN need not win here, since it reaches every result through the sum.
    top = _fold(f, size, lambda at, n: _load(f, x + at, n, -math.inf), Register.at_least, -math.inf)

    def exponential(start: Index, count: Index) -> Register:
        value = formulas.exp(_load(f, x + start, count, -math.inf) - top)
        (out + start).store(value, count)
        return value

    _scale(f, out, size, 1 / _fold(f, size, exponential))


def _standardise(f: Function, x: Pointer, out: Pointer, size: Index, epsilon: float) -> None:
    length = f.as_floats(size, f.target.lanes)
    mean = _fold(f, size, lambda start, count: _load(f, x + start, count)) / length

    def squared_deviation(start: Index, count: Index) -> Register:
        (out + start).store(_load(f, x + start, count) - mean, count)
        deviation = _load(f, out + start, count)
        return deviation * deviation

    variance = _fold(f, size, squared_deviation) / length
    _scale(f, out, size, 1 / (variance + epsilon).intrinsic("sqrt"))


def _load(f: Function, place: Pointer, count: Index, fill: float = 0) -> Register:
    return place.load(count, f.target.lanes, fill)


def _fold(
    f: Function,
    size: Index,
    term: Callable[[Index, Index], Register],
    combine: Callable[[Register, Register], Register] = add,
    identity: float = 0,
) -> Register:
    """Combines the `term` of each start and count along a row. Every lane gets the result."""
    lanes = f.target.lanes
    total, width = Variable(f.full(lanes, identity)), _INTERLEAVED * lanes
    whole = size - size % width
    for start in f.range(0, whole, width):
        terms = [term(start + offset, lanes) for offset in range(0, width, lanes)]
        total.set(combine(total.get(), reduce(combine, terms)))
    for start, count in f.spans(size - whole, lanes):
        total.set(combine(total.get(), term(start + whole, count)))
    return total.get().across_lanes(combine)


def _scale(f: Function, row: Pointer, size: Index, factor: Register) -> None:
    for start, count in f.spans(size, f.target.lanes):
        (row + start).store(_load(f, row + start, count) * factor, count)
