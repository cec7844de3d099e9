from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import TensorArray, tensor_of, type_of
from xpir.formats.refusal import Inexpressible
from xpir.lowering.legacy.export import Export, as_tensor, exports
from xpir.lowering.legacy.mapping import Ints

_STARTS = Ints("starts", "StartsTensor", "StartsTensorList")
_ENDS = Ints("ends", "EndsTensor", "EndsTensorList")


def _position(out: Export, index: SSAValue) -> SSAValue:
    index = out.cast(index, "int64")
    return index if tensor_of(index).shape == (1,) else out(pd_op.ReshapeOp, index, [1])


@exports(pd_op.CreateArrayOp)
def create(op: pd_op.CreateArrayOp, out: Export) -> None:
    out.variables.define(op.out)


@exports(pd_op.AssignArrayOp)
def assign(op: pd_op.AssignArrayOp, out: Export) -> None:
    out.legacy("assign", X=op.x).writes(Out=op.out)


@exports(pd_op.ArrayLengthOp)
def length(op: pd_op.ArrayLengthOp, out: Export) -> None:
    out.legacy("lod_array_length", X=op.x).writes(Out=op.out)


@exports(pd_op.ArrayReadOp)
def read(op: pd_op.ArrayReadOp, out: Export) -> None:
    out.legacy("read_from_array", X=op.array, I=_position(out, op.i)).writes(Out=op.out)


@exports(pd_op.ArrayWriteOp)
def write(op: pd_op.ArrayWriteOp, out: Export) -> None:
    draft = out.legacy("write_to_array", X=op.x, I=_position(out, op.i))
    out.variables.alias(op.out, out.variables.names(op.array))
    if isinstance(type := type_of(op.out), TensorArray):
        out.variables.retype(op.out, type)
    draft.writes(Out=op.out)


@exports(pd_op.ArrayToTensorOp)
def to_tensor(op: pd_op.ArrayToTensorOp, out: Export) -> None:
    if op.out_index.uses:
        raise Inexpressible("it leaves its result 'out_index' empty")
    draft = out.legacy("tensor_array_to_tensor", X=op.x)
    draft.set(axis=op.axis, use_stack=op.use_stack)
    draft.writes(Out=op.out, OutIndex=op.out_index)


@exports(pd_op.SliceArrayOp)
def sliced(op: pd_op.SliceArrayOp, out: Export) -> None:
    draft = out.legacy("slice", Input=op.input).set(axes=[0])
    draft.ints(_STARTS, op.starts).ints(_ENDS, op.ends).writes(Out=op.out)


@exports(pd_op.SliceArrayDenseOp)
def item(op: pd_op.SliceArrayDenseOp, out: Export) -> SSAValue:
    count = out(pd_op.ArrayLengthOp, op.input)
    start = _position(out, as_tensor(out, op.starts))
    return out(pd_op.ArrayReadOp, op.input, out(pd_op.RemainderOp, start, count))
