"""Copies that a recording can see, so that its replay makes them without the code that asked."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeAlias, TypeVar

from xpir.dialects.core.types import Array

T = TypeVar("T")

Copy: TypeAlias = tuple[Array, Array | float]
"""A destination, and what is broadcast to it."""

_noted: ContextVar[list[Copy] | None] = ContextVar("copies", default=None)


def copy(destination: Array, source: Array | float) -> None:
    destination[...] = source
    if (noted := _noted.get()) is not None:
        noted.append((destination, source))


def with_copies(function: Callable[..., T], *arguments: Any) -> tuple[T, list[Copy]]:
    """The function's result, and the copies that it has made."""
    context, noted = copy_context(), list[Copy]()
    context.run(_noted.set, noted)
    return context.run(function, *arguments), noted
