"""Several statistics of float32 arrays in one pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import add

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.builder import Function, ceil_div
from xpir.interp.native.codegen.registers import Register, Variable
from xpir.interp.native.codegen.sizes import Given
from xpir.interp.native.routines import Routines, dense

_BLOCK = 4096
"""The elements of a task, whose sums are kept apart: they lose few digits, and count exactly."""
MOST_SIZES = 256

_FOLDS: dict[str, tuple[Callable[[Register, Register], Register], float, Callable[..., float]]] = {
    "+": (add, 0, sum),
    "<": (Register.at_most, math.inf, min),
    ">": (Register.at_least, 0, max),
}


@dataclass(frozen=True)
class _Summary:
    """Array 0 gets a row for each task. After the inputs comes an array of numbers."""

    terms: Callable[..., Sequence[Register]]
    """From a vector of each input and of each number. Zeros must leave each fold as it is."""
    inputs: int
    numbers: int
    folds: str

    def __repr__(self) -> str:
        return f"Summary({self.terms.__name__})"

    def emit(self, f: Function) -> None:
        size, lanes = f.index(Given((0,))), f.target.lanes
        folds = [_FOLDS[fold] for fold in self.folds]
        numbers = [(f.array(1 + self.inputs) + n).broadcast(lanes) for n in range(self.numbers)]
        for task in f.tasks(ceil_div(size, _BLOCK)):
            totals = [Variable(f.full(lanes, identity)) for _, identity, _ in folds]
            inputs = [f.array(1 + n) + task * _BLOCK for n in range(self.inputs)]
            for start, count in f.spans((size - task * _BLOCK).at_most(_BLOCK), lanes):
                terms = self.terms(*((each + start).load(count) for each in inputs), *numbers)
                for total, (combine, _, _), term in zip(totals, folds, terms, strict=True):
                    total.set(combine(total.get(), term))
            for n, (total, (combine, _, _)) in enumerate(zip(totals, folds, strict=True)):
                (f.array(0) + task * len(folds) + n).store(total.get().across_lanes(combine), 1)


class Summaries:
    """Computes one `_Summary`, for one thread at a time."""

    def __init__(self, summary: _Summary, routines: Routines, *numbers: float) -> None:
        self._folds, self._numbers = summary.folds, np.array(numbers, np.float32)
        arrays, steps = summary.inputs + 2, len(summary.folds)
        self._call = lru_cache(MOST_SIZES)(
            lambda size: routines.bind(summary, arrays, (size,), size * steps)
        )

    def __call__(self, first: Array, *others: Array) -> list[float]:
        """The arrays must have one shape, and not be empty."""
        first = dense(first)
        others = tuple(a if a.strides == first.strides else _laid_like(first, a) for a in others)
        rows = np.empty((-(-first.size // _BLOCK), len(self._folds)), np.float32)
        self._call(first.size)(rows, first, *others, self._numbers)
        columns = zip(self._folds, rows.T.tolist(), strict=True)
        return [_FOLDS[fold][2](column) for fold, column in columns]


def _laid_like(model: Array, array: Array) -> Array:
    np.copyto(result := np.empty_like(model), array)
    return result


def _squares(a: Register, b: Register, c: Register) -> list[Register]:
    return [each * each for each in (a - b, b - c, a - c, c)]


def _magnitudes(x: Register, flushed: Register, least_normal: Register) -> list[Register]:
    size, zero = abs(x), x.like(0)
    least = x.like(math.inf).where(size > 0, size)
    return [least, size, zero.where(least < flushed, 1), zero.where(least < least_normal, 1)]


SQUARES = _Summary(_squares, 3, 0, "++++")
"""Of `a`, `b` and `c`: the squared norms of `a - b`, `b - c`, `a - c` and `c`."""
MAGNITUDES = _Summary(_magnitudes, 1, 2, "<>++")
"""Zeros and NaN aside: the least and the largest, and how many lie below each of two numbers."""
