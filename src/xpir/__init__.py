"""PaddlePaddle's IR in pure Python, built on xDSL."""

from xpir.errors import XpirError, XpirWarning
from xpir.executor import Executor
from xpir.interp.stats import OpStats, collect_op_stats
from xpir.loading import load, parse
from xpir.program import Program

__all__ = [
    "Executor",
    "OpStats",
    "Program",
    "XpirError",
    "XpirWarning",
    "collect_op_stats",
    "load",
    "parse",
]
