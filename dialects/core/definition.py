"""An op's IRDL definition, derived from its fields."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from xdsl import irdl
from xdsl.irdl import AnyAttr, OpDef

from xpir.dialects.core.fields import Form

if TYPE_CHECKING:
    from xpir.dialects.core.op import PdOp

SEGMENT_SIZES = "operandSegmentSizes"

_ANY = AnyAttr()
_OPERAND, _OPTIONAL, _VARIADIC = (
    irdl.OperandDef(_ANY),
    irdl.OptOperandDef(_ANY),
    irdl.VarOperandDef(_ANY),
)
_RESULT, _RESULTS = irdl.ResultDef(_ANY), irdl.VarResultDef(_ANY)
_PROPERTY, _REGION = irdl.PropertyDef(_ANY), irdl.SingleBlockRegionDef()


@cache
def irdl_definition(op_class: type[PdOp]) -> OpDef:
    """The op's outline for xDSL's tools. `verify_` checks the types."""
    signature = op_class.signature
    definition = OpDef(op_class.name, traits=op_class.traits)
    for field in signature.operands:
        single = _OPTIONAL if field.optional else _OPERAND
        definition.operands.append(
            (field.name, _VARIADIC if field.form is Form.VARIADIC else single)
        )
    definition.results = [(f.name, _RESULTS if f.variadic else _RESULT) for f in signature.results]
    definition.properties = {field.ir_name: _PROPERTY for field in signature.attributes}
    definition.regions = [(field.name, _REGION) for field in signature.regions]
    if signature.has_optional:
        definition.options.append(irdl.AttrSizedOperandSegments(as_property=True))
        definition.properties[SEGMENT_SIZES] = _PROPERTY
    return definition
