"""Keeps Python's cycle collector from walking a program again and again while it is built.

An IR is many small objects that all stay alive. At its usual pace the collector takes a third of
the compiler's time, and finds next to nothing.
"""

import atexit
import gc
import threading
from collections.abc import Generator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000
"""Some 100 MB, which bounds the garbage that can wait."""

_pace = threading.Lock()
"""Held by the call that has changed the collector's pace, and must change it back."""


@contextmanager
def rarely_collected() -> Generator[None]:
    """Spaces collections out during a block or a call, which may nest or run in any thread."""
    if not _pace.acquire(blocking=False):
        yield
        return
    young, *older = gc.get_threshold()
    try:
        if young:  # 0 turns the collector off
            gc.set_threshold(max(young, _OBJECTS_BETWEEN_COLLECTIONS), *older)
        yield
    finally:
        gc.set_threshold(young, *older)
        _pace.release()


@contextmanager
def importing() -> Generator[None]:
    """What modules define lasts, so it goes straight to the collector's oldest generation."""
    with rarely_collected():
        yield
        if not gc.get_freeze_count():  # or else this would thaw what the caller has frozen
            gc.freeze()
            gc.unfreeze()


def own_the_process() -> None:
    """For a command: neither its modules, nor what is left when it exits, need collecting."""
    gc.freeze()
    atexit.register(gc.freeze)
