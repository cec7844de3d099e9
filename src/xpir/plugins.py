"""Loads users' passes, ops and kernels, which register themselves as they are defined."""

import importlib.util
import inspect
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from xdsl.passes import ModulePass

from xpir.errors import XpirError, XpirWarning
from xpir.passes.core.base import register

ENTRY_POINT_GROUP = "xpir.plugins"

loaded_files: list[Path] = []
"""The ranks of a sharded program load them too."""
_modules: list[ModuleType] = []


@cache
def load_installed() -> None:
    """A broken package is only warned of, so that it cannot stop work that does not need it."""
    from importlib.metadata import entry_points  # slow to import, and the library seldom needs it

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
            _register_plain_passes(entry.module)
        except Exception as error:
            message = f"cannot load the plug-in {entry.value}: {type(error).__name__}: {error}"
            warnings.warn(message, XpirWarning, stacklevel=2)


def load_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"xpir_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise XpirError(f"cannot load {path}: give the path of a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == spec.origin]
        place = f"{path}:{lines[-1]}" if lines else path
        raise XpirError(f"cannot load {place}: {type(error).__name__}: {error}") from None
    _register_plain_passes(spec.name)
    _modules.append(module)
    loaded_files.append(path.resolve())


def loaded_functions() -> dict[str, Callable[..., Any]]:
    """What the loaded files define or import that can be called, by name."""
    names = (vars(module) for module in _modules)
    return {name: item for each in names for name, item in each.items() if callable(item)}


def _register_plain_passes(module: str) -> None:
    """xDSL's own kind of pass does not register itself."""
    for item in list(vars(sys.modules[module]).values()):
        defined_here = inspect.isclass(item) and item.__module__ == module
        if defined_here and issubclass(item, ModulePass) and "name" in vars(item):
            register(item)
