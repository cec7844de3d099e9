"""Passes from `pd_op` to `pd_op`, and the bases for writing your own."""

from typing import TYPE_CHECKING, Any

from xpir.passes.base import Parameters, Pass, Pattern, Rewriter, all_passes, apply_patterns
from xpir.passes.rule import Constant, Op, Rule, Value, constraint

if TYPE_CHECKING:
    from xpir.passes.amp import AmpPass
    from xpir.passes.append_backward import AppendBackwardPass
    from xpir.passes.append_optimizer import AppendOptimizerPass
    from xpir.passes.auto_cast import AutoCastPass
    from xpir.passes.canonicalize import CanonicalizePass
    from xpir.passes.cse import CsePass
    from xpir.passes.dce import DcePass
    from xpir.passes.recompute import RecomputePass
    from xpir.passes.regions import AmpRegionPass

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


def __getattr__(name: str) -> Any:
    """A run that applies no pass does not pay for loading them."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return next(each for each in all_passes().values() if each.__name__ == name)
