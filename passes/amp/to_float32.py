from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue
from xdsl.rewriter import Rewriter as IrRewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import inputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import (
    ELEMENT_TYPES,
    LOW_FLOATS,
    DType,
    tensor_of,
    tensors_in,
    type_of,
)
from xpir.passes.core.base import Parameters, Pass

_LOW_TYPES = [ELEMENT_TYPES[dtype] for dtype in LOW_FLOATS]


@dataclass(frozen=True)
class ToFloat32Pass(Pass):
    """Runs and stores in float32 all that is in float16 or bfloat16."""

    name = "to-float32"

    keep_io: bool = True
    """Whether inputs and outputs keep their types."""

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        fed = {op: op.dtype for op in inputs(module).values() if op.dtype in LOW_FLOATS}
        ends = [op for op in module.ops if isinstance(op, pd_op.FetchOp | builtin.ShadowOutputOp)]
        fetched = {op: tensor_of(op.operands[0]).dtype for op in ends}
        casts = [op for op in module.walk() if isinstance(op, pd_op.CastOp) and _changes_width(op)]
        widen(module, parameters)
        for op in casts:
            IrRewriter.replace_op(op, [], [op.x])
        if not self.keep_io:
            return
        for op, dtype in fed.items():
            uses = list(op.out.uses)
            op.dtype = dtype
            op.refresh_types()
            if uses and op.next_op:
                wide = Emitter.before(op.next_op).cast(op.out, "float32")
                for use in uses:
                    use.operation.operands[use.index] = wide
        for op, dtype in fetched.items():
            op.operands[0] = Emitter.before(op).cast(op.operands[0], dtype)
            op.refresh_types()


def low_dtypes(module: ModuleOp) -> set[DType]:
    """The low types that the program holds values in."""
    types = (type_of(value) for value in _values(module))
    return {tensor.dtype for type in types for tensor in tensors_in(type)} & LOW_FLOATS


def widen(module: ModuleOp, parameters: Parameters) -> None:
    """Replaces the low types by float32, and keeps every op, so that the two programs line up."""
    for op in module.walk():
        op.properties = {name: _widened(value) for name, value in op.properties.items()}
    for value in _values(module):
        if (wide := _widened(value.type)) != value.type:
            IrRewriter.replace_value_with_new_type(value, wide)
    for name, array in parameters.items():
        if array.dtype.name in LOW_FLOATS:
            parameters[name] = array.astype(np.float32)


def _changes_width(op: pd_op.CastOp) -> bool:
    dtypes = {tensor_of(op.x).dtype, op.dtype}
    return dtypes <= LOW_FLOATS | {"float32"} and dtypes != {"float32"}


def _values(module: ModuleOp) -> list[SSAValue]:
    arguments = [argument for block in module.walk_blocks() for argument in block.args]
    return [*arguments, *(result for op in module.walk() for result in op.results)]


def _widened(attribute: Attribute) -> Attribute:
    """The attribute, with float32 for each low type in it."""
    if attribute in _LOW_TYPES:
        return ELEMENT_TYPES["float32"]
    if isinstance(attribute, DictionaryAttr):
        return DictionaryAttr({key: _widened(item) for key, item in attribute.data.items()})
    if isinstance(attribute, ArrayAttr):
        return ArrayAttr(map(_widened, cast(ArrayAttr[Attribute], attribute).data))
    if isinstance(attribute, ParametrizedAttribute):
        parts = tuple(map(_widened, attribute.parameters))
        return attribute if parts == attribute.parameters else attribute.new(parts)
    return attribute
