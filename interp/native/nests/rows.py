"""Softmax, norms and reductions, a row at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add

from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Index, Register, Variable
from xpir.interp.native.codegen.sizes import Size
from xpir.interp.native.nests import formulas
from xpir.interp.native.nests.epilogue import Epilogue

_INTERLEAVED = 3
"""The steps for one vector depend on each other, so a long row is taken this many at once."""
_ROWS_PER_TASK = 16


@dataclass(frozen=True)
class Normalise:
    """The "softmax", "log_softmax", "layer" or "rms" norm of each row of the contiguous array 1."""

    epilogue: Epilogue
    rows: Size
    kind: str
    epsilon: float = 0

    def emit(self, f: Function) -> None:
        size = f.size(self.epilogue.channels)
        for row in f.tasks(f.size(self.rows)):
            x, out = f.array(1) + row * size, f.array(0) + row * size
            if self.kind in ("softmax", "log_softmax"):
                (softmax if self.kind == "softmax" else _log_softmax)(f, x, out, size)
            else:
                (_standardise if self.kind == "layer" else _rms)(f, x, out, size, self.epsilon)
            self.epilogue.emit(f, row, row + 1, 0, size)


@dataclass(frozen=True)
class Reduce:
    """Each element is the "sum", "mean" or "max" of the next `length` elements of array 1."""

    epilogue: Epilogue
    rows: Size
    length: Size
    kind: str

    def emit(self, f: Function) -> None:
        rows, channels = f.index(self.rows), f.size(self.epilogue.channels)
        for task in f.tasks(ceil_div(rows, _ROWS_PER_TASK)):
            first = task * _ROWS_PER_TASK
            end = (first + _ROWS_PER_TASK).at_most(rows)
            for place in f.range(first * channels, end * channels):
                total = self._reduced(f, f.array(1) + place * f.size(self.length))
                (f.array(0) + place).store(total, 1)
            self.epilogue.emit(f, first, end, 0, channels)

    def _reduced(self, f: Function, x: Pointer) -> Register:
        length = f.size(self.length)
        combine, identity = (formulas.maximum, -math.inf) if self.kind == "max" else (add, 0)
        total = _fold(f, length, lambda at, n: _load(f, x + at, n, identity), combine, identity)
        return total / f.as_floats(length, f.target.lanes) if self.kind == "mean" else total


def _top(f: Function, x: Pointer, size: Index) -> Register:
    """A NaN need not win here, since it reaches every result through the sum."""
    lowest = -math.inf
    return _fold(f, size, lambda at, n: _load(f, x + at, n, lowest), Register.at_least, lowest)


def softmax(f: Function, x: Pointer, out: Pointer, size: Index) -> None:
    top = _top(f, x, size)

    def exponential(start: Index, count: Index) -> Register:
        value = formulas.exp(_load(f, x + start, count, -math.inf) - top)
        (out + start).store(value, count)
        return value

    factor = 1 / _fold(f, size, exponential)
    _map(f, out, out, size, lambda value: value * factor)


def _log_softmax(f: Function, x: Pointer, out: Pointer, size: Index) -> None:
    top = _top(f, x, size)
    total = _fold(f, size, lambda at, n: formulas.exp(_load(f, x + at, n, -math.inf) - top))
    logarithm = formulas.log(total)
    _map(f, x, out, size, lambda value: value - top - logarithm)


def _rms(f: Function, x: Pointer, out: Pointer, size: Index, epsilon: float) -> None:
    def square(start: Index, count: Index) -> Register:
        value = _load(f, x + start, count)
        return value * value

    mean = _fold(f, size, square) / f.as_floats(size, f.target.lanes)
    factor = 1 / (mean + epsilon).intrinsic("sqrt")
    _map(f, x, out, size, lambda value: value * factor)


def _standardise(f: Function, x: Pointer, out: Pointer, size: Index, epsilon: float) -> None:
    length = f.as_floats(size, f.target.lanes)
    mean = _fold(f, size, lambda start, count: _load(f, x + start, count)) / length

    def squared_deviation(start: Index, count: Index) -> Register:
        (out + start).store(_load(f, x + start, count) - mean, count)
        deviation = _load(f, out + start, count)
        return deviation * deviation

    variance = _fold(f, size, squared_deviation) / length
    factor = 1 / (variance + epsilon).intrinsic("sqrt")
    _map(f, out, out, size, lambda value: value * factor)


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


def _map(
    f: Function, x: Pointer, out: Pointer, size: Index, apply: Callable[[Register], Register]
) -> None:
    for start, count in f.spans(size, f.target.lanes):
        (out + start).store(apply(_load(f, x + start, count)), count)
