"""Gathers and scatters."""

from collections.abc import Callable

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import FLOATS, is_static, widened
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.onnx.graph import Graph, for_each_axis, rule
from xpir.passes.decompose.loops import while_loop

_REDUCTIONS: dict[str, tuple[str, int, Callable[[Expr, Expr], Expr]]] = {
    "add": ("add", 16, lambda a, b: a + b),
    "mul": ("mul", 16, lambda a, b: a * b),
    "multiply": ("mul", 16, lambda a, b: a * b),
    "amax": ("max", 18, lambda a, b: a.maximum(b)),
    "amin": ("min", 18, lambda a, b: a.minimum(b)),
}
"""ONNX's name of each, the opset that brought it, and its formula."""


@rule(pd_op.GatherOp)
def gather(g: Graph, x: Expr, index: Expr, axis: Size) -> Expr:
    if isinstance(axis, Expr):
        return for_each_axis(axis, x.rank, lambda each: [x.gather(index, each)])[0]
    index = index.squeeze([1]) if index.rank == 2 else index
    return g.Gather(x, index, axis=axis_of(axis, x.rank))


@rule(pd_op.EmbeddingOp)
def embedding(g: Graph, x: Expr, weight: Expr, *, padding_idx: int) -> Expr | None:
    return g.Gather(weight, x.astype("int64")) if padding_idx == -1 else None


def _depth(index: Expr) -> int:
    if not is_static(depth := index.type.shape[-1]):
        raise IllegalOp("the last size of its 'index' must be known before it runs")
    return depth


@rule(pd_op.GatherNdOp)
def gather_nd(g: Graph, x: Expr, index: Expr) -> Expr:
    if not _depth(index):
        return x.expand([*index.sizes()[:-1], *x.sizes()])
    return g.GatherND(x, index.astype("int64"))


@rule(pd_op.TakeAlongAxisOp)
def take_along_axis(g: Graph, arr: Expr, indices: Expr, *, axis: int) -> Expr:
    return g.GatherElements(arr, indices, axis=axis_of(axis, arr.rank)) if arr.rank else arr


@rule(pd_op.PutAlongAxisOp)
def put_along_axis(
    g: Graph, arr: Expr, indices: Expr, values: Expr, *, axis: int, reduce: str, include_self: bool
) -> Expr:
    if not arr.rank:
        lines = (each.reshape([1]) for each in (arr, indices, values))
        return g.put_along_axis(*lines, axis=0, reduce=reduce, include_self=include_self)[0]
    axis = axis_of(axis, arr.rank)
    if values.shape != indices.shape or -1 in values.shape:
        values = values.slice([0] * arr.rank, indices.shape64(), axes=range(arr.rank))
    if reduce == "assign":
        return g.ScatterElements(arr, indices, values, axis=axis)
    arr, values = (each.astype(widened(each.dtype)) for each in (arr, values))
    if reduce == "mean":
        total = arr.put_along_axis(
            indices, values, axis=axis, reduce="add", include_self=include_self
        )
        ones, counts = values.full_like(1), arr.full_like(int(include_self))
        counts = counts.put_along_axis(indices, ones, axis=axis, reduce="add").maximum(1)
        return total / counts if arr.dtype in FLOATS else total // counts
    name, opset, combine = _REDUCTIONS[reduce]
    if not include_self:
        start = values if name in ("max", "min") else values.full_like(int(name == "mul"))
        arr = arr.put_along_axis(indices, start, axis=axis)
    if g.opset >= opset:
        return g.ScatterElements(arr, indices, values, axis=axis, reduction=name, result=arr.type)
    return _reduced_by_sorting(g, arr, indices.astype("int64"), values, axis, combine)


def _reduced_by_sorting(
    g: Graph, arr: Expr, indices: Expr, values: Expr, axis: int, combine: Callable[..., Expr]
) -> Expr:
    """Sorts the updates by place, and combines each run of one place in steps that double."""
    places, order = g.op("argsort", indices % g.tensor(arr.size(axis)), axis=axis)
    count = g.tensor(indices.size(axis))

    def absorb(step: Expr, totals: Expr) -> list[Expr]:
        others = g.iota(count) + step
        later = others.minimum(count - 1)
        exists = (others < count).reshape([-1] + [1] * (arr.rank - 1 - axis))
        same = places.gather(later, axis).equal(places) & exists
        return [step * 2, same.where(combine(totals, totals.gather(later, axis)), totals)]

    start = [g.tensor(1), values.take_along_axis(order, axis=axis)]
    _, totals = while_loop(lambda step, _: step < count, absorb, *start)
    # The first of each run has its total. The others are written to a spare row, which is cut off.
    earlier = places.gather((g.iota(count) - 1).maximum(0), axis)
    is_later = (g.iota(count) > 0).reshape([-1] + [1] * (arr.rank - 1 - axis))
    targets = (is_later & earlier.equal(places)).where(g.tensor(arr.size(axis)), places)
    spare = arr.pad(0, paddings=[n for at in range(arr.rank) for n in (0, int(at == axis))])
    totals = combine(arr.take_along_axis(places, axis=axis), totals)
    return spare.put_along_axis(targets, totals, axis=axis).slice([0], [-1], axes=[axis])


@rule(pd_op.ScatterNdAddOp)
def scatter_nd_add(g: Graph, x: Expr, index: Expr, updates: Expr) -> Expr:
    """ONNX Runtime's ScatterND adds on several threads, and so loses updates of one place."""
    depth = _depth(index)
    count, width = index.size(*range(index.rank - 1)), x.size(*range(depth, x.rank))
    rows = g.filled([count], 0, "int64")
    for axis in range(depth):
        position = index[..., axis].astype("int64").reshape([count])
        rows = rows * x.size(axis) + position % g.tensor(x.size(axis))
    table, places = x.reshape([x.size(*range(depth)), width]), rows[:, None].expand([count, width])
    added = table.put_along_axis(places, updates.reshape([count, width]), axis=0, reduce="add")
    return added.reshape(x.sizes())
