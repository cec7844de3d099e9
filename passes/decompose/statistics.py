"""Decompositions of medians and histograms."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, larger
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import FLOATS
from xpir.passes.decompose.common import largest, padded
from xpir.passes.decompose.registry import decomposition


def median_order(x: Expr, axis: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """The axes that a median keeps, and those that it flattens."""
    merged = list(axes_of(axis, x.rank)) if axis and x.rank else list(range(x.rank))
    return [each for each in range(x.rank) if each not in merged], merged


@decomposition(pd_op.MedianOp, pd_op.NanmedianOp)
def median(x: Expr, *, op: pd_op.MiddleOp) -> tuple[Expr, Expr]:
    kept, merged = median_order(x, op.axis)
    rows, last = x.permute(*kept, *merged).merge_axes(len(kept), x.rank), len(kept)
    is_float = x.dtype in FLOATS
    count = x.ops.filled([*rows.sizes()[:-1], 1], rows.size(-1), "int64")
    if rows.shape[-1] <= 0:  # an empty row needs an element to sort
        rows = padded(rows, {last: (0, 1)})
        rows = rows[..., : larger(x.size(*merged), 1)]
    missing = rows.isnan()
    ordered, places = x.ops.op(pd_op.ArgsortOp, missing.where(math.inf, rows) if is_float else rows)
    if isinstance(op, pd_op.NanmedianOp):
        count = count - missing.astype("int64").sum([-1], keepdim=True)
        undefined, fallback = count.equal(0), x.ops.tensor(-1)
    else:
        undefined = count.equal(0) | missing.any(axis=[-1], keepdim=True)
        fallback = missing.astype("int32").argmax(-1, keepdims=True)
    middle = (count - 1).maximum(0) // 2
    if op.mode == "avg":
        middle = x.ops.concat([middle, count // 2], last)
    values = ordered.take_along_axis(middle, axis=last)
    out = (values[..., :1] + values[..., 1:]) / 2 if op.mode == "avg" else values
    out = undefined.where(math.nan, out) if is_float else out
    places = undefined.where(fallback, places.take_along_axis(middle, axis=last))
    sizes = [x.size(a) if a in kept else 1 for a in range(x.rank) if op.keepdim or a in kept]
    return out.reshape_to(sizes), places.reshape_to([*sizes, 2] if op.mode == "avg" else sizes)


@decomposition(pd_op.HistogramOp)
def histogram(input: Expr, weight: Expr | None, *, op: pd_op.HistogramOp) -> Expr:
    """The bins are found in the type of `input`, as in Paddle, so integers truncate the bounds."""
    is_float = input.dtype in FLOATS
    x = input.ravel() if is_float else input.ravel().astype("int64")
    bounds = (op.min, op.max) if is_float else (int(op.min), int(op.max))
    low, high = map(x.like, bounds)
    if bounds[0] == bounds[1]:
        least = -math.inf if is_float else -(2**62)
        low, high = -largest(-x, [], least), largest(x, [], least)
        margin = low.equal(high).astype(x.dtype)
        low, high = low - margin, high + margin
    inside = (x >= low) & (x <= high)
    bins = (inside.where(x - low, 0) * op.bins / (high - low)).astype("int64").minimum(op.bins - 1)
    terms = inside.where(weight.ravel().astype("float32"), 0) if weight else inside.astype("int64")
    totals = x.ops.filled([op.bins], 0, terms.dtype).scatter_nd_add(bins[:, None], terms)
    if not op.density:
        return totals
    totals = totals.astype("float32")
    return totals * (op.bins / (high - low).astype("float32") / totals.sum([]))
