"""Where a recording's arrays lie, so that a tape can lay them out again in one arena."""

import bisect
import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from xpir.dialects.core.types import Array, Ints, Shape
from xpir.interp.tensor_array import Tensors

LINE = 64


@dataclass(eq=False, slots=True)
class Block:
    """Memory whose contents change from run to run. Its life is counted in a tape's entries."""

    address: int
    """Where it lay in the recording."""
    size: int
    first: int
    last: int
    original: "Block | None" = None
    """It starts as a copy of that block, and so can take its place if that one dies there."""
    offset: int = 0


class Place(NamedTuple):
    """An array in a block."""

    block: Block
    start: int
    shape: Shape
    strides: Ints
    dtype: np.dtype[Any]


_LEAVES, _NESTS = (np.ndarray, Place), (list, tuple, Tensors)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with `function` of each array or place in it."""
    if isinstance(value, _LEAVES):
        return function(value)
    if type(value) in _NESTS:
        return type(value)([mapped(function, item) for item in value])
    return value


def leaves(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif type(value) in _NESTS:
        for item in value:
            yield from leaves(item)


def owner(array: Array) -> Array:
    """The array that holds its memory."""
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        array = base if isinstance(base, np.ndarray) else array
    return array


def _address(array: Array) -> int:
    """As numpy's C API finds it, which is ten times as quick as `array.ctypes.data`."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def aligned_bytes(count: int) -> Array:
    memory = np.empty(count + LINE, np.uint8)
    return memory[-_address(memory) % LINE :][:count]


def twin(array: Array) -> Array:
    """A copy with the same strides, on which the order of numpy's sums depends."""
    if array.flags.c_contiguous and array.nbytes < 16 * LINE:  # as an empty array is
        return array.copy()
    low, high = byte_bounds(array)
    start = _address(array) - low
    copy = np.ndarray(array.shape, array.dtype, aligned_bytes(high - low), start, array.strides)
    copy[...] = array
    return copy


class Places:
    """Tells the arrays of a recording that vary, which lie in blocks, from those that are fixed."""

    def __init__(self, room: int) -> None:
        """It raises `MemoryError` once the arrays that it is shown take more bytes at a time."""
        self.blocks: list[Block] = []
        self._block_of: dict[int, Block] = {}
        self._watched: dict[int, weakref.ref[Array]] = {}
        self._room, self.held = room, 0

    def add(self, array: Array, time: int | None) -> Array:
        """Takes note of new memory: it varies from entry `time` on, or is fixed if that is None."""
        memory = owner(array)
        if not array.size or (key := id(memory)) in self._watched:
            return array
        self._watched[key] = weakref.ref(memory, partial(self._forget, key, memory.nbytes))
        self.held += memory.nbytes
        if self.held > self._room:
            raise MemoryError
        if time is not None:
            skew = (address := _address(memory)) % LINE
            size = -(-(skew + memory.nbytes) // LINE) * LINE
            self.blocks.append(block := Block(address - skew, size, time, time))
            self._block_of[key] = block
        return array

    def _forget(self, key: int, size: int, _: object) -> None:
        self._block_of.pop(key, None)
        self._watched.pop(key, None)
        self.held -= size

    def close(self) -> None:
        self._watched.clear()

    def varies(self, value: Any) -> bool:
        """A tensor array counts as varying, since looking through it would take too long."""
        if isinstance(value, np.ndarray):
            return id(owner(value)) in self._block_of and value.size > 0
        if type(value) is list:
            return any(map(self.varies, value))
        return type(value) is Tensors

    def locate(self, time: int, array: Array) -> Array | Place:
        """What stands for the array in entry `time`: its place, or itself if it is fixed."""
        if not array.size:
            return array.copy()
        if (block := self._block_of.get(id(owner(array)))) is None:
            return array
        block.last = time
        start = _address(array) - block.address
        return Place(block, start, array.shape, array.strides, array.dtype)


def lay_out(blocks: Iterable[Block]) -> int:
    """Gives each block the lowest offset that is free for its life. Returns the bytes needed."""
    live: list[Block] = []
    extent = 0
    for block in blocks:
        live = [other for other in live if other.last >= block.first]
        if (original := block.original) and original.last == block.first:
            live.remove(original)
            block.offset, block.size = original.offset, max(block.size, original.size)
        else:
            for other in live:
                if block.offset + block.size <= other.offset:
                    break
                block.offset = other.offset + other.size
        bisect.insort(live, block, key=attrgetter("offset"))
        extent = max(extent, block.offset + block.size)
    return extent
