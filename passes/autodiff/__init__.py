"""Reverse-mode differentiation: the engine, and the rules that are more than one gradient op."""

from xpir.dialects.core.families import import_families
from xpir.passes.autodiff.engine import Backward, differentiate, gradient_rule

__all__ = ["Backward", "differentiate", "gradient_rule"]

import_families(__name__)
