"""Shares out pieces of work that do not depend on each other, such as the layers of a model."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from xpir.interp.native.policy import Jit

T = TypeVar("T")
R = TypeVar("R")

_NAME = "xpir-analysis"


def is_worker() -> bool:
    """A worker must not share a kernel with the `Jit`'s team, which serves one caller."""
    return threading.current_thread().name.startswith(_NAME)


class Workers:
    """As many threads as compiled kernels take. They end when this is collected."""

    def __init__(self, jit: Jit | None) -> None:
        self.size = jit.team.size if jit and jit.team else 1
        self._pool = ThreadPoolExecutor(self.size, _NAME) if self.size > 1 else None

    def each(self, work: Callable[[T], R], items: Collection[T]) -> dict[T, R]:
        """Only work that is mostly outside Python, in kernels or in numpy, gains by it."""
        results = self._pool.map(work, items) if self._pool and len(items) > 1 else map(work, items)
        return dict(zip(items, results, strict=True))
