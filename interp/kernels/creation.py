import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, DType, Ints, widened
from xpir.dialects.pd_op.creation import batch_sized, counts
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


@kernel(pd_op.FillOp, fresh=True)
def fill(x: Array, value: float) -> Array:
    return full_like(x, value, dtype=None)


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


@kernel(pd_op.EmptyOp, exact=True, fresh=True)
def empty(shape: Ints, *, dtype: DType) -> Array:
    return np.zeros(shape, widened(dtype))


@kernel(pd_op.EmptyLikeOp, exact=True, fresh=True)
def empty_like(x: Array) -> Array:
    return np.zeros_like(x)


@kernel(pd_op.FullBatchSizeLikeOp, fresh=True)
def full_batch_size_like(
    x: Array, *, shape: Ints, dtype: DType, value: float, input_dim_idx: int, output_dim_idx: int
) -> Array:
    shape = batch_sized(shape, x.shape, input_dim_idx, output_dim_idx)
    return full(shape=shape, value=value, dtype=dtype)


@kernel(pd_op.LinspaceOp, fresh=True)
def linspace(start: float, stop: float, number: int, *, dtype: DType) -> Array:
    """Each half counts from its own end, which decides how integers are truncated."""
    first, last = np.array([start, stop]).astype(widened(dtype))
    index = np.arange(*counts(number))
    if number <= 1:
        return np.full(index.shape, first)
    step = np.float64(last - first) / (number - 1)
    return np.where(index < number // 2, first + step * index, last - step * index[::-1])


@kernel(pd_op.LogspaceOp, fresh=True)
def logspace(start: float, stop: float, num: int, base: float, *, dtype: DType) -> Array:
    return np.array(base).astype(widened(dtype)) ** linspace(start, stop, num, dtype=dtype)


@kernel(pd_op.EyeOp, exact=True, fresh=True)
def eye(num_rows: int, num_columns: int, *, dtype: DType) -> Array:
    rows, columns = counts(num_rows, num_rows if num_columns == -1 else num_columns)
    return np.eye(rows, columns, dtype=widened(dtype))


@kernel(pd_op.OneHotOp, fresh=True)
def one_hot(x: Array, num_classes: int) -> Array:
    if x.size and not 0 <= x.min() <= x.max() < num_classes:
        raise IndexError(f"indices from {x.min()} to {x.max()} exceed {num_classes} classes")
    return x[..., None] == np.arange(num_classes)


@kernel(pd_op.SequenceMaskOp, exact=True, fresh=True)
def sequence_mask(x: Array, max_len: int) -> Array:
    return np.arange(int(x.max(initial=0) if max_len < 0 else max_len)) < x[..., None]


@kernel(pd_op.MeshgridOp, exact=True, fresh=True)
def meshgrid(inputs: list[Array]) -> list[Array]:
    return list(np.meshgrid(*inputs, indexing="ij"))


@kernel(pd_op.TrilOp, exact=True, fresh=True)
def tril(x: Array, *, diagonal: int) -> Array:
    return np.tril(x, diagonal)


@kernel(pd_op.TriuOp, exact=True, fresh=True)
def triu(x: Array, *, diagonal: int) -> Array:
    return np.triu(x, diagonal)


@kernel(pd_op.DiagOp)
def diag(x: Array, *, offset: int, padding_value: float) -> Array:
    if x.ndim == 2:
        return x.diagonal(offset).copy()
    matrix = np.diag(x.ravel(), offset)
    matrix[~np.eye(len(matrix), k=offset, dtype=bool)] = padding_value
    return matrix


@kernel(pd_op.DiagEmbedOp, exact=True, fresh=True)
def diag_embed(x: Array, *, offset: int, dim1: int, dim2: int) -> Array:
    index, side = np.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    matrices = np.zeros((*x.shape[:-1], side, side), x.dtype)
    matrices[..., index + max(-offset, 0), index + max(offset, 0)] = x
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


@kernel(pd_op.TrilIndicesOp, fresh=True)
def tril_indices(*, rows: int, cols: int, offset: int) -> Array:
    return np.stack(np.tril_indices(rows, offset, cols))


@kernel(pd_op.TriuIndicesOp, fresh=True)
def triu_indices(*, row: int, col: int, offset: int) -> Array:
    return np.stack(np.triu_indices(row, offset, col))
