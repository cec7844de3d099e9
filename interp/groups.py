"""What a rank's kernels need from the layer that carries their messages."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Protocol

from xpir.dialects.core.types import Array
from xpir.errors import XpirError


class Group(Protocol):
    """The ranks along one mesh axis. Every method returns new arrays."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def all_reduce(self, flat: Array, reduction: str) -> Array: ...
    def reduce_scatter(self, flat: Array, counts: Sequence[int]) -> Array: ...
    def all_gather(self, part: Array) -> list[Array]: ...
    def all_to_all(self, parts: Sequence[Array]) -> list[Array]: ...


GROUPS: ContextVar[Mapping[str, Group] | None] = ContextVar("groups", default=None)
"""This rank's group along each mesh axis."""


def group(axis: str) -> Group:
    groups = GROUPS.get() or {}
    if axis not in groups:
        raise XpirError(f"no ranks run along the mesh axis '{axis}'; apply the shard pass")
    return groups[axis]
