"""Samples that stay on disk until they are used."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar, overload

from xpir.dialects.core.types import Array

T = TypeVar("T")

_CACHE_BYTES = 256 << 20


class SampleFile(NamedTuple):
    name: str
    path: Path
    is_picture: bool


class SampleFiles(Sequence[dict[str, Array]]):
    """The feeds of each file. Those that fit in a small cache are read once, others at each use."""

    def __init__(
        self, files: Iterable[SampleFile], read: Callable[[SampleFile], dict[str, Array]]
    ) -> None:
        self.files = tuple(files)
        self._read = read
        self._cache: dict[int, dict[str, Array]] = {}
        self._room = _CACHE_BYTES

    def __len__(self) -> int:
        return len(self.files)

    @overload
    def __getitem__(self, index: int) -> dict[str, Array]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[dict[str, Array]]: ...
    def __getitem__(self, index: int | slice) -> dict[str, Array] | Sequence[dict[str, Array]]:
        if isinstance(index, slice):
            return Subset(self, range(len(self))[index])
        index = range(len(self))[index]
        if index in self._cache:
            return dict(self._cache[index])
        feeds = self._read(self.files[index])
        if (size := sum(array.nbytes for array in feeds.values())) <= self._room:
            self._cache[index] = dict(feeds)
            self._room -= size
        return feeds


class Subset(Sequence[T]):
    """Some items of a sequence, which it does not read until they are asked for."""

    def __init__(self, whole: Sequence[T], indices: Iterable[int]) -> None:
        self.whole, self.indices = whole, tuple(indices)

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        if isinstance(index, slice):
            return Subset(self.whole, self.indices[index])
        return self.whole[self.indices[index]]


def file_of(samples: Sequence[object], index: int) -> SampleFile | None:
    if isinstance(samples, Subset):
        return file_of(samples.whole, samples.indices[index])
    return samples.files[index] if isinstance(samples, SampleFiles) else None


def name_of(samples: Sequence[object], index: int) -> str:
    """A sample's file, or else its number."""
    if isinstance(samples, Subset):
        return name_of(samples.whole, samples.indices[index])
    file = file_of(samples, index)
    return file.name if file else f"sample {index + 1} of {len(samples)}"
