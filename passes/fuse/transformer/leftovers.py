"""A mask may take its sizes from a tensor that fusion has made needless. These rules free it."""

from functools import reduce
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops, Size
from xpir.dialects.core.types import Tensor, tensor_of, type_of
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import Rule, constraint
from xpir.passes.core.terms import Constant, Op, Value
from xpir.passes.fuse.transformer.formulas import SizedRule, floats
from xpir.passes.fuse.transformer.products import Labels, product

READS_ONLY_SIZES = pd_op.FullLikeOp | pd_op.ShapeOp

_STEPS = (
    pd_op.ArithmeticOp
    | pd_op.CastOp
    | pd_op.ExpandOp
    | pd_op.MaskedFillOp
    | pd_op.ReshapingOp
    | pd_op.ScaleOp
    | pd_op.TileOp
    | pd_op.TransposeOp
    | pd_op.WhereOp
)
_MAX_STEPS = 32


def broadcast_size(a: Size, b: Size) -> Size:
    if not isinstance(a, Expr):
        return b if a == 1 else a
    return a.equal(1).where(b, a) if isinstance(b, Expr) else broadcast_size(b, a)


def _only_sizes_are_read(value: SSAValue) -> bool:
    """Directly, or after steps that take their sizes from it."""
    pending, seen = [value], set[SSAValue]()
    while pending and len(seen) < _MAX_STEPS:
        for op in (use.operation for use in pending.pop().uses):
            if not isinstance(op, _STEPS | READS_ONLY_SIZES):
                return False
            if isinstance(op, _STEPS) and op.results[0] not in seen:
                pending.append(op.results[0])
                seen.add(op.results[0])
    return not pending


class UnreadShares(Rule):
    """What reads only the sizes of a softmax can read its operand's."""

    x = Value()
    reader = Op(READS_ONLY_SIZES, Op(pd_op.SoftmaxOp, x))

    def result(self, emit: Rewriter) -> SSAValue:
        _, *rest = self.reader.arguments()
        return emit(type(self.reader), self.x, *rest, **self.reader.attribute_values())


class EarlierSize(SizedRule):
    """One size of such a tensor is read from the earliest one of its sources that has it."""

    x, axis = Value(where=_only_sizes_are_read), Constant(where=lambda array: array.size == 1)
    size = Op(pd_op.SliceOp, Op(pd_op.ShapeOp, x), axis, decrease_axis=[0])

    @constraint
    def a_source_has_it(self) -> bool:
        return self._earliest()[0] is not self.x

    def result(self, emit: Rewriter) -> SSAValue:
        source, axis = self._earliest()
        size = Expr(Ops(emit), source).size(axis)
        return Ops(emit).tensor(size, tensor_of(self.size.out).dtype).ir

    def _earliest(self) -> tuple[SSAValue, int]:
        value, shape = self.x, self.shapes[self.x]
        if not 0 <= self.axis.item() < len(shape):
            return value, 0
        size = shape[self.axis.item()]
        for _ in range(_MAX_STEPS):
            operands: Any = getattr(value.owner, "operands", ())
            tensors = (each for each in operands if isinstance(type_of(each), Tensor))
            source = next((each for each in tensors if size in self.shapes[each]), None)
            if source is None or not _only_sizes_are_read(value):
                break
            value = source
        return value, self.shapes[value].index(size)


class UnreadScores(SizedRule):
    """Where all sizes of a product are read, zeros serve as well."""

    x, y = floats(), floats()
    out = product(x, y)

    @constraint
    def only_sizes_are_read(self) -> bool:
        ranks = {tensor_of(each).rank for each in (self.x, self.y, self.out)}
        return len(ranks) == 1 and min(ranks) > 1 and _only_sizes_are_read(self.out)

    def result(self, emit: Rewriter) -> SSAValue:
        ops, labels = Ops(emit), Labels.of(self.out, self.x)

        def size(label: str) -> Size:
            sources = {
                self.shapes[x][given.index(label)]: Expr(ops, x).size(given.index(label))
                for x, given in ((self.x, labels.a), (self.y, labels.b))
                if label in given
            }
            return reduce(broadcast_size, sources.values())

        return ops.filled(list(map(size, labels.out)), 0, tensor_of(self.out).dtype).ir
