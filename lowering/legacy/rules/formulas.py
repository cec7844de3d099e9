"""The legacy ops that a formula translates. Their gradient ops follow from it."""

from functools import partial
from typing import Any

from xpir.dialects.core.expression import Ops
from xpir.dialects.core.types import Foreign
from xpir.dialects.pd_op.io import OFFSETS_SUFFIX
from xpir.lowering.formulas.registry import Formula, NoFormula, all_formulas
from xpir.lowering.legacy.op_protos import GRAD, op_proto
from xpir.lowering.legacy.translation import Translation, translates

_EMPTY = "@EMPTY@"


def _operand(op: Translation, ops: Ops, slot: str) -> Any:
    source = op.source
    if slot.endswith("[]"):
        return [*map(ops.wrap, op.inputs(slot.removesuffix("[]")))]
    if OFFSETS_SUFFIX in slot:
        slot, _, mark = slot.partition(OFFSETS_SUFFIX)
        offsets_of = op.optional_offsets if mark == "?" else op.offsets
        value = offsets_of(slot) if source.inputs.get(slot) else None
    elif slot.endswith("?"):
        op.unread.discard(slot := slot.removesuffix("?"))
        value = op.names.held(next(iter(source.inputs.get(slot, ())), ""))
    else:
        proto = op_proto(source.type.removesuffix("_grad"))
        value = op.optional_input(slot) if proto and proto.inputs.get(slot) else op.input(slot)
    return value and ops.wrap(value)


def _attributes(op: Translation, formula: Formula) -> dict[str, Any]:
    keywords = (keyword.rstrip("_") for keyword in formula.defaults)
    own_names = {name: formula.legacy_attributes.get(name, name) for name in keywords}
    return {
        name: op.dtype(own) if name == "dtype" else op.attribute(own)
        for name, own in own_names.items()
        if own in op.source.attributes
    }


def _bind(op: Translation, slot: str, result: Any) -> None:
    outputs = op.source.outputs
    if slot.endswith("[]"):
        if outputs.get(slot := slot.removesuffix("[]")):
            op.bind_all([part.ir for part in result], slot)
    elif slot.endswith(OFFSETS_SUFFIX):
        for rows in slot.removesuffix(OFFSETS_SUFFIX).split(","):
            for name in outputs.get(rows, ()):
                op.names.lods.give(op.bound[name], result.ir)
    elif outputs.get(slot) != [_EMPTY]:
        op.bind(result.ir, slot)


def _translate(formula: Formula, inputs: list[str], outputs: list[str], op: Translation) -> None:
    source = op.source
    if source.type == "ftrl" and isinstance(op.names.declared(source.inputs["Grad"][0]), Foreign):
        raise NoFormula("with a sparse gradient it leaves the other rows alone")
    ops = formula.builder(op)
    results = formula(ops, [_operand(op, ops, slot) for slot in inputs], _attributes(op, formula))
    for slot, result in zip(outputs, results, strict=True):
        if result is not None:
            _bind(op, slot, result)
    if any(slot.endswith(GRAD) for slot in inputs):
        op.unread.clear()  # a gradient op is given more of its forward op than it needs


for _formula in all_formulas():
    for _form in _formula.legacy_forms:
        _type, _slots = _form.split(":")
        _inputs, _outputs = map(str.split, _slots.split("->"))
        translates(_type)(partial(_translate, _formula, _inputs, _outputs))
