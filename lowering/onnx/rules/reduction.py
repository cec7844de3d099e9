"""Reductions and running sums."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import axes_of, axis_of
from xpir.dialects.core.types import FLOATS, Ints, tensor_of
from xpir.lowering.onnx.graph import Graph, IntList, for_each_axis, needs_opset, rule

_AXES_AS_INPUT = 18
"""The opset from which every reduction takes its axes as ReduceSum always has."""


def reduce(g: Graph, op_type: str, x: Expr, axis: IntList, keepdim: bool) -> Expr:
    if not x.rank:
        return x
    if not isinstance(axis, Expr):
        axis = tuple(sorted(set(axes_of(axis, x.rank))) or range(x.rank))
    if op_type == "ReduceSum" or g.opset >= _AXES_AS_INPUT:
        return g.node(op_type, x, g.ints(axis), keepdims=int(keepdim))
    if not isinstance(axis, Expr):
        return g.node(op_type, x, axes=axis, keepdims=int(keepdim))
    if axis.shape != (1,):
        raise needs_opset(_AXES_AS_INPUT)
    return for_each_axis(axis[0], x.rank, lambda at: [reduce(g, op_type, x, (at,), keepdim)])[0]


@rule(pd_op.SumOp)
def total(g: Graph, x: Expr, axis: IntList, *, keepdim: bool, op: pd_op.SumOp) -> Expr:
    return reduce(g, "ReduceSum", x.astype(tensor_of(op.out).dtype), axis, keepdim)


@rule(pd_op.MeanOp)
def mean(g: Graph, x: Expr, axis: IntList, *, keepdim: bool) -> Expr:
    if x.dtype not in FLOATS:
        return x.astype("float64").mean(axis, keepdim=keepdim)
    return reduce(g, "ReduceMean", x, axis, keepdim)


@rule(pd_op.ProdOp)
def product(g: Graph, x: Expr, axis: IntList, *, keepdim: bool, reduce_all: bool) -> Expr:
    return reduce(g, "ReduceProd", x, () if reduce_all else axis, keepdim)


rule(pd_op.MaxOp)(lambda g, x, axis, *, keepdim: reduce(g, "ReduceMax", x, axis, keepdim))
rule(pd_op.MinOp)(lambda g, x, axis, *, keepdim: reduce(g, "ReduceMin", x, axis, keepdim))


@rule(pd_op.AnyOp)
def any_true(g: Graph, x: Expr, *, axis: Ints, keepdim: bool) -> Expr:
    """It counts, since the maximum of no elements is not false."""
    return x.astype("bool").astype("int64").sum(axis, keepdim=keepdim) > 0


@rule(pd_op.AllOp)
def all_true(g: Graph, x: Expr, *, axis: Ints, keepdim: bool) -> Expr:
    return (~x).astype("int64").sum(axis, keepdim=keepdim).equal(0)


@rule(pd_op.CumsumOp)
def cumsum(g: Graph, x: Expr, axis: Size, *, flatten: bool, exclusive: bool, reverse: bool) -> Expr:
    if flatten:
        return x.reshape([-1]).cumsum(0, exclusive=exclusive, reverse=reverse)
    if not x.rank:
        return x[None].cumsum(0, exclusive=exclusive)[0]
    return g.CumSum(x, g.tensor(axis), exclusive=int(exclusive), reverse=int(reverse))


def position_of_extreme(op_type: str, op_class: type[PdOp]) -> None:
    @rule(op_class)
    def export(g: Graph, x: Expr, axis: Size, *, keepdims: bool, flatten: bool) -> Expr:
        result = tensor_of(g.source.results[0]).with_dtype("int64")
        if flatten or not x.rank:
            found = g.node(op_type, x.reshape([-1]), result=result.with_shape([1]))
            return found.reshape(result.shape)
        if isinstance(axis, Expr):
            return for_each_axis(axis, x.rank, lambda at: g.op(op_class, x, at, keepdims=keepdims))[
                0
            ]
        axis = axis_of(axis, x.rank)
        return g.node(op_type, x, axis=axis, keepdims=int(keepdims), result=result)


position_of_extreme("ArgMax", pd_op.ArgmaxOp)
position_of_extreme("ArgMin", pd_op.ArgminOp)
