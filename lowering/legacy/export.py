"""The registries of what an op needs to be written, beyond its `maps` declaration.

A workaround rewrites the op into others, during legalization. A spelling only says which legacy
op a legal one is. An op that has neither is written by reading its mapping backwards.
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp, operand_position
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.mapping import MAPPINGS, Mapping, Spec
from xpir.lowering.legacy.op_protos import GRAD
from xpir.lowering.legalize import IllegalOp
from xpir.passes.decompose.rewriting import Rewrite

Spelling: TypeAlias = Callable[[Any], Draft]
SpellingT = TypeVar("SpellingT", bound=Spelling)
RewriteT = TypeVar("RewriteT", bound=Rewrite)

WORKAROUNDS: dict[type[Operation], list[Rewrite]] = {}
_SPELLINGS: dict[type[Operation], Spelling] = {}
_WRITTEN_AS: dict[type[Operation], Mapping] = {}


def workaround(*op_classes: type[Operation]) -> Callable[[RewriteT], RewriteT]:
    def register(rewrite: RewriteT) -> RewriteT:
        for op_class in op_classes:
            WORKAROUNDS.setdefault(op_class, []).append(rewrite)
        return rewrite

    return register


def spells(*op_classes: type[Operation]) -> Callable[[SpellingT], SpellingT]:
    def register(spelling: SpellingT) -> SpellingT:
        _SPELLINGS.update(dict.fromkeys(op_classes, spelling))
        return spelling

    return register


def spells_with(op_class: type[PdOp], /, **attributes: Any) -> None:
    """The op's mapping, with attributes of the legacy op that the op implies."""
    _SPELLINGS[op_class] = lambda op: mapped(op).set(**attributes)


def never_written(*op_classes: type[PdOp], reason: str) -> None:
    """Their mappings serve reading alone, so their decompositions are written."""

    def refuse(op: Operation) -> Draft:
        raise IllegalOp(reason)

    spells(*op_classes)(refuse)


def written_as(op_class: type[PdOp], legacy_type: str, /, **stated: Spec) -> None:
    """A mapping for writing alone, where reading takes a rule."""
    _WRITTEN_AS[op_class] = Mapping(op_class, legacy_type, stated)


def spell(op: Operation) -> Draft:
    """Raises `IllegalOp` if no legacy op gives the same result."""
    return _SPELLINGS.get(type(op), mapped)(op)


def mapped(op: Operation, skip: Collection[str] = ()) -> Draft:
    """The op's fields as its mapping places them, but for those in `skip`."""
    if not isinstance(op, PdOp) or (mapping := mapping_of(type(op))) is None:
        raise IllegalOp("xpir has no form of it there")
    return Draft.of(op, mapping, skip)


def mapping_of(op_class: type[PdOp]) -> Mapping | None:
    if not issubclass(op_class, pd_op.GradOp):
        return _WRITTEN_AS.get(op_class) or MAPPINGS.get(op_class.name)
    return _gradient_mapping(op_class) if op_class.forward.name in MAPPINGS else None


_BATCH_NORM_SLOTS = {
    "mean_out": "Mean",
    "variance_out": "Variance",
    "reserve_space": "ReserveSpace",
}


@cache
def _gradient_mapping(op_class: type[pd_op.GradOp]) -> Mapping:
    """A legacy `X_grad` op has the slots of `X`, and `@GRAD` after those that hold a gradient."""
    forward, signature = MAPPINGS[op_class.forward.name], op_class.forward.signature
    operands = {field.name: field for field in signature.operands}
    stated: dict[str, Spec] = {f.name: forward.attribute_spec(f) for f in signature.attributes}
    for name, (source, is_gradient) in op_class.sources.items():
        field = operands.get(source)
        spec = forward.operand_spec(field) if field else forward.slot(source)
        stated[name] = f"{spec}{GRAD}" if is_gradient else spec
    stated |= {name: f"{forward.slot(target)}{GRAD}" for name, target in op_class.targets.items()}
    return Mapping(op_class, forward.legacy_type, stated | _BATCH_NORM_SLOTS, is_gradient=True)


# What workarounds share.


def with_operands(op: PdOp, **values: SSAValue) -> PdOp | None:
    """A copy of the op that has these operands, or `None` if the op has them already."""
    if all(getattr(op, name) is value for name, value in values.items()):
        return None
    new = op.clone()
    for name, value in values.items():
        new.operands[operand_position(op, name)] = value
    return new


def with_rank_one(emit: Emitter, value: SSAValue) -> SSAValue:
    return value if tensor_of(value).rank == 1 else emit(pd_op.ReshapeOp, value, [-1])


def as_item(emit: Emitter, number: SSAValue) -> SSAValue:
    """One number with the shape [1], which Paddle-Lite requires its variable to declare."""
    return number if tensor_of(number).shape == (1,) else emit(pd_op.ReshapeOp, number, [1])
