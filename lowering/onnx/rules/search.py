"""Sorting, and results whose size depends on the values."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import DYNAMIC, Ints, Tensor, tensor_of
from xpir.lowering.onnx.graph import Graph, rule


@rule(pd_op.TopkOp)
def topk(g: Graph, x: Expr, k: Size, *, axis: int, largest: bool, op: Any) -> tuple[Expr, ...]:
    """ONNX too leaves equal elements in their order."""
    if not x.rank:
        return x, g.tensor(0)
    values = tensor_of(op.out)
    count = g.ints([k if isinstance(k, Expr) else int(k)])
    results = [values, values.with_dtype("int64")]
    return tuple(
        g.TopK(x, count, axis=axis_of(axis, x.rank), largest=int(largest), results=results)
    )


@rule(pd_op.ArgsortOp)
def argsort(g: Graph, x: Expr, *, axis: int, descending: bool, op: Any) -> tuple[Expr, ...]:
    return topk(g, x, x.size(axis) if x.rank else 1, axis=axis, largest=descending, op=op)


@rule(pd_op.NonzeroOp)
def nonzero(g: Graph, condition: Expr) -> Expr:
    if not condition.rank:
        return condition[None].nonzero()[:, :0]
    by_axis = Tensor((condition.rank, DYNAMIC), "int64")
    return g.NonZero(condition.astype("bool"), result=by_axis).transpose(perm=[1, 0])


@rule(pd_op.UniqueOp)
def unique(g: Graph, x: Expr, *, axis: Ints, is_sorted: bool, op: Any) -> tuple[Expr, ...]:
    along = {"axis": axis_of(axis[0], x.rank)} if axis else {}
    results = [tensor_of(op.out), *[Tensor((DYNAMIC,), "int64")] * 3]
    x = x if axis else x.reshape([-1])
    return tuple(g.Unique(x, sorted=int(is_sorted), results=results, **along))
