"""BLAS has one thread limit for the whole process, so runs that overlap must share it."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_owner = threading.RLock()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController  # scans the loaded libraries, so only on demand

    return ThreadpoolController()


def _holds_already(limit: int) -> bool:
    """Asking takes a fiftieth of the time that setting and restoring do."""
    for library in _controller().lib_controllers:  # noqa: SIM110
        if library.get_num_threads() != limit:
            return False
    return True


def with_blas_threads(limit: int | None, work: Callable[[], T]) -> T:
    """Only the first run sets the limit, since a second would later restore the first one's."""
    if not limit or _holds_already(limit) or not _owner.acquire(blocking=False):
        return work()
    try:
        with _controller().limit(limits=limit):
            return work()
    finally:
        _owner.release()
