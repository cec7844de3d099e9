"""The legacy ops that a formula translates. Their gradient ops follow from it."""

from functools import partial

from xpir.dialects.core.expression import Ops
from xpir.dialects.core.types import Foreign
from xpir.lowering.formulas.registry import Formula, NoFormula, all_formulas
from xpir.lowering.legacy.op_protos import GRAD, op_proto
from xpir.lowering.legacy.translation import Translation, translates


def _translate(formula: Formula, inputs: list[str], outputs: list[str], op: Translation) -> None:
    source, ops = op.source, Ops(op)
    if source.type == "ftrl" and isinstance(op.names.declared(source.inputs["Grad"][0]), Foreign):
        raise NoFormula("with a sparse gradient it leaves the other rows alone")
    proto = op_proto(source.type.removesuffix("_grad"))
    optional = (
        {slot for slot, may_be_empty in proto.inputs.items() if may_be_empty} if proto else ()
    )

    def read(slot: str) -> object:
        if slot.endswith("[]"):
            return [*map(ops.wrap, op.inputs(slot.removesuffix("[]")))]
        if slot.endswith("?"):
            op.unread.discard(slot := slot.removesuffix("?"))
            value = op.names.held(next(iter(source.inputs.get(slot, ())), ""))
            return value and ops.wrap(value)
        value = op.optional_input(slot) if slot in optional else op.input(slot)
        return value and ops.wrap(value)

    renamed = formula.legacy_attributes.items()
    stated = source.attributes | {
        name: source.attributes[own] for name, own in renamed if own in source.attributes
    }
    for slot, result in zip(outputs, formula(ops, [*map(read, inputs)], stated), strict=True):
        if source.outputs.get(slot) != ["@EMPTY@"]:
            op.bind(result.ir, slot)
    if any(slot.endswith(GRAD) for slot in inputs):
        op.unread.clear()  # a gradient op is given more of its forward op than it needs


for _formula in all_formulas():
    for _form in _formula.legacy_forms:
        _type, _slots = _form.split(":")
        _inputs, _outputs = map(str.split, _slots.split("->"))
        translates(_type)(partial(_translate, _formula, _inputs, _outputs))
