"""Turns an error in a user's pass or pattern into one line that points to their source."""

import inspect
import traceback
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Any

from xpir.errors import XpirError


class Mistake(XpirError):
    """An error whose message already says where the user's code is at fault."""


def is_built_in(definition: Any) -> bool:
    return definition.__module__.partition(".")[0] in ("xpir", "xdsl", "builtins", "abc", "typing")


def mistake(owner: type, message: str, method: str = "") -> Mistake:
    """An error at the line that defines the method, or else the class."""
    definition = getattr(owner, method, owner)
    with suppress(OSError, TypeError):  # there may be no source, as in an interactive session
        if not is_built_in(definition):
            if code := getattr(definition, "__code__", None):
                file, line = code.co_filename, code.co_firstlineno
            else:
                file, line = inspect.getfile(definition), inspect.getsourcelines(definition)[1]
            return Mistake(f"{file}:{line}: {owner.__name__}: {message}")
    return Mistake(f"{owner.__name__}: {message}")


@contextmanager
def pointing_into(owner: type, passing: type[Exception] = Mistake) -> Generator[None]:
    """Blames the last line that ran in a module of the class. Errors of `passing` go through."""
    try:
        yield
    except Exception as error:
        if is_built_in(owner) or isinstance(error, passing | MemoryError):
            raise
        message = str(error) if isinstance(error, XpirError) else f"{type(error).__name__}: {error}"
        modules = {base.__module__ for base in owner.__mro__ if not is_built_in(base)}
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_globals.get("__name__") in modules:
                place = f"{frame.f_code.co_filename}:{line}"
                raise Mistake(f"{place}: {owner.__name__}: {message}") from error
        raise mistake(owner, message) from error
