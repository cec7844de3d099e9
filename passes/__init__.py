"""Passes from `pd_op` to `pd_op`, and the bases for writing your own."""

from typing import TYPE_CHECKING, Any

from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, all_passes, apply_patterns
from xpir.passes.core.rule import Rule, constraint
from xpir.passes.core.terms import Constant, Maybe, OneOf, Op, Repeated, Value

if TYPE_CHECKING:
    from xpir.passes.amp.auto_cast import AutoCastPass
    from xpir.passes.amp.regions import AmpRegionPass
    from xpir.passes.amp.training import AmpPass
    from xpir.passes.autodiff.append_backward import AppendBackwardPass
    from xpir.passes.simplify.canonicalize import CanonicalizePass
    from xpir.passes.simplify.cse import CsePass
    from xpir.passes.simplify.dce import DcePass
    from xpir.passes.training.append_optimizer import AppendOptimizerPass
    from xpir.passes.training.recompute import RecomputePass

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
    "Maybe",
    "OneOf",
    "Op",
    "Parameters",
    "Pass",
    "Pattern",
    "RecomputePass",
    "Repeated",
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
