"""Many compiled calls as one, and copies as compiled calls, so that a tape rarely needs Python."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.builder import Function, Pointer
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.codegen.sizes import Given
from xpir.interp.native.thread_pool import Team, share

_AXES = 4
"""A compiled copy has this many loops around each contiguous run."""
_WORD = 4
_FEW_WORDS = 512
"""numpy is quicker at copying more than this many one by one."""


class CompiledCall(NamedTuple):
    address: int
    arrays: Sequence[Array]
    numbers: Sequence[int]
    is_shared: bool = False

    def table(self) -> list[int]:
        return [1 + len(self.arrays), *map(id, self.arrays), *self.numbers]


def _call_each(f: Function) -> None:
    """The table holds a count and the address of a team's board, and then three lists.

    For each call they say whether it is shared, its function's address, and where its table is.
    """
    count, board = f.table.index_at(0), f.at(f.table.index_at(1))
    for call in f.range(0, count):
        is_shared, address, start = (f.table.index_at(count * n + call + 2) for n in range(3))
        for shares in f.either(is_shared > 0):
            if shares:
                share(f, board, address, f.table + 2 * start)
            else:
                f.call(address, f.table + 2 * start, f.index(0), f.index(1))


def _copy_runs(f: Function) -> None:
    """The sizes are a run's length, and then each loop's count and its two strides."""

    def given(entry: int) -> Any:
        return f.size(Given((entry,)))

    def loop(axis: int, to: Pointer, source: Pointer) -> None:
        if axis < _AXES:
            count, to_step, source_step = (given(1 + 3 * axis + n) for n in range(3))
            for index in f.range(0, count):
                loop(axis + 1, to + index * to_step, source + index * source_step)
            return
        done = f.index(0)
        for width in (f.target.lanes, 1):
            end = given(0) - given(0) % width
            for start in f.range(done, end, width):
                (to + start).store((source + start).load(width), width)
            done = end

    loop(0, f.array(0), f.array(1))


class Batches:
    def __init__(self, team: Team | None, library: Library, compile: bool) -> None:
        self._team = team
        self._call_each = library.load("call each", _call_each, compile)
        self._copy_runs = library.load("copy runs", _copy_runs, compile)

    def copy(self, to: Array, source: Any) -> CompiledCall | None:
        """None if numpy has to do it, or does it better."""
        if not isinstance(source, np.ndarray) or source.dtype != to.dtype or to.itemsize % _WORD:
            return None
        if source.ndim > to.ndim or not (source.flags.aligned and to.flags.aligned):
            return None
        steps = (source if source.shape == to.shape else np.broadcast_to(source, to.shape)).strides
        axes = sorted(zip(to.strides, steps, to.shape, strict=True))
        merged = [[to.itemsize // _WORD, 1, 1]]  # innermost first, in words
        for to_step, step, size in axes:
            count, *inner = merged[-1]
            if [to_step, step] == [_WORD * count * each for each in inner]:
                merged[-1][0] *= size
            elif size != 1:
                merged.append([size, to_step // _WORD, step // _WORD])
        (run, _, _), *loops = merged
        if len(loops) > _AXES or (run < 8 and to.nbytes > _WORD * _FEW_WORDS):
            return None
        loops += [[1, 0, 0]] * (_AXES - len(loops))
        numbers = [run, *(number for loop in reversed(loops) for number in loop)]
        return CompiledCall(self._copy_runs.address, (to, source), numbers)

    def joined(self, calls: Sequence[CompiledCall]) -> list[Callable[[], object]]:
        """One call for them all, if there are any. Whoever makes it must keep the arrays alive."""
        tables = [call.table() for call in calls]
        are_shared = [call.is_shared and bool(self._team) for call in calls]
        index = self._index([call.address for call in calls], list(map(len, tables)), are_shared)
        table = _packed([*index, *(number for table in tables for number in table)])
        if self._team and any(are_shared):
            return [partial(self._team.run_batch, self._call_each, table)]
        return [partial(self._call_each, table, _FIRST, _ONE)] if calls else []

    def varying(
        self, calls: Sequence[tuple[int, Sequence[int], int]]
    ) -> Callable[[Sequence[Array], Sequence[int], Sequence[bool]], None]:
        """One call for several, which takes all their arrays and sizes, and which to share.

        Each is given as an address, the positions of its arrays, and the count of its sizes.
        """
        addresses, positions, counts = zip(*calls, strict=True)
        lengths = [1 + len(each) for each in positions]
        index = self._index(addresses, lengths, [False] * len(calls))
        # The sizes of all calls come last, so that each table is a distance and some arrays.
        first_size, starts = len(index) + sum(lengths), index[-len(calls) :]
        distances = [
            at - start
            for at, start in zip(accumulate(counts, initial=first_size), starts, strict=False)
        ]
        tables = itemgetter(
            *(n for k, each in enumerate(positions) for n in (k - len(calls), *each))
        )
        table = _packed([*index, *[0] * (sum(lengths) + sum(counts))])
        fill = struct.Struct(f"{len(table) - len(index)}q").pack_into

        def call(arrays: Sequence[Array], sizes: Sequence[int], are_shared: Sequence[bool]) -> None:
            fill(table, 8 * len(index), *tables([*map(id, arrays), *distances]), *sizes)
            if self._team:
                table[2 : 2 + len(are_shared)] = are_shared
            if self._team and any(are_shared):
                self._team.run_batch(self._call_each, table)
            else:
                self._call_each(table, _FIRST, _ONE)

        return call

    def _index(
        self, addresses: Sequence[int], lengths: Sequence[int], are_shared: Sequence[bool]
    ) -> list[int]:
        """The start of `_call_each`'s table, after which come tables of these lengths."""
        *starts, _ = accumulate(lengths, initial=2 + 3 * len(addresses))
        board = self._team.address if self._team else 0
        return [len(addresses), board, *are_shared, *addresses, *starts]


_FIRST, _ONE = ctypes.c_int64(0), ctypes.c_int64(1)


def _packed(numbers: list[int]) -> Any:
    return (ctypes.c_int64 * len(numbers))(*numbers)
