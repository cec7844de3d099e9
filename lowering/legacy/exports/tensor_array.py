from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import VecType, type_of
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import (
    as_item,
    mapped,
    spells,
    spells_with,
    with_operands,
    workaround,
    written_as,
)
from xpir.lowering.legacy.mapping import Ints, Scalar
from xpir.lowering.legalize import IllegalOp
from xpir.passes.autodiff import Backward
from xpir.passes.autodiff.loops import repeat

written_as(pd_op.AssignArrayOp, "assign")
written_as(pd_op.ArrayLengthOp, "lod_array_length")
written_as(pd_op.ArrayReadOp, "read_from_array", array="X", i=Scalar("", "I"))
written_as(pd_op.ArrayWriteOp, "write_to_array", i=Scalar("", "I"))
written_as(pd_op.ArrayToTensorOp, "tensor_array_to_tensor")
written_as(
    pd_op.SliceArrayOp,
    "slice",
    starts=Ints("starts", "StartsTensor", "StartsTensorList"),
    ends=Ints("ends", "EndsTensor", "EndsTensorList"),
)
spells_with(pd_op.SliceArrayOp, axes=[0])


def _position(emit: Emitter, index: SSAValue) -> SSAValue:
    return as_item(emit, emit.cast(index, "int64"))


@workaround(pd_op.ArrayReadOp, pd_op.ArrayWriteOp)
def position_as_vector(op: pd_op.ArrayReadOp | pd_op.ArrayWriteOp, emit: Emitter) -> PdOp | None:
    return with_operands(op, i=_position(emit, op.i))


@spells(pd_op.ArrayWriteOp)
def write(op: pd_op.ArrayWriteOp) -> Draft:
    """The legacy op names the array only as its output."""
    return mapped(op, ["array"])


@workaround(pd_op.CreateArrayLikeOp)
def filled_item_by_item(op: pd_op.CreateArrayLikeOp, emit: Emitter) -> SSAValue:
    def fill(inner: Backward, index: SSAValue, array: SSAValue) -> list[SSAValue]:
        item = inner(pd_op.ArrayReadOp, op.input, index)
        filled = inner(pd_op.FullLikeOp, item, op.val, dtype=op.kernel_dtype())
        return [inner(pd_op.ArrayWriteOp, array, filled, index)]

    empty = emit(pd_op.CreateArrayOp, dtype=op.kernel_dtype())
    if type_of(op.input) == type_of(empty):  # nothing has been written to it
        return empty
    back, count = Backward(emit.builder, location=op.location), emit(pd_op.ArrayLengthOp, op.input)
    return repeat(back, count, fill, [empty], [op.out.type])[0]


@spells(pd_op.ArrayToTensorOp)
def to_tensor(op: pd_op.ArrayToTensorOp) -> Draft:
    if op.out_index.uses:
        raise IllegalOp("it leaves its result 'out_index' empty")
    return mapped(op)


@workaround(pd_op.SliceArrayDenseOp)
def item(op: pd_op.SliceArrayDenseOp, emit: Emitter) -> SSAValue:
    start = emit.elements(op.starts)[0] if isinstance(op.starts.type, VecType) else op.starts
    index = emit(pd_op.RemainderOp, _position(emit, start), emit(pd_op.ArrayLengthOp, op.input))
    return emit(pd_op.ArrayReadOp, op.input, index, result_types=[type_of(op.out)])
