"""The tensors that an op takes and gives, with vectors opened, and the marks that place them."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_dist
from xpir.dialects.analysis.queries import gather_parameters
from xpir.dialects.core.attributes import STRS
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe
from xpir.dialects.core.mesh import PLACEMENTS, REPLICATED, Mesh, Placements
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor, VecType, type_of
from xpir.errors import XpirError

NEEDS, GIVES = "needs", "gives"
"""Marks that hold the placements of an op's operand tensors, and of its result tensors."""

PLUMBING = (builtin.CombineOp, builtin.SplitOp, builtin.SliceOp)


class Slot(NamedTuple):
    field: str
    part: int
    """Its position in the field's vector, or 0."""
    holder: Operation
    """The op itself, or the combine or split beside it."""
    position: int
    is_result: bool

    @property
    def value(self) -> SSAValue:
        return (self.holder.results if self.is_result else self.holder.operands)[self.position]


def operand_slots(op: PdOp) -> list[Slot]:
    slots: list[Slot] = []
    for position, (field, value) in enumerate(zip(op.operand_fields(), op.operands, strict=True)):
        if isinstance(combine := value.owner, builtin.CombineOp):
            slots += [Slot(field.name, i, combine, i, False) for i in range(len(combine.operands))]
        elif isinstance(type_of(value), Tensor):
            slots.append(Slot(field.name, 0, op, position, False))
    return slots


def result_slots(op: PdOp) -> list[Slot]:
    slots: list[Slot] = []
    fields = op.signature.results
    for position, value in enumerate(op.results):
        name = fields[min(position, len(fields) - 1)].name
        if isinstance(value.type, VecType) and (split := value.get_user_of_unique_use()):
            slots += [Slot(name, i, split, i, True) for i in range(len(split.results))]
        elif isinstance(type_of(value), Tensor):
            slots.append(Slot(name, 0, op, position, True))
    return slots


def placed_ops(module: ModuleOp) -> list[PdOp]:
    for op in module.ops:
        if not isinstance(op, PdOp):
            raise XpirError(f"{describe(op)} cannot be sharded; shard before lower-to-kernel")
    return [op for op in module.ops if isinstance(op, PdOp) and not isinstance(op, PLUMBING)]


def write_mark(op: Operation, mark: str, placements: Sequence[Placements]) -> None:
    if placements:
        op.attributes[mark] = STRS.encode([",".join(each) for each in placements])


def read_mark(op: PdOp, mark: str, mesh: Mesh) -> list[tuple[Slot, Placements]]:
    slots = operand_slots(op) if mark == NEEDS else result_slots(op)
    try:
        texts = STRS.read(op.attributes[mark]) if slots else ()
        placements = [PLACEMENTS.coerce(text.split(",")) for text in texts]
        if all(len(each) == len(mesh) for each in placements):
            return list(zip(slots, placements, strict=True))
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise XpirError(f"{describe(op)} lacks a valid '{mark}' mark; apply propagate-sharding first")


def normalise(module: ModuleOp, mesh: Mesh) -> None:
    """Lets each tensor of a vector be moved on its own, and regions see only whole tensors."""
    gather_parameters(module)
    elements: dict[SSAValue, Sequence[SSAValue]] = {}
    old_plumbing = [op for op in module.ops if isinstance(op, PLUMBING)]
    for op in list(module.ops):
        if isinstance(op, builtin.CombineOp):
            elements[op.out] = list(op.inputs)
        elif isinstance(op, builtin.SplitOp | builtin.SliceOp):
            parts = elements[op.input]
            parts = [parts[op.index]] if isinstance(op, builtin.SliceOp) else parts
            for result, part in zip(op.results, parts, strict=True):
                result.replace_all_uses_with(part)
        else:
            _open_operands(op, elements, (REPLICATED,) * len(mesh))
            for result in op.results:
                if isinstance(result.type, VecType):
                    after = Emitter.after(op)
                    elements[result] = after.op(builtin.SplitOp, result).outputs
    for op in reversed(old_plumbing):
        Rewriter.erase_op(op)


def _open_operands(
    op: Operation, elements: dict[SSAValue, Sequence[SSAValue]], replicated: Placements
) -> None:
    emit = Emitter.before(op)
    whole: dict[SSAValue, SSAValue] = {}

    def captured(value: SSAValue) -> SSAValue:
        if value not in whole and isinstance(type_of(value), Tensor):
            whole[value] = emit(pd_dist.ReshardOp, value, placements=replicated)
        return whole.get(value, value)

    for user in list(op.walk()):
        for position, value in enumerate(user.operands):
            is_outer = user is not op and not op.is_ancestor(value.owner)
            if value in elements:
                parts = [captured(part) if is_outer else part for part in elements[value]]
                user.operands[position] = Emitter.before(user)(builtin.CombineOp, parts)
            elif is_outer:
                user.operands[position] = captured(value)
