"""What ops say about themselves as xDSL traits, which xDSL's passes and xpir's both go by.

An op is `Pure` unless it says otherwise. One with no trait for its effects may do anything.
"""

from collections.abc import Set
from dataclasses import dataclass
from functools import cache
from typing import Any

from xdsl.ir import Operation
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    OpTrait,
    Resource,
    get_effects,
)


@dataclass(frozen=True)
class _Named(Resource):
    label: str

    def name(self) -> str:
        return self.label


RANDOM_NUMBERS = _Named("random numbers")
_PARAMETERS = _Named("parameters")
_OUTSIDE = _Named("input and output")


class Random(MemoryEffect):
    """The op draws numbers whenever its `is_random` holds.

    A draw counts as an allocation: two are never the same, and one that nothing reads may go.
    """

    @classmethod
    def get_effects(cls, op: Any) -> Set[EffectInstance]:
        drawn = op.results if op.is_random else ()
        return {EffectInstance(MemoryEffectKind.ALLOC, value, RANDOM_NUMBERS) for value in drawn}


class WritesState(MemoryEffect):
    """The op changes a parameter."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.WRITE, resource=_PARAMETERS)}


class Observable(MemoryEffect):
    """The caller sees the op run: it takes an input, gives an output, prints or stops the run."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.WRITE, resource=_OUTSIDE)}


class Quantizer(OpTrait):
    """The op marks a tensor as quantized. Engines look for it, so constant folding leaves it."""


@cache
def _is_always_pure(traits: frozenset[OpTrait]) -> bool:
    effects = [trait for trait in traits if isinstance(trait, MemoryEffect)]
    return bool(effects) and all(isinstance(trait, NoMemoryEffect) for trait in effects)


def is_pure(op: Operation) -> bool:
    """Whether the op, with all that it holds, only computes its results from what it reads."""
    return _is_always_pure(op.traits.traits) or get_effects(op) == set()


def is_removable(op: Operation) -> bool:
    """Whether the op may go if nothing reads its results: it is pure, or only random."""
    if _is_always_pure(op.traits.traits):
        return True
    effects = get_effects(op)
    return effects is not None and all(effect.resource is RANDOM_NUMBERS for effect in effects)
