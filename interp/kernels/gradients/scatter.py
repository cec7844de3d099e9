"""Where an op overwrites one place several times, only the write that lasts gets a gradient."""

from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.interp.kernels.gradients.common import (
    Gradients,
    moved_back,
    numbered,
    run_forward,
    unbroadcast,
)
from xpir.interp.kernels.indexing import along_axis, gather_nd
from xpir.interp.kernels.scatter import assigned_part
from xpir.interp.registry import kernel


def _by_writer(writers: Array, g: Array, values: Array) -> Gradients:
    """From the position in `values` that each element was written from, or 0."""
    return np.where(writers == 0, g, 0), moved_back(writers, g, values.shape)


def _unwritten(g: Array) -> Array:
    return np.zeros(g.shape, np.intp)


@kernel(pd_op.ScatterGradOp, fresh=True)
def scatter_grad(index: Array, updates: Array, g: Array) -> Gradients:
    """As in Paddle, every update of a row gets its gradient, even one that is overwritten."""
    index, x_grad, updates_grad = index.ravel(), g.copy(), np.zeros(updates.shape, g.dtype)
    x_grad[index] = 0
    updates_grad.reshape(-1)[: index.size * g[:1].size] = g[index].ravel()
    return x_grad, updates_grad


@kernel(pd_op.ScatterNdAddGradOp, exact=True)
def scatter_nd_add_grad(index: Array, updates: Array, g: Array) -> Gradients:
    return g, gather_nd(g, index).reshape(updates.shape)


@kernel(pd_op.IndexAddGradOp, exact=True)
def index_add_grad(index: Array, add_value: Array, g: Array, *, axis: int) -> Gradients:
    return g, g.take(index.ravel(), axis)


@kernel(pd_op.IndexPutGradOp)
def index_put_grad(x: Array, indices: list[Array], value: Array, g: Array, *, op: Any) -> Gradients:
    if op.accumulate:
        return g, unbroadcast(np.asarray(g[*indices]), value.shape)
    return _by_writer(run_forward(op, _unwritten(g), indices, numbered(value.shape)), g, value)


@kernel(pd_op.MaskedFillGradOp, fresh=True)
def masked_fill_grad(x: Array, mask: Array, value: Array, g: Array) -> Gradients:
    kept, filled = np.where(mask, 0, g), np.where(mask, g, 0)
    return unbroadcast(kept, x.shape), unbroadcast(filled, value.shape)


@kernel(pd_op.SetValueWithTensorGradOp, fresh=True)
def set_value_with_tensor_grad(values: Array, g: Array, *bounds: Ints, op: Any) -> Gradients:
    x_grad = g.copy()
    part = assigned_part(x_grad, *bounds, op.as_forward())  # pyright: ignore[reportCallIssue]
    sizes = values.shape[max(values.ndim - part.ndim, 0) :]
    taken = unbroadcast(part.copy(), sizes) if part.size else np.zeros_like(values)
    part[...] = 0
    return x_grad, taken.reshape(values.shape)


@kernel(pd_op.PutAlongAxisGradOp, fresh=True)
def put_along_axis_grad(
    arr: Array, indices: Array, values: Array, out: Array, g: Array, *, op: Any
) -> Gradients:
    if op.reduce == "assign":
        return _by_writer(
            run_forward(op, _unwritten(g), indices, numbered(values.shape)), g, values
        )
    shapes = arr.shape, values.shape
    arr, indices, values, out, g = np.atleast_1d(arr, indices, values, out, g)
    places, box = along_axis(indices, op.axis), tuple(map(slice, indices.shape))

    def combined(function: np.ufunc, own: Array, given: Array) -> Array:
        result = np.where(takes_part, own, function.identity).astype(g.dtype)
        function.at(result, places, given.astype(g.dtype))
        return result

    takes_part = np.ones(arr.shape, bool)
    takes_part[places] = op.include_self
    own, given = np.ones_like(arr), np.ones_like(values[box])
    if op.reduce in ("amax", "amin"):
        own, given = arr == out, values[box] == out[places]
    if op.reduce in ("mul", "multiply"):
        nonzero = np.where(arr == 0, 1, arr), np.where(values[box] == 0, 1, values[box])
        zeros, g = combined(np.add, arr == 0, values[box] == 0), g * combined(np.multiply, *nonzero)
        own, given = (
            (zeros == (arr == 0)) / nonzero[0],
            (zeros[places] == (values[box] == 0)) / nonzero[1],
        )
    elif op.reduce != "add":
        g = g / combined(np.add, own, given)
    values_grad = np.zeros_like(values)
    values_grad[box] = g[places] * given
    return (g * own * takes_part).reshape(shapes[0]), values_grad.reshape(shapes[1])
