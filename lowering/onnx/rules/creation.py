"""Tensors that are too large to store, or whose size is computed."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand
from xpir.dialects.core.types import DType, Ints, tensor_of, widened
from xpir.lowering.onnx.graph import Graph, IntList, rule

rule(pd_op.AssignOp)(lambda g, x: x)
rule(pd_op.Shape64Op)(lambda g, x: g.Shape(x))


@rule(pd_op.FullOp)
def full(g: Graph, *, shape: Ints, value: float, dtype: DType) -> Expr:
    return g.Expand(g.full(shape=(), value=value, dtype=dtype), g.ints(shape))


@rule(pd_op.FullWithTensorOp)
def full_with_tensor(g: Graph, value: Operand, shape: IntList, *, dtype: DType) -> Expr:
    return g.Expand(g.filled((), value, dtype), g.ints(shape))


@rule(pd_op.FullLikeOp)
def full_like(g: Graph, x: Expr, value: Operand, *, op: pd_op.FullLikeOp) -> Expr:
    return g.Expand(g.filled((), value, tensor_of(op.out).dtype), x.shape64())


@rule(pd_op.ArangeOp)
def arange(g: Graph, start: Operand, end: Operand, step: Operand, *, dtype: DType) -> Expr:
    start, end, step = (g.filled((), each, widened(dtype)) for each in (start, end, step))
    if "float" not in dtype:
        return g.Range(start, end, step)
    # Range adds the step again and again, and its errors add up.
    count = ((end - start) / step).ceil().astype("int64")
    return start + g.iota(count, widened(dtype)) * step


@rule(pd_op.TrilOp, pd_op.TriuOp)
def triangle(g: Graph, x: Expr, *, diagonal: int, op: pd_op.TrilOp | pd_op.TriuOp) -> Expr | None:
    if not g.has("Trilu"):
        return None
    return g.Trilu(x, g.tensor(diagonal), upper=int(isinstance(op, pd_op.TriuOp)))
