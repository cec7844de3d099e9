from xpir.dialects import pd_op
from xpir.dialects.pd_op.indexing import decreased, slice_bounds
from xpir.dialects.types import Array, Ints
from xpir.interp.registry import kernel


@kernel(pd_op.SliceOp, exact=True)
def take_slice(x: Array, starts: Ints, ends: Ints, *, axes: Ints, decrease_axis: Ints) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, end in zip(axes, starts, ends, strict=True):
        index[axis] = slice_bounds(axis, start, end, decrease_axis)
    result = x[*index]
    return result.reshape(decreased(result.shape, decrease_axis)) if decrease_axis else result


@kernel(pd_op.EmbeddingOp, exact=True, fresh=True)
def embedding(x: Array, weight: Array, *, padding_idx: int) -> Array:
    if x.size and x.min() < 0:
        raise IndexError(f"index {x.min()} is negative")
    rows = weight.take(x, 0)
    if padding_idx != -1:
        rows[x == padding_idx] = 0
    return rows
