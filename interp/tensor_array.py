"""The value of a tensor array while a program runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

from xpir.dialects.core.types import Array

_BITS = 5
_MASK = (1 << _BITS) - 1

Item: TypeAlias = Array | None
"""None where nothing was written."""
_Node: TypeAlias = dict[int, Any]


@dataclass(frozen=True, eq=False)
class _Trie:
    """An immutable map from positions to items. A changed copy shares all but one path."""

    root: _Node
    shift: int = 0
    """The bits of a position that the levels below the root consume."""

    def get(self, position: int) -> Item:
        if position >> self.shift > _MASK:
            return None
        node = self.root
        for shift in range(self.shift, 0, -_BITS):
            node = node.get(position >> shift & _MASK, {})
        return node.get(position & _MASK)

    def set(self, position: int, item: Item) -> _Trie:
        root, shift = self.root, self.shift
        while position >> shift > _MASK:
            root, shift = {0: root}, shift + _BITS
        return _Trie(_with_item(root, shift, position, item), shift)


def _with_item(node: _Node, shift: int, position: int, item: Item) -> _Node:
    key = position >> shift & _MASK
    child = _with_item(node.get(key, {}), shift - _BITS, position, item) if shift else item
    return node | {key: child}


class Tensors(Sequence[Item]):
    """An immutable list, in which a write costs the logarithm of the length and not a copy."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._trie, self._start, self._length = _Trie({}), 0, 0
        for item in items:
            self._trie = self._trie.set(self._length, item)
            self._length += 1

    @staticmethod
    def of(items: Iterable[Item]) -> Tensors:
        return items if isinstance(items, Tensors) else Tensors(items)

    @staticmethod
    def _window(trie: _Trie, start: int, length: int) -> Tensors:
        array = Tensors()
        array._trie, array._start, array._length = trie, start, length
        return array

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        return map(self._trie.get, self._positions)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Tensors: ...
    def __getitem__(self, index: int | slice) -> Item | Tensors:
        """A slice costs the items that it keeps or those that it drops, whichever are fewer."""
        kept = self._positions[index]
        if isinstance(kept, int):
            return self._trie.get(kept)
        if 2 * len(kept) <= len(self) or kept.step != 1:
            return Tensors(map(self._trie.get, kept))
        trie = self._trie
        for position in (*range(self._start, kept.start), *range(kept.stop, self._positions.stop)):
            trie = trie.set(position, None)
        return self._window(trie, kept.start, len(kept))

    def with_item(self, index: int, item: Item) -> Tensors:
        """An index past the end lengthens the array."""
        trie = self._trie.set(self._start + index, item)
        return self._window(trie, self._start, max(self._length, index + 1))

    def without(self, index: int) -> Tensors:
        """Closes the gap from the nearer end."""
        array = self
        if 2 * index < len(self):
            for earlier in range(index):
                array = array.with_item(earlier + 1, self[earlier])
            return array[1:]
        for later in range(index + 1, len(self)):
            array = array.with_item(later - 1, self[later])
        return array[:-1]

    @property
    def _positions(self) -> range:
        return range(self._start, self._start + self._length)
