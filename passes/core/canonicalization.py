"""Ops offer canonicalization patterns by trait, for xDSL's `canonicalize` and xpir's alike."""

from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation
from xdsl.irdl import traits_def
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait

from xpir.dialects.core.op import OPS, family
from xpir.passes.core.base import Pattern


@dataclass(frozen=True)
class _Offers(HasCanonicalizationPatternsTrait):
    patterns: tuple[RewritePattern, ...]

    def get_patterns(self, op: type[Operation]) -> tuple[RewritePattern, ...]:
        return self.patterns

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return ()


def offer_patterns(*patterns: Pattern[Any]) -> None:
    """Gives each pattern to the ops that it rewrites. Dialects cannot import passes themselves."""
    for op_class in family(*(pattern.root for pattern in patterns)):
        own = tuple(pattern for pattern in patterns if issubclass(op_class, pattern.root))
        op_class.traits = traits_def(*op_class.traits, _Offers(own))


class _Rooted(RewritePattern):
    """A plain xDSL pattern, which may count on the class of its op."""

    def __init__(self, root: type[Operation], pattern: RewritePattern) -> None:
        self.root, self._pattern = root, pattern

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self._pattern.match_and_rewrite(op, rewriter)


def offered_patterns() -> list[RewritePattern]:
    """The patterns of all ops, users' own included."""
    found: dict[int, RewritePattern] = {}
    for op_class in OPS.values():
        for trait in op_class.get_traits_of_type(HasCanonicalizationPatternsTrait):
            for pattern in trait.get_patterns(op_class):
                rooted = pattern if isinstance(pattern, Pattern) else _Rooted(op_class, pattern)
                found[id(rooted)] = rooted
    return list(found.values())
