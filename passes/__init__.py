"""Passes from `pd_op` to `pd_op`, and the bases for writing your own."""

from xpir.dialects.families import import_families
from xpir.passes.amp import AmpPass
from xpir.passes.append_backward import AppendBackwardPass
from xpir.passes.append_optimizer import AppendOptimizerPass
from xpir.passes.auto_cast import AutoCastPass
from xpir.passes.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.canonicalize import CanonicalizePass
from xpir.passes.cse import CsePass
from xpir.passes.dce import DcePass
from xpir.passes.recompute import RecomputePass
from xpir.passes.regions import AmpRegionPass
from xpir.passes.rule import Constant, Op, Rule, Value, constraint

__all__ = [
    "AmpPass",
    "AmpRegionPass",
    "AppendBackwardPass",
    "AppendOptimizerPass",
    "AutoCastPass",
    "CanonicalizePass",
    "Constant",
    "CsePass",
    "DcePass",
    "Op",
    "Parameters",
    "Pass",
    "Pattern",
    "RecomputePass",
    "Rewriter",
    "Rule",
    "Value",
    "apply_patterns",
    "constraint",
]

import_families(__name__)
