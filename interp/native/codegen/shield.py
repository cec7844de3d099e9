"""Keeps Ctrl-C out of llvmlite, where it can leave a lock held or an object with two owners."""

import _thread
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


def shielded(work: Callable[[], T]) -> T:
    """Python raises a signal's exception in the main thread only, so `work` runs on another.

    It uses `_thread`, because the locks of `threading` and `concurrent.futures` are themselves
    taken in Python code that a signal can interrupt.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    outcome: list[Any] = []
    finished = SimpleQueue[None]()

    def run() -> None:
        try:
            outcome.extend([work(), None])
        except BaseException as error:
            outcome.extend([None, error])
        finished.put(None)

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # the system allows no more threads
        return work()
    try:
        finished.get()
    finally:
        if not outcome:  # the process must not exit while LLVM is at work
            finished.get()
    result, error = outcome
    if error:
        raise error
    return result
