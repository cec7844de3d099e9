"""Sizes and strides as a loop nest knows them: fixed numbers, or given with each call."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Given:
    """`factor` times some entries of the list of sizes that a kernel is called with."""

    entries: tuple[int, ...]
    factor: int = 1
    held: tuple[tuple[int, int], ...] = ()
    """Further factors, each an int64 array's number and a position in it."""

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, Given):
            entries = tuple(sorted(self.entries + other.entries))
            return Given(entries, self.factor * other.factor, self.held + other.held)
        return Given(self.entries, self.factor * other, self.held) if other else 0

    __rmul__ = __mul__


Size: TypeAlias = int | Given


def given(first: int = 0) -> Iterator[Given]:
    """The entries of the list, one after another."""
    return (Given((entry,)) for entry in itertools.count(first))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def contiguous_strides(sizes: Sequence[Size]) -> list[Size]:
    return [product(sizes[axis + 1 :]) for axis in range(len(sizes))]


class Holder:
    """Moves the numbers of a nest into an array, so that other layers can share its code."""

    def __init__(self, array: int, lanes: int) -> None:
        self._array, self._lanes = array, lanes
        self.numbers: list[int] = []

    def __call__(self, size: Size, unit: int = 1) -> Size:
        """The code will know only that it is a multiple of `unit`."""
        if size == 0:
            return 0
        size = Given((), size) if isinstance(size, int) else size
        self.numbers.append(size.factor // unit)
        return Given(size.entries, unit, ((self._array, len(self.numbers) - 1),))

    def row(self, size: Size) -> Size:
        """A row of whole vectors needs no masks. One that varies anyway stays as it is."""
        if isinstance(size, Given):
            return size
        return self(size, 1 if size % self._lanes else self._lanes)

    def walk(self, walk: Walk) -> Walk:
        """Unit strides stay, since they decide the instructions."""
        return Walk(tuple((self(n), step if step == 1 else self(step)) for n, step in walk.axes))


@dataclass(frozen=True)
class Walk:
    """Nested axes, each a size and a stride, outermost first, with those merged that can be."""

    axes: tuple[tuple[Size, Size], ...] = ()

    @staticmethod
    def of(sizes: Sequence[Size], strides: Sequence[Size]) -> Walk:
        axes: list[tuple[Size, Size]] = []
        for size, stride in zip(sizes, strides, strict=True):
            if size == 1:
                continue
            if axes and axes[-1][1] == size * stride:
                axes[-1] = (axes[-1][0] * size, stride)
            else:
                axes.append((size, stride))
        return Walk(tuple(axes))

    @property
    def length(self) -> Size:
        return product(size for size, _ in self.axes)

    @property
    def step(self) -> Size:
        """The innermost stride."""
        return self.axes[-1][1] if self.axes else 0
