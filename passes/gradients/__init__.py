"""Reverse-mode differentiation: the engine, and the rules that are more than one gradient op."""

from xpir.dialects.families import import_families
from xpir.passes.gradients.engine import Backward, differentiate, gradient_rule

__all__ = ["Backward", "differentiate", "gradient_rule"]

import_families(__name__)
