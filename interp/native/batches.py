"""Many compiled calls as one, and copies as compiled calls, so that a tape rarely needs Python."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.builder import Function, Pointer
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.codegen.sizes import Given
from xpir.interp.native.thread_pool import Team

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
    """The table holds a count, and then the address of each function and where its table is."""
    for call in f.range(0, f.table.index_at(0)):
        address, start = (f.table.index_at(call * 2 + n) for n in (1, 2))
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
        self._copy_address = ctypes.cast(self._copy_runs, ctypes.c_void_p).value or 0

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
        return CompiledCall(self._copy_address, (to, source), numbers)

    def joined(self, calls: Sequence[CompiledCall]) -> list[Callable[[], object]]:
        """Whoever makes these calls must keep the arrays alive."""
        joined: list[Callable[[], object]] = []
        for is_shared, group in groupby(calls, lambda call: call.is_shared and bool(self._team)):
            if is_shared:
                joined += [partial(self._share, c.address, _packed(c.table())) for c in group]
                continue
            members = list(group)
            index, tables = [len(members)], list[int]()
            for call in members:
                index += [call.address, 1 + 2 * len(members) + len(tables)]
                tables += call.table()
            joined.append(partial(self._call_each, _packed(index + tables), _FIRST, _ONE))
        return joined

    def _share(self, address: int, table: Any) -> None:
        assert self._team
        self._team.run(address, ctypes.addressof(table))


_FIRST, _ONE = ctypes.c_int64(0), ctypes.c_int64(1)


def _packed(numbers: list[int]) -> Any:
    return (ctypes.c_int64 * len(numbers))(*numbers)
