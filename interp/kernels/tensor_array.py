import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.interp.registry import kernel
from xpir.interp.rounding import rounded
from xpir.interp.tensor_array import Tensors


@kernel(pd_op.CreateArrayOp)
def create_array() -> Tensors:
    return Tensors()


@kernel(pd_op.CreateArrayLikeOp)
def create_array_like(array: Tensors, *, val: float, op: pd_op.CreateArrayLikeOp) -> Tensors:
    value = rounded(np.array(val), op.kernel_dtype())
    return Tensors(None if item is None else np.full_like(item, value) for item in array)


@kernel(pd_op.AssignArrayOp)
def assign_array(array: Tensors) -> Tensors:
    return array


@kernel(pd_op.ArrayLengthOp, fresh=True)
def array_length(array: Tensors) -> Array:
    return np.array([len(array)])


@kernel(pd_op.ArrayReadOp, exact=True)
def array_read(array: Tensors, i: int) -> Array:
    if not 0 <= i < len(array):
        raise IndexError(f"position {i} is out of range for an array of length {len(array)}")
    if (item := array[int(i)]) is None:
        raise IndexError(f"nothing was written at position {i}")
    return item


@kernel(pd_op.ArrayWriteOp)
def array_write(array: Tensors, x: Array, i: int) -> Tensors:
    if (i := int(i)) < 0:
        raise IndexError(f"position {i} is negative")
    return array.with_item(i, x)


@kernel(pd_op.ArrayPopOp, exact=True)
def array_pop(array: Tensors, *, index: int) -> tuple[Tensors, Array]:
    index += len(array) * (index < 0)
    item = array_read(array, index)
    return array.without(index), item


@kernel(pd_op.SliceArrayOp)
def slice_array(array: Tensors, starts: Ints, ends: Ints) -> Tensors:
    """Paddle spells the last item as the range from -1 to 0."""
    return array[-1:] if (*starts, *ends) == (-1, 0) else array[starts[0] : ends[0]]


@kernel(pd_op.SliceArrayDenseOp, exact=True)
def slice_array_dense(array: Tensors, starts: Ints) -> Array:
    return array_read(array, max(starts[0] + len(array), 0) if starts[0] < 0 else starts[0])


@kernel(pd_op.ArrayToTensorOp, exact=True, fresh=True)
def array_to_tensor(array: Tensors, *, axis: int, use_stack: bool) -> tuple[Array, Array]:
    if not array:
        raise ValueError("the array is empty")
    items = [array_read(array, i) if item is None else item for i, item in enumerate(array)]
    sizes = [item.shape[axis] if -item.ndim <= axis < item.ndim else 1 for item in items]
    return (np.stack if use_stack else np.concatenate)(items, axis), np.array(sizes)
