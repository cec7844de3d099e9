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


def with_blas_threads(limit: int | None, work: Callable[..., T], *arguments: Any) -> T:
    """Only the first run sets the limit, since a second would later restore the first one's."""
    for library in _controller().lib_controllers if limit else ():
        # Asking takes a twentieth of the time that setting and restoring do.
        if library.get_num_threads() != limit and _owner.acquire(blocking=False):
            try:
                with _controller().limit(limits=limit):
                    return work(*arguments)
            finally:
                _owner.release()
    return work(*arguments)
