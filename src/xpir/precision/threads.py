"""Shares out pieces of work that do not depend on each other, such as the layers of a model."""

import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_NAME = "xpir-analysis"


def is_worker() -> bool:
    """A worker must not share a kernel with a `Jit`'s team, which serves one caller."""
    return threading.current_thread().name.startswith(_NAME)


class Workers:
    """Only work that is mostly outside Python gains by them. They end when this is collected."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size, _NAME) if size > 1 else None

    def map(self, work: Callable[..., R], *arguments: Collection[Any]) -> Iterable[R]:
        """It must do no harm to repeat a piece of the work."""
        if self._pool and min(map(len, arguments)) > 1:
            try:
                return self._pool.map(work, *arguments)
            except RuntimeError:  # the system allows no more threads
                self._pool.shutdown(cancel_futures=True)
                self._pool = None
        return map(work, *arguments)

    def each(self, work: Callable[[T], R], items: Collection[T]) -> dict[T, R]:
        return dict(zip(items, self.map(work, items), strict=True))
