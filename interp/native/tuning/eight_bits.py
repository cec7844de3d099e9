"""Compiled forms of what calibrating for 8 bits spends its time in."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Register, Variable
from xpir.interp.native.codegen.sizes import given
from xpir.interp.native.nests import formulas
from xpir.interp.native.routines import Routines
from xpir.interp.native.training.by_rows import Row
from xpir.interp.native.training.sweeps import Sweeps

_PATCHES = 32
"""So many patches of a vector of channels stay in the nearest cache."""
_TOGETHER = 4
"""The products of so many taps are summed at once, each way."""


def _extremes(row: Row, x: Pointer, lows: Pointer, highs: Pointer) -> None:
    for at in row.spans():
        value = at[x]
        at[lows], at[highs] = at[lows].at_most(value), formulas.maximum(at[highs], value)


def _squares(row: Row, x: Pointer, sums: Pointer) -> None:
    for at in row.spans():
        value = at[x]
        at[sums] += value * value


def _excess_squares(row: Row, x: Pointer, bounds: Pointer, sums: Pointer) -> None:
    sign = row.number(0)
    for at in row.spans():
        excess = (at[x] * sign - at[bounds]).at_least(0)
        at[sums] += excess * excess


def _on_grid(row: Row, x: Register) -> Register:
    step, least, largest = map(row.number, range(3))
    return (x / step).intrinsic("rint").clip(least, largest) * step


def _quantized(row: Row, x: Pointer, gains: Pointer, shifts: Pointer, out: Pointer) -> None:
    for at in row.spans():
        at[out] = _on_grid(row, at[x] * at[gains] + at[shifts])


def _effects_of_rounding(row: Row, x: Pointer, g: Pointer, *others: Pointer) -> None:
    gains, shifts, sums = others
    for at in row.spans():
        exact = at[x] * at[gains] + at[shifts]
        at[sums] += (_on_grid(row, exact) - exact) * at[g]


def _effects(row: Row, x: Pointer, y: Pointer, g: Pointer, shifts: Pointer, sums: Pointer) -> None:
    for at in row.spans():
        at[sums] += (at[x] + at[shifts] - at[y]) * at[g]


@dataclass(frozen=True)
class _TapProducts:
    """For each vector of channels, adds the products of each tap and those up to it to array 0.

    The taps are those of array 1 less array 2. Array 3 holds a block of them, and has more taps,
    which the kernel reads but leaves as they are.
    """

    def emit(self, f: Function) -> None:
        patches, taps, room, channels = map(f.index, islice(given(), 4))
        lanes, block = f.target.lanes, f.array(3)
        for task in f.tasks(ceil_div(channels, lanes)):
            x, origin = (f.array(n) + task * lanes for n in (1, 2))
            count, sums = (channels - task * lanes).at_most(lanes), task * room * room * lanes
            for first in f.range(0, patches, _PATCHES):
                some = (patches - first).at_most(_PATCHES)
                for patch in f.range(0, some):
                    for tap in f.range(0, taps):
                        value = (x + ((first + patch) * taps + tap) * channels).load(count)
                        value -= (origin + tap * channels).load(count)
                        (block + (patch * room + tap) * lanes).store(value, lanes)
                for top in f.range(0, room, _TOGETHER // 2):
                    for left in f.range(0, top + 1, _TOGETHER):
                        corner = f.array(0) + sums + (top * room + left) * lanes
                        self._add_tile(f, corner, some, room, top, left)

    def _add_tile(
        self,
        f: Function,
        corner: Pointer,
        patches: Register,
        room: Register,
        top: Register,
        left: Register,
    ) -> None:
        lanes, pairs = f.target.lanes, list(np.ndindex(_TOGETHER // 2, _TOGETHER))
        totals = [Variable(f.full(lanes, 0)) for _ in pairs]
        for patch in f.range(0, patches):
            line = f.array(3) + patch * room * lanes
            down = [(line + (top + i) * lanes).load(lanes) for i in range(_TOGETHER // 2)]
            across = [(line + (left + j) * lanes).load(lanes) for j in range(_TOGETHER)]
            for (i, j), total in zip(pairs, totals, strict=True):
                total.set(down[i].multiply_add(across[j], total.get()))
        for (i, j), total in zip(pairs, totals, strict=True):
            place = corner + (room * i + j) * lanes
            place.store(place.load(lanes) + total.get(), lanes)


@dataclass(frozen=True)
class _RoundColumns:
    """See `EightBitKernels.round_columns`, whose arrays it takes in that order."""

    def emit(self, f: Function) -> None:
        groups, columns, rows, start, end = map(f.index, islice(given(), 5))
        for group in f.tasks(groups):
            factor = f.array(6) + group * columns * columns
            for first, count in f.spans(rows, f.target.lanes):
                at = group * columns * rows + first
                levels, errors, aims, exact, low, high = (f.array(n) + at for n in range(6))
                for done in f.range(0, end - start):
                    column = end - 1 - done
                    aim = Variable((aims + (here := column * rows)).load(count))
                    for later in f.range(column + 1, end):
                        share = (factor + later * columns + column).broadcast(count)
                        aim.set(share.multiply_add((errors + later * rows).load(count), aim.get()))
                    bounds = ((each + here).load(count) for each in (low, high))
                    (levels + here).store(level := aim.get().clip(*bounds).intrinsic("rint"), count)
                    (errors + here).store((exact + here).load(count) - level, count)


class EightBitKernels:
    """For one thread at a time. Arrays are float32 and not empty, and channels come last.

    A grid is a step, and the least and the largest multiple of it.
    """

    def __init__(self, routines: Routines) -> None:
        self._routines, self._by_rows = routines, Sweeps(routines).by_rows

    def extremes(self, x: Array) -> list[Array]:
        """Each channel's least and largest value. The latter is NaN if any is."""
        return self._by_rows(_extremes, "mLH", x)

    def squares(self, x: Array) -> Array:
        return self._by_rows(_squares, "mS", x)[0]

    def excess_squares(self, x: Array, sign: int, bounds: Array) -> Array:
        return self._by_rows(_excess_squares, "mcS", x, bounds, numbers=[sign])[0]

    def quantized(self, x: Array, gains: Array, shifts: Array, grid: Sequence[float]) -> Array:
        return self._by_rows(_quantized, "mccM", x, gains, shifts, numbers=grid)[0]

    def effects_of_rounding(
        self, x: Array, g: Array, gains: Array, shifts: Array, grid: Sequence[float]
    ) -> Array:
        return self._by_rows(_effects_of_rounding, "mmccS", x, g, gains, shifts, numbers=grid)[0]

    def effects(self, x: Array, y: Array, g: Array, shifts: Array) -> Array:
        return self._by_rows(_effects, "mmmcS", x, y, g, shifts)[0]

    def tap_moments(self, patches: Array, origin: Array) -> tuple[Array, Array]:
        """Of [patches, taps, channels] less `origin`: each channel's sums, and sums of products."""
        (count, taps, channels), lanes = patches.shape, self._routines.target.lanes
        room, vectors = -(-(taps + 1) // _TOGETHER) * _TOGETHER, -(-channels // lanes)
        sums, block = (
            np.zeros((vectors, room, room, lanes), "f"),
            aligned_empty((_PATCHES, room, lanes)),
        )
        block.fill(1)  # the products with the first spare tap are the plain sums
        arrays = (sums, np.ascontiguousarray(patches), np.ascontiguousarray(origin), block)
        self._routines.run(_TapProducts(), arrays, (count, taps, room, channels), work=0)
        sums = sums.transpose(0, 3, 1, 2).reshape(-1, room, room)[:channels]
        lower = sums[:, :taps, :taps]
        return sums[:, taps, :taps], np.where(np.tri(taps, dtype=bool), lower, lower.mT)

    def round_columns(self, arrays: Sequence[Array], factor: Array, start: int, end: int) -> None:
        """From the last of these columns to the first, rounds its aims plus the errors after it.

        The arrays are levels and errors, which it writes, and aims, exact values and the bounds.
        All are contiguous [groups, columns, rows], and `factor` is [groups, columns, columns].
        """
        sizes = (*arrays[0].shape, start, end)
        self._routines.run(_RoundColumns(), (*arrays, factor), sizes, work=0)
