"""A vector is just its tensors' names."""

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.lowering.legacy.export import Export, exports


@exports(builtin.CombineOp)
def combine(op: builtin.CombineOp, out: Export) -> None:
    out.variables.alias(op.out, [out.variables.names(value)[0] for value in op.inputs])


@exports(builtin.SplitOp)
def split(op: builtin.SplitOp, out: Export) -> None:
    for value, name in zip(op.outputs, out.variables.names(op.input), strict=True):
        out.variables.alias(value, [name])


@exports(builtin.SliceOp)
def element(op: builtin.SliceOp, out: Export) -> None:
    out.variables.alias(op.out, [out.variables.names(op.input)[op.index]])


@exports(builtin.ConstantOp)
def constant(op: builtin.ConstantOp, out: Export) -> SSAValue:
    return out(pd_op.AssignValueOp, **op.attribute_values())
