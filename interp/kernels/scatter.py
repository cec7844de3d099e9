import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Array, Ints
from xpir.interp.kernels.indexing import along_axis, flat_index, slices
from xpir.interp.registry import kernel


@kernel(pd_op.ScatterOp, fresh=True)
def scatter(x: Array, index: Array, updates: Array, *, overwrite: bool) -> Array:
    result, index = x.copy(), flat_index(index)
    if index.ndim:
        updates = updates[: len(index)]
        if len(updates) < len(index):
            raise ValueError("'updates' must hold a row for each index")
    if overwrite:
        result[index] = updates
    else:
        result[index] = 0
        np.add.at(result, index, updates)
    return result


@kernel(pd_op.ScatterNdAddOp, fresh=True)
def scatter_nd_add(x: Array, index: Array, updates: Array) -> Array:
    result = x.copy()
    # The extra axis gives each update a place even where there are no coordinates.
    places = np.zeros(index.shape[:-1], np.intp), *np.moveaxis(index, -1, 0)
    np.add.at(result[None], places, updates)
    return result


@kernel(pd_op.IndexPutOp, fresh=True)
def index_put(x: Array, indices: list[Array], value: Array, *, accumulate: bool) -> Array:
    result = x.copy()
    if accumulate:
        np.add.at(result, tuple(indices), value)
    else:
        result[*indices] = value
    return result


_COMBINERS = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "multiply": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}


@kernel(pd_op.PutAlongAxisOp, fresh=True)
def put_along_axis(
    arr: Array, indices: Array, values: Array, *, axis: int, reduce: str, include_self: bool
) -> Array:
    result, indices, values = np.atleast_1d(arr.copy(), indices, values)
    places, values = along_axis(indices, axis), values[*map(slice, indices.shape)]
    if reduce == "assign":
        result[places] = values
        return result.reshape(arr.shape)
    combine = _COMBINERS[reduce]
    if not include_self:
        result[places] = values if combine.identity is None else combine.identity
    combine.at(result, places, values)
    if reduce == "mean":
        counts = np.full(result.shape, int(include_self))
        np.add.at(counts, places, 1)
        divide = np.divide if result.dtype.kind == "f" else np.floor_divide
        result = divide(result, np.maximum(counts, 1).astype(result.dtype))
    return result.reshape(arr.shape)


@kernel(pd_op.MaskedFillOp, exact=True, fresh=True)
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    return np.where(mask, value, x)


def assigned_part(
    x: Array,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    op: pd_op.SetValueOp | pd_op.SetValueWithTensorOp,
) -> Array:
    """A view of the elements that `op` sets, in the shape that its values are broadcast to."""
    part = x[slices(x.ndim, op.axes, starts, ends, steps)]
    if not part.size:
        return part
    # Both kinds of axis are counted in `x`; a new one goes before the axis that it names.
    dropped, shape = axes_of(op.decrease_axes, x.ndim), list[int]()
    for axis, size in enumerate(part.shape):
        shape += [1] * op.none_axes.count(axis) + ([] if axis in dropped else [size])
    return part.reshape(shape + [1] * sum(axis >= x.ndim for axis in op.none_axes))


@kernel(pd_op.SetValueWithTensorOp, exact=True, fresh=True)
def set_value_with_tensor(
    x: Array,
    values: Array,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    *,
    op: pd_op.SetValueOp | pd_op.SetValueWithTensorOp,
) -> Array:
    result = x.copy()
    part = assigned_part(result, starts, ends, steps, op)
    if part.size:
        part[...] = values
    return result


@kernel(pd_op.SetValueOp, fresh=True)
def set_value(x: Array, starts: Ints, ends: Ints, steps: Ints, *, op: pd_op.SetValueOp) -> Array:
    values = np.array(op.values).reshape(op.shape)
    return set_value_with_tensor(x, values, starts, ends, steps, op=op)
