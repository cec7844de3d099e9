import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, DType, Ints, dtype_of, widened
from xpir.dialects.pd_op.creation import batch_sized
from xpir.interp.registry import kernel


@kernel(pd_op.FullOp, fresh=True)
def full(*, shape: Ints, value: float, dtype: DType) -> Array:
    result = np.empty(shape, widened(dtype))
    result[...] = np.array(value).astype(result.dtype)
    return result


@kernel(pd_op.FullIntArrayOp, fresh=True)
def full_int_array(*, value: Ints) -> Array:
    return np.array(value, np.int64)


@kernel(pd_op.FullWithTensorOp, fresh=True)
def full_with_tensor(value: float, shape: Ints, *, dtype: DType) -> Array:
    return full(shape=shape, value=value, dtype=dtype)


@kernel(pd_op.FullLikeOp, fresh=True)
def full_like(x: Array, value: float, *, dtype: DType | None) -> Array:
    return full(shape=x.shape, value=value, dtype=dtype or dtype_of(x))


@kernel(pd_op.AssignValueOp, fresh=True)
def assign_value(*, values: tuple[float, ...], shape: Ints) -> Array:
    return np.array(values).reshape(shape)


@kernel(pd_op.AssignOp, pd_op.ShareDataOp, exact=True)
@kernel(pd_op.MemcpyOp, pd_op.MemcpyD2hOp, pd_op.MemcpyH2dOp, exact=True)
def assign(x: Array) -> Array:
    return x


@kernel(pd_op.ArangeOp, fresh=True)
def arange(start: float, end: float, step: float, *, dtype: DType) -> Array:
    held = np.dtype(widened(dtype)).type
    first, last, stride = held(start), held(end), held(step)
    count = np.ceil((last - first) / stride) if "float" in dtype else -((first - last) // stride)
    return first + np.arange(max(int(count), 0)).astype(held) * stride


@kernel(pd_op.FullBatchSizeLikeOp, fresh=True)
def full_batch_size_like(
    x: Array, *, shape: Ints, dtype: DType, value: float, input_dim_idx: int, output_dim_idx: int
) -> Array:
    shape = batch_sized(shape, x.shape, input_dim_idx, output_dim_idx)
    return full(shape=shape, value=value, dtype=dtype)


@kernel(pd_op.OneHotOp, fresh=True)
def one_hot(x: Array, num_classes: int) -> Array:
    if x.size and not 0 <= x.item(x.argmin()) <= x.item(x.argmax()) < num_classes:
        raise IndexError(f"indices from {x.min()} to {x.max()} exceed {num_classes} classes")
    result = np.zeros((*x.shape, count := int(num_classes)), np.float32)
    if x.size:
        result.put(np.arange(0, result.size, count) + x.ravel(), 1)
    return result


@kernel(pd_op.SequenceMaskOp, exact=True, fresh=True)
def sequence_mask(x: Array, max_len: int) -> Array:
    return np.arange(int(x.max(initial=0) if max_len < 0 else max_len)) < x[..., None]


@kernel(pd_op.TrilOp, exact=True, fresh=True)
def tril(x: Array, *, diagonal: int) -> Array:
    return np.tril(x, diagonal)


@kernel(pd_op.TriuOp, exact=True, fresh=True)
def triu(x: Array, *, diagonal: int) -> Array:
    return np.triu(x, diagonal)
