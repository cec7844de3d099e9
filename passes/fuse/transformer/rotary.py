"""Rotary position embedding."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import is_static, tensor_of
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import Rule, constraint
from xpir.passes.core.terms import Constant, OneOf, Op, Value
from xpir.passes.fuse.transformer.formulas import Fusion, Shapes, axes_in, floats

_SWAP_HEADS = (0, 2, 1, 3)


def _features(part: SSAValue) -> tuple[SSAValue, range] | None:
    """The tensor that this is a part of, and which of its last axis's features it holds."""
    op: Any = part.owner
    if isinstance(op, builtin.SplitOp):
        split = op.input.owner
        if not isinstance(split, pd_op.SplitOp | pd_op.SplitWithNumOp) or split.attributes:
            return None
        sizes = [tensor_of(each).shape[-1] for each in op.outputs]
        if axes_in(split.axis, split.x) != (tensor_of(part).rank - 1,) or not is_static(*sizes):
            return None
        start = sum(sizes[: op.outputs.index(part)])
        return split.x, range(start, start + tensor_of(part).shape[-1])
    if not isinstance(op, pd_op.SliceOp | pd_op.StridedSliceOp) or op.attributes:
        return None
    x, *bounds = op.operands
    type, numbers = tensor_of(x), [constant_value(each) or (None,) for each in bounds]
    if axes_in(op.axes, x) != (type.rank - 1,) or tensor_of(part).rank != type.rank:
        return None
    ends: list[Any] = [each[0] for each in numbers]
    if None in ends or not is_static(type.shape[-1], *ends):
        return None
    return x, range(type.shape[-1])[slice(*map(int, ends))]


class Rotary(Fusion):
    """`x * cos + turned * sin`, where `turned` has each pair `(a, b)` of `x` as `(-b, a)`."""

    x, cos, sin, first, second = (floats() for _ in range(5))
    negated = Op(pd_op.ScaleOp, second, Constant(-1), bias=0)
    halves = Op(pd_op.ConcatOp, [negated, first])
    pairs = Op(pd_op.StackOp, [negated, first])
    turned = OneOf(halves, Op(pd_op.ReshapingOp, pairs))
    out = Op(pd_op.AddOp, Op(pd_op.MultiplyOp, turned, sin), Op(pd_op.MultiplyOp, x, cos))

    def operands(self) -> Sequence[SSAValue]:
        return [self.x, self.cos, self.sin]

    @constraint
    def turns_the_pairs_of_x(self) -> bool:
        shape = tensor_of(self.x).shape
        if len(shape) not in (3, 4) or not is_static(size := shape[-1]) or size % 2:
            return False
        if self.halves:
            wanted = range(size // 2), range(size // 2, size)
            is_joined = axes_in(self.halves.axis, self.x) == (len(shape) - 1,)
        else:
            wanted = range(0, size, 2), range(1, size, 2)
            is_joined = self.pairs.axis in (-1, len(shape))
        parts = [_features(self.first), _features(self.second)]
        fits = parts == [(self.x, each) for each in wanted]
        return fits and is_joined and self.shapes[self.turned] == self.shapes[self.x]

    @constraint
    def heads_share_their_angles(self) -> bool:
        if self.shapes[self.sin] != self.shapes[self.cos] or self.type.rank != len(self._shape):
            return False
        table, x = self._table_shape, self._shape
        widens = any(size == 1 != other for size, other in zip(x, table, strict=False))
        fits = len(table) == len(x) and table[-1] == x[-1]
        return fits and not widens and 1 in table[-3:-1]

    def result(self, emit: Rewriter) -> SSAValue:
        """The op takes [batch, length, heads, size], and tables with a row for each position."""
        order = (0, 1, 2, 3) if self._length_axis == -3 else _SWAP_HEADS
        x = self.read(emit, self.x)
        x = (x if x.rank == 4 else x.unsqueeze([0])).permute(*order)
        tables = [self.read(emit, each) for each in (self.sin, self.cos)]
        sin, cos = (each.reshape([-1, x.shape[3]]) for each in tables)
        positions = None
        if not self._has_a_row_for_each_step:
            batch = tables[0].size(0) if tables[0].rank == 4 else 1
            rows = x.ops.iota(sin.size(0)).reshape([batch, -1])
            positions = rows.expand([x.size(0), x.size(1)])
        out = x.fused_rotary_position_embedding(
            sin=sin, cos=cos, position_ids=positions, use_neox_rotary_style=not self.halves
        ).permute(*order)
        return (out if self.type.rank == 4 else out.squeeze([0])).ir

    @property
    def _shape(self) -> tuple[int, ...]:
        return tensor_of(self.x).shape

    @property
    def _table_shape(self) -> tuple[int, ...]:
        shape = tensor_of(self.sin).shape
        return (1,) * (len(self._shape) - len(shape)) + shape

    @property
    def _length_axis(self) -> int:
        """The heads are on the axis along which the tables are broadcast."""
        before, after = self._table_shape[-3:-1]
        return -3 if after == 1 and (before != 1 or self._shape[-3] == 1) else -2

    @property
    def _has_a_row_for_each_step(self) -> bool:
        """Otherwise the sequences have angles of their own, or one row may serve all steps."""
        batch, *_ = table = (1, 1, 1, *self.shapes[self.sin])[-4:]
        return batch == 1 and table[self._length_axis] == self.shapes[self.x][self._length_axis]


class RotaryOfQueriesAndKeys(Rule):
    """One op turns the queries and the keys."""

    q, k, sin, cos = Value(), Value(), Value(), Value()
    queries = Op(pd_op.FusedRotaryPositionEmbeddingOp, q, None, None, sin, cos)
    keys = Op(pd_op.FusedRotaryPositionEmbeddingOp, k, None, None, sin, cos)

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes

    @constraint
    def turn_by_the_same_angles(self) -> bool:
        a, b = self.queries, self.keys
        return a.position_ids is b.position_ids and a.attribute_values() == b.attribute_values()

    @constraint
    def differ_only_in_their_heads(self) -> bool:
        """Paddle's kernel needs the key heads to divide the query heads."""
        q, k = self._shapes[self.q], self._shapes[self.k]
        divides = isinstance(q[2], int) and isinstance(k[2], int) and k[2] > 0 and q[2] % k[2] == 0
        same_type = tensor_of(self.q).dtype == tensor_of(self.k).dtype
        return divides and same_type and q[:2] == k[:2]

    def result(self, emit: Rewriter) -> Sequence[SSAValue]:
        first = self.queries
        operands = self.q, self.k, None, self.sin, self.cos, first.position_ids
        return emit.op(type(first), *operands, **first.attribute_values()).results[:2]
