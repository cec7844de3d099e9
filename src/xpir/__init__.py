"""PaddlePaddle's IR in pure Python, built on xDSL."""

import importlib
from typing import TYPE_CHECKING, Any

from xpir import garbage
from xpir.errors import XpirError, XpirWarning

with garbage.importing():
    from xpir.executor import Executor
    from xpir.interp.stats import OpStats, collect_op_stats
    from xpir.loading import load, parse
    from xpir.program import Program

if TYPE_CHECKING:
    from xpir.builder import Builder
    from xpir.function import Function
    from xpir.precision import tune

__all__ = [
    "Builder",
    "Executor",
    "Function",
    "OpStats",
    "Program",
    "XpirError",
    "XpirWarning",
    "collect_op_stats",
    "load",
    "parse",
    "tune",
]

_ON_FIRST_USE = {"Builder": "builder", "Function": "function", "tune": "precision"}


def __getattr__(name: str) -> Any:
    """Keeps what most runs do not need out of the start-up time."""
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'xpir' has no attribute '{name}'")
    return getattr(importlib.import_module(f"xpir.{_ON_FIRST_USE[name]}"), name)
