from xpir.dialects import pd_op
from xpir.dialects.core.op import UnknownRank
from xpir.dialects.core.types import DYNAMIC, Tensor, TensorArray, Type
from xpir.lowering.legacy.translation import Translation, translates
from xpir.passes.autodiff import Backward


@translates("lod_array_length")
def array_length(op: Translation) -> None:
    op.bind(op(pd_op.ArrayLengthOp, op.input()))


@translates("read_from_array")
def array_read(op: Translation) -> None:
    """`X_W` gives the shape for a hole in an array of gradients, and xpir leaves none."""
    op.unread.discard("X_W")
    op.bind(op(pd_op.ArrayReadOp, op.input(), op.input("I")))


@translates("write_to_array")
def array_write(op: Translation) -> None:
    array = op.names.read(op.source.outputs["Out"][0])
    op.bind(op(pd_op.ArrayWriteOp, array, op.input(), op.input("I")))


@translates("tensor_array_to_tensor")
def array_to_tensor(op: Translation) -> None:
    fields = {"axis": op.attribute("axis", 0), "use_stack": op.attribute("use_stack", False)}
    try:
        new = op.op(pd_op.ArrayToTensorOp, op.input(), **fields)
    except UnknownRank:
        types = [_declared(op), Tensor((DYNAMIC,), "int32")]
        new = op.op(pd_op.ArrayToTensorOp, op.input(), result_types=types, **fields)
    op.bind(new.out)
    op.bind(new.out_index, "OutIndex")


@translates("assign", on_arrays=True)
def assign_array(op: Translation) -> None:
    op.bind(op.input())


@translates("sum", on_arrays=True)
def sum_arrays(op: Translation) -> None:
    """Only a backward pass adds arrays."""
    arrays = op.inputs("X")
    op.bind(Backward(op.builder, location=op.location).sum(arrays) or arrays[0])


@translates("slice", on_arrays=True)
def slice_array(op: Translation) -> None:
    array = op.input("Input")
    starts = op.ints_from("starts", "StartsTensor", "StartsTensorList")
    ends = op.ints_from("ends", "EndsTensor", "EndsTensorList")
    if isinstance(_declared(op), TensorArray):
        return op.bind(op(pd_op.SliceArrayOp, array, starts, ends))
    try:
        return op.bind(op(pd_op.SliceArrayDenseOp, array, starts))
    except UnknownRank:
        return op.bind(op(pd_op.SliceArrayDenseOp, array, starts, result_types=[_declared(op)]))


def _declared(op: Translation) -> Type:
    return op.names.declared(op.source.outputs["Out"][0])
