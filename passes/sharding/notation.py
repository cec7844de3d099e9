"""An op's SPMD rule is a name for each dimension of its tensors, as in einsum.

Sharding one name along a mesh axis shards every dimension that bears it. A tensor without that name
is replicated if it is an operand, and a partial sum if it is a result. A dimension named `None`,
and a field that the rule leaves out, is never sharded; trailing `None`s may be left out too.
Gradient ops use their forward op's rule.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import SSAValue

from xpir.dialects.core.mesh import Mesh
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.types import Shape, is_static, tensor_of
from xpir.dialects.pd_op import GradOp
from xpir.passes.sharding.slots import Slot, operand_slots, result_slots

Name: TypeAlias = Hashable
Dims: TypeAlias = tuple[Name, ...]


@dataclass(frozen=True)
class Divisible:
    """A name that may be cut only into a number of pieces that divides `size`."""

    name: Name
    size: int


@dataclass(frozen=True)
class Notation:
    dims: Mapping[str, Dims | list[Dims]]
    """By field. A list has an entry for each tensor of a vector."""
    whole: Sequence[str] = ()
    """Results that are replicated, not partial, where they lack the sharded name."""
    linear: bool = False
    """Whether partial sums may pass through the op."""
    separate: bool = False
    """Whether each position of the vectors is an op of its own, with names of its own."""


class NoRule(Exception):
    """The rule does not cover this use of the op."""


class View:
    """What a rule may ask of a forward op, answered from that op or from its gradient op."""

    def __init__(self, op: PdOp, mesh: Mesh) -> None:
        self.op, self.mesh = op, mesh
        self.is_gradient = isinstance(op, GradOp)
        self.forward: Any = op.as_forward() if isinstance(op, GradOp) else op
        self.operands, self.results = operand_slots(op), result_slots(op)
        self._values: dict[str, dict[int, SSAValue]] = {}
        for slot in (*self.operands, *self.results):
            self._values.setdefault(self.forward_field(slot), {}).setdefault(slot.part, slot.value)

    def forward_field(self, slot: Slot) -> str:
        if not isinstance(self.op, GradOp):
            return slot.field
        return self.op.targets[slot.field] if slot.is_result else self.op.sources[slot.field].name

    def values(self, field: str) -> list[SSAValue]:
        if field not in self._values:
            raise NoRule
        return list(self._values[field].values())

    def shape(self, field: str) -> Shape:
        return tensor_of(self.values(field)[0]).shape

    def rank(self, field: str) -> int:
        return len(self.shape(field))

    def constants(self, field: str) -> tuple[Any, ...]:
        """The value of an operand that stands for an attribute."""
        parts = [constant_value(value) for value in self.values(field)]
        numbers = tuple(number for part in parts for number in part or ())
        if None in parts or not is_static(*numbers):
            raise NoRule
        return numbers

    def dims(self, notation: Notation, slot: Slot) -> Dims:
        dims = notation.dims.get(self.forward_field(slot), ())
        return dims[slot.part] if isinstance(dims, list) else dims


SpmdRule: TypeAlias = Callable[[Any, View], Notation]
RuleT = TypeVar("RuleT", bound=SpmdRule)

RULES: dict[type, SpmdRule] = {}


def spmd_rule(*op_classes: type[PdOp]) -> Callable[[RuleT], RuleT]:
    """Subclasses share the rule."""

    def register(rule: RuleT) -> RuleT:
        RULES.update(dict.fromkeys(op_classes, rule))
        return rule

    return register


def rule_for(op_class: type) -> SpmdRule | None:
    return next((RULES[base] for base in op_class.__mro__ if base in RULES), None)


def notation_of(view: View) -> Notation | None:
    try:
        return (rule := rule_for(type(view.forward))) and rule(view.forward, view)
    except NoRule:
        return None
