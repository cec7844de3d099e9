import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.types import Array, DType, Ints, widened
from xpir.interp.registry import kernel


@kernel(pd_op.FullOp, fresh=True)
def full(*, shape: Ints, value: float, dtype: DType) -> Array:
    return np.full(shape, np.array(value).astype(widened(dtype)))


@kernel(pd_op.FullIntArrayOp, fresh=True)
def full_int_array(*, value: Ints) -> Array:
    return np.array(value, np.int64)


@kernel(pd_op.FullWithTensorOp, fresh=True)
def full_with_tensor(value: float, shape: Ints, *, dtype: DType) -> Array:
    return full(shape=shape, value=value, dtype=dtype)


@kernel(pd_op.FullLikeOp, fresh=True)
def full_like(x: Array, value: float, *, dtype: DType | None) -> Array:
    return full(shape=x.shape, value=value, dtype=dtype or x.dtype.name)


@kernel(pd_op.AssignValueOp, fresh=True)
def assign_value(*, values: tuple[float, ...], shape: Ints) -> Array:
    return np.array(values).reshape(shape)


@kernel(pd_op.AssignOp, exact=True)
def assign(x: Array) -> Array:
    return x


@kernel(pd_op.ArangeOp, fresh=True)
def arange(start: float, end: float, step: float, *, dtype: DType) -> Array:
    held = np.dtype(widened(dtype)).type
    first, last, stride = held(start), held(end), held(step)
    count = np.ceil((last - first) / stride) if "float" in dtype else -((first - last) // stride)
    return first + np.arange(max(int(count), 0)).astype(held) * stride
