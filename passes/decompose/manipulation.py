"""Decompositions of the ops that measure, join and split tensors."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand, Ops
from xpir.dialects.core.types import tensors_in, type_of
from xpir.passes.decompose.common import as_count
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.ShapeOp, exact=True)
def shape(input: Expr) -> Expr:
    return input.shape64()


@decomposition(pd_op.NumelOp, exact=True)
def numel(x: Expr) -> Expr:
    return x.ops.tensor(x.size(*range(x.rank)))


@decomposition(pd_op.IsEmptyOp, exact=True)
def is_empty(x: Expr) -> Expr:
    return x.numel().equal(0)


@decomposition(pd_op.StackOp, exact=True)
def stack(x: list[Expr], *, axis: int, ops: Ops) -> Expr:
    axis %= x[0].rank + 1
    parts = [part.unsqueeze([axis]) for part in x]
    return ops.concat(parts, axis) if parts[1:] else parts[0]


@decomposition(pd_op.SplitWithNumOp, exact=True)
def split_with_num(x: Expr, axis: Operand, *, num: int) -> list[Expr]:
    axis = as_count(axis)
    total = x.shape64().gather(axis % x.rank, 0) if isinstance(axis, Expr) else x.size(axis)
    return x.split([total // num] * num, axis)


@decomposition(pd_op.UnbindOp, pd_op.UnstackOp, exact=True)
def unstack(x: Expr, *, axis: int, op: pd_op.UnbindOp | pd_op.UnstackOp) -> list[Expr]:
    return [x.along(axis, index) for index in range(len(tensors_in(type_of(op.out))))]
