"""Passes from `pd_op` to `pd_op`, and the bases for writing your own."""

from xpir.dialects.families import import_families
from xpir.passes.auto_cast import AutoCastPass
from xpir.passes.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.canonicalize import CanonicalizePass
from xpir.passes.cse import CsePass
from xpir.passes.dce import DcePass

__all__ = [
    "AutoCastPass",
    "CanonicalizePass",
    "CsePass",
    "DcePass",
    "Parameters",
    "Pass",
    "Pattern",
    "Rewriter",
    "apply_patterns",
]

import_families(__name__)
