"""The derivatives of the ops that write into a copy of a tensor.

Where an op overwrites one place several times, only the write that lasts gets a gradient.
"""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.gradients.common import (
    Gradients,
    derivative,
    forward,
    moved_back,
    nonzero,
    numbered,
    placed,
    reshaped_like,
    unbroadcast,
    zeros_like,
)
from xpir.passes.decompose.registry import decomposition


def _by_writer(g: Expr, writers: Expr, values: Expr) -> Gradients:
    """From the position in `values` that each element was written from, or 0."""
    return writers.equal(0).where(g, zeros_like(g)), moved_back(g, writers, values)


def _unwritten(g: Expr) -> Expr:
    return g.full_like(0, dtype="int64")


@decomposition(pd_op.ScatterGradOp, exact=True)
def scatter_grad(index: Expr, updates: Expr, g: Expr) -> Gradients:
    """As in Paddle, every update of a row gets its gradient, even one that is overwritten."""
    flat = index.ravel()
    rows = g.gather(flat, 0)
    updates_grad = placed(rows, updates) if index.rank else reshaped_like(rows, updates)
    return g.scatter(flat, zeros_like(rows)), updates_grad


@decomposition(pd_op.ScatterNdAddGradOp, exact=True)
def scatter_nd_add_grad(index: Expr, updates: Expr, g: Expr) -> Gradients:
    return g, reshaped_like(g.gather_nd(index), updates)


derivative(pd_op.IndexAddGradOp, lambda index, _, g, *, axis: (g, g.gather(index.ravel(), axis)))


@decomposition(pd_op.IndexPutGradOp)
def index_put_grad(x: Expr, indices: list[Expr], value: Expr, g: Expr, *, op: Any) -> Gradients:
    if not op.accumulate:
        return _by_writer(g, forward(op, _unwritten(g), indices, numbered(value)), value)
    coordinates: list[Expr] = []
    for index in indices:
        if index.dtype == "bool":
            coordinates += index.nonzero().unstack(axis=1, num=index.rank)
        else:
            coordinates.append(index.astype("int64"))
    if len(coordinates) > 1:
        coordinates = g.ops.broadcast_tensors(coordinates)
    return g, unbroadcast(g.gather_nd(g.ops.stack(coordinates, axis=-1)), value)


@decomposition(pd_op.MaskedFillGradOp)
def masked_fill_grad(x: Expr, mask: Expr, value: Expr, g: Expr) -> Gradients:
    zeros = zeros_like(g)
    return unbroadcast(mask.where(zeros, g), x), unbroadcast(mask.where(g, zeros), value)


@decomposition(pd_op.SetValueWithTensorGradOp)
def set_value_with_tensor_grad(values: Expr, g: Expr, *bounds: Any, op: Any) -> Gradients:
    return _by_writer(g, forward(op, _unwritten(g), numbered(values), *bounds), values)


@decomposition(pd_op.PutAlongAxisGradOp)
def put_along_axis_grad(
    arr: Expr, indices: Expr, values: Expr, out: Expr, g: Expr, *, op: Any
) -> Gradients:
    if op.reduce == "assign":
        return _by_writer(g, forward(op, _unwritten(g), indices, numbered(values)), values)
    given = values[*(slice(size) for size in indices.sizes())] if values.rank else values

    def picked(whole: Expr) -> Expr:
        return whole.take_along_axis(indices, axis=op.axis)

    def combined(own: Expr, others: Expr, reduce: str = "add") -> Expr:
        return forward(op, own.astype(g.dtype), indices, others.astype(g.dtype), reduce=reduce)

    # The weight of each element of `arr`, and of each value, in the result that it goes into.
    own, others = (each.full_like(1, dtype=g.dtype) for each in (arr, given))
    takes_part = own if op.include_self else combined(own, zeros_like(others))
    if op.reduce in ("amax", "amin"):
        own, others = arr.equal(out).astype(g.dtype), given.equal(picked(out)).astype(g.dtype)
    if op.reduce in ("mul", "multiply"):
        zeros = combined(arr.equal(0), given.equal(0))
        g *= combined(nonzero(arr), nonzero(given), "mul")
        own, others = (
            count.equal(x.equal(0).astype(g.dtype)).astype(g.dtype) / nonzero(x)
            for count, x in ((zeros, arr), (picked(zeros), given))
        )
    elif op.reduce != "add":
        g /= combined(own, others)
    return g * own * takes_part, placed(picked(g) * others, values)
