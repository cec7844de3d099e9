"""Lists of tensors whose length changes at run time. A write returns a new list."""

from xpir.dialects.core.attributes import BOOL, F32, I32, OPTIONAL_DTYPE
from xpir.dialects.core.fields import (
    array_operand,
    attribute,
    ints_operand,
    operand,
    result,
    scalar_operand,
)
from xpir.dialects.core.op import PdOp, UnknownRank, require
from xpir.dialects.core.shapes import axis_of, with_size
from xpir.dialects.core.types import (
    ANY,
    DYNAMIC,
    DType,
    Ints,
    InvalidOp,
    Tensor,
    TensorArray,
    Type,
    type_of,
)
from xpir.dialects.pd_op.control_flow import join


class TensorArrayOp(PdOp):
    """An array keeps its element type under auto-cast, as a loop's carried values do."""

    auto_casts = False

    def kernel_dtype(self) -> DType:
        types = map(type_of, (*self.results, *self.operands))
        return next(type.dtype for type in types if isinstance(type, TensorArray))


def _element(array: TensorArray) -> Tensor:
    if array.element is None:
        raise UnknownRank("nothing is written to the array; state the result type")
    return array.element


class CreateArrayOp(TensorArrayOp):
    """An empty array. The first write decides its element type."""

    name = "pd_op.create_array"
    dtype = attribute(OPTIONAL_DTYPE, "float32")
    out = result()

    def infer(self) -> TensorArray:
        return TensorArray(self.dtype or "float32")


class CreateArrayLikeOp(TensorArrayOp):
    """An array of tensors of the shapes in `input`, filled with `val`."""

    name = "pd_op.create_array_like"
    input = array_operand()
    val = attribute(F32, 0.0)
    out = result()

    def infer(self, input: TensorArray) -> TensorArray:
        return input


class AssignArrayOp(TensorArrayOp):
    """A copy of the array."""

    name = "pd_op.assign_array"
    x = array_operand()
    out = result()

    def infer(self, x: TensorArray) -> TensorArray:
        return x


class ArrayLengthOp(TensorArrayOp):
    """The number of tensors in the array."""

    name = "pd_op.array_length"
    legacy_names = ("lod_array_length",)
    x = array_operand()
    out = result()

    def infer(self, x: TensorArray) -> Tensor:
        return Tensor((1,), "int64")


class ArrayReadOp(TensorArrayOp):
    """`array[i]`."""

    name = "pd_op.array_read"
    legacy_names = ("read_from_array",)
    array = array_operand()
    i = scalar_operand()
    out = result()

    def infer(self, array: TensorArray, i: float) -> Tensor:
        return _element(array)


class ArrayWriteOp(TensorArrayOp):
    """The array with `x` at position `i`, made longer if need be."""

    name = "pd_op.array_write_"
    legacy_names = ("write_to_array",)
    array = array_operand()
    x = operand(ANY)
    i = scalar_operand()
    out = result(updates="array")

    def infer(self, array: TensorArray, x: Tensor, i: float) -> Type:
        try:
            return join(array, TensorArray.of(x))
        except InvalidOp:
            raise InvalidOp("an array's tensors must have one rank and element type") from None


class ArrayPopOp(TensorArrayOp):
    """The array without the tensor at `index`, and that tensor."""

    name = "pd_op.array_pop"
    input = array_operand()
    index = attribute(I32, -1)
    array_out = result(updates="input")
    out = result()

    def infer(self, input: TensorArray) -> tuple[TensorArray, Tensor]:
        return input, _element(input)


class SliceArrayOp(TensorArrayOp):
    """`input[starts:ends]`, as an array."""

    name = "pd_op.slice_array"
    input = array_operand()
    starts = ints_operand()
    ends = ints_operand()
    out = result()

    def infer(self, input: TensorArray, starts: Ints, ends: Ints) -> TensorArray:
        require(len(starts) == len(ends) == 1, "it takes one start and one end")
        return input


class SliceArrayDenseOp(TensorArrayOp):
    """`input[starts]`, where a negative position counts from the end."""

    name = "pd_op.slice_array_dense"
    input = array_operand()
    starts = ints_operand()
    out = result()

    def infer(self, input: TensorArray, starts: Ints) -> Tensor:
        require(len(starts) == 1, "it takes one start")
        return _element(input)


class ArrayToTensorOp(TensorArrayOp):
    """The array's tensors concatenated or stacked, and the size of each along `axis`."""

    name = "pd_op.array_to_tensor"
    legacy_names = ("tensor_array_to_tensor",)
    x = array_operand()
    axis = attribute(I32, 0)
    use_stack = attribute(BOOL, False)
    out = result()
    out_index = result()

    def infer(self, x: TensorArray) -> tuple[Tensor, Tensor]:
        element = _element(x)
        require(self.use_stack or element.rank, "0-d tensors can only be stacked")
        axis, shape = axis_of(self.axis, element.rank + self.use_stack), element.shape
        if self.use_stack:
            shape = (*shape[:axis], 1, *shape[axis:])
        return element.with_shape(with_size(shape, axis, DYNAMIC)), Tensor((DYNAMIC,), "int32")
