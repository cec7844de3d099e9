"""Rotary position embedding."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.polynomials import Size
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.types import is_static, tensor_of
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import constraint
from xpir.passes.core.terms import Constant, OneOf, Op, Term, Value
from xpir.passes.fuse.transformer.formulas import (
    SWAP_HEADS,
    Fusion,
    Shapes,
    SizedRule,
    axes_in,
    casts,
    floats,
)


def _features(part: SSAValue, shapes: Shapes) -> tuple[SSAValue, range] | None:
    """The tensor that this is a part of, and which of its last axis's features it holds."""
    op: Any = part.owner
    if isinstance(op, builtin.SplitOp):
        split = op.input.owner
        if not isinstance(split, pd_op.SplitOp | pd_op.SplitWithNumOp) or split.attributes:
            return None
        sizes = [shapes.static(each)[-1] for each in op.outputs]
        if axes_in(split.axis, split.x) != (tensor_of(part).rank - 1,) or not is_static(*sizes):
            return None
        start = sum(sizes[: (index := op.outputs.index(part))])
        return split.x, range(start, start + sizes[index])
    if not isinstance(op, pd_op.SliceOp | pd_op.StridedSliceOp) or op.attributes:
        return None
    x, *bounds = op.operands
    numbers: list[Any] = [(shapes.sizes.elements(each) or [None])[0] for each in bounds]
    if axes_in(op.axes, x) != (tensor_of(x).rank - 1,):
        return None
    if not all(isinstance(each, int) for each in (shapes[x][-1], *numbers)):
        return None
    taken = range(shapes.static(x)[-1])[slice(*numbers)]
    if tensor_of(part).rank == tensor_of(x).rank:
        return x, taken
    return _one_of_each_pair(x, taken, shapes)


def _one_of_each_pair(
    pairs: SSAValue, taken: range, shapes: Shapes
) -> tuple[SSAValue, range] | None:
    """For `x.reshape([..., size // 2, 2])[..., 0]`."""
    op, shape = pairs.owner, shapes[pairs]
    if not isinstance(op, pd_op.ReshapeOp) or op.attributes or len(taken) != 1 or len(shape) < 2:
        return None
    size = shapes.static(op.x)[-1]
    fits = is_static(size) and shape == (*shapes[op.x][:-1], size // 2, 2)
    return (op.x, range(taken.start, size, 2)) if fits else None


def _times(x: Term[Any], table: Term[Any]) -> Term[Any]:
    return Op(pd_op.MultiplyOp, casts(x), table)


def _joined(first: Term[Any], second: Term[Any]) -> OneOf:
    """As two halves, or as neighbours."""
    parts = [first, second]
    return OneOf(Op(pd_op.ConcatOp, parts), Op(pd_op.ReshapingOp, Op(pd_op.StackOp, parts)))


class _Rotary(Fusion):
    """`first` and `second` hold the two features of each pair of a tensor."""

    first: Any
    second: Any
    sin: Any
    cos: Any
    joined: Any

    @property
    def source(self) -> SSAValue:
        return (_features(self.first, self.shapes) or [self.first])[0]

    @property
    def pairs_halves(self) -> bool:
        return isinstance(self.joined.owner, pd_op.ConcatOp)

    def operands(self) -> Sequence[SSAValue]:
        return [self.source, self.cos, self.sin]

    def for_each_feature(self, table: Expr) -> Expr:
        return table

    @constraint
    def takes_the_pairs_of_one_tensor(self) -> bool:
        shape = self._shape
        if len(shape) not in (3, 4) or not is_static(size := shape[-1]) or size % 2:
            return False
        if self.pairs_halves:
            wanted = range(size // 2), range(size // 2, size)
            is_joined = axes_in(self.joined.owner.axis, self.source) == (len(shape) - 1,)
        else:
            wanted = range(0, size, 2), range(1, size, 2)
            is_joined = self.joined.owner.x.owner.axis in (-1, len(shape))
        parts = [_features(self.first, self.shapes), _features(self.second, self.shapes)]
        fits = parts == [(self.source, each) for each in wanted]
        return fits and is_joined and self._is_joined_to_its_shape()

    @constraint
    def heads_share_their_angles(self) -> bool:
        if self.shapes[self.sin] != self.shapes[self.cos] or self.type.rank != len(self._shape):
            return False
        table, x = self._table_shape, self._shape
        widens = any(size == 1 != other for size, other in zip(x, table, strict=False))
        fits = len(table) == len(x) and table[-1] == self.width
        return fits and not widens and 1 in table[-3:-1]

    def result(self, emit: Rewriter) -> SSAValue:
        """The op takes [batch, length, heads, size], and tables with a row for each position."""
        order = (0, 1, 2, 3) if self._length_axis == -3 else SWAP_HEADS
        x = self.read(emit, self.source)
        x = (x if x.rank == 4 else x.unsqueeze([0])).permute(*order)
        tables = [self.read(emit, each) for each in (self.sin, self.cos)]
        sin, cos = (self.for_each_feature(each.reshape([-1, self.width])) for each in tables)
        positions = None
        if not self._has_a_row_for_each_step:
            batch = tables[0].size(0) if tables[0].rank == 4 else 1
            rows = x.ops.iota(sin.size(0)).reshape([batch, -1])
            positions = rows.expand([x.size(0), x.size(1)])
        out = x.fused_rotary_position_embedding(
            sin=sin, cos=cos, position_ids=positions, use_neox_rotary_style=not self.pairs_halves
        ).permute(*order)
        return (out if self.type.rank == 4 else out.squeeze([0])).ir

    def _is_joined_to_its_shape(self) -> bool:
        if self.pairs_halves:
            return True
        outer = self.shapes[self.joined.owner.x][:-2]
        return self.shapes[self.joined] == (*outer, self._shape[-1])

    @property
    def width(self) -> int:
        """That of the tables."""
        return self._shape[-1]

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.shapes.static(self.source)

    @property
    def _table_shape(self) -> tuple[int, ...]:
        shape = self.shapes.static(self.sin)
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
        rows, length = table[self._length_axis], self.shapes[self.source][self._length_axis]
        return batch == 1 and length in (rows, self._rows_asked_for(rows))

    def _rows_asked_for(self, rows: Size) -> Size | None:
        """A slice of a long table has at most these, though its size is a symbol of its own."""
        op, sizes = self.sin.owner, self.shapes.sizes
        while isinstance(op, pd_op.ReshapingOp | pd_op.CastOp):
            op = op.x.owner
        if not isinstance(op, pd_op.SliceOp) or len(op.axes) != 1 or op.decrease_axis:
            return None
        starts, ends = sizes.elements(op.starts), sizes.elements(op.ends)
        is_that_axis = self.shapes[op.out][op.axes[0]] == rows
        return sizes.difference(ends[0], starts[0]) if starts and ends and is_that_axis else None


class Rotary(_Rotary):
    """`x * cos + turned * sin`, where `turned` has each pair `(a, b)` of `x` as `(-b, a)`."""

    x, cos, sin, first, second = (floats() for _ in range(5))
    joined = _joined(Op(pd_op.ScaleOp, second, Constant(-1), bias=0), first)
    out = Op(pd_op.AddOp, _times(joined, sin), _times(x, cos))

    @constraint
    def pairs_are_those_of_x(self) -> bool:
        return self.source is self.x


class RotaryByPairs(_Rotary):
    """Each pair `(a, b)` becomes `(a * cos - b * sin, a * sin + b * cos)`."""

    cos, sin, first, second = (floats() for _ in range(4))
    left = Op(pd_op.SubtractOp, _times(first, cos), _times(second, sin))
    right = Op(pd_op.AddOp, _times(first, sin), _times(second, cos))
    joined = _joined(left, right)

    @property
    def width(self) -> int:
        return self._shape[-1] // 2

    def for_each_feature(self, table: Expr) -> Expr:
        if self.pairs_halves:
            return table.ops.concat([table, table], 1)
        return table.ops.stack([table, table], axis=2).merge_axes(1, 3)


class RotaryOfQueriesAndKeys(SizedRule):
    """One op turns the queries and the keys."""

    q, k, sin, cos = Value(), Value(), Value(), Value()
    queries = Op(pd_op.FusedRotaryPositionEmbeddingOp, q, None, None, sin, cos)
    keys = Op(pd_op.FusedRotaryPositionEmbeddingOp, k, None, None, sin, cos)

    @constraint
    def turn_by_the_same_angles(self) -> bool:
        a, b = self.queries, self.keys
        return a.position_ids is b.position_ids and a.attribute_values() == b.attribute_values()

    @constraint
    def differ_only_in_their_heads(self) -> bool:
        """Paddle's kernel needs the key heads to divide the query heads."""
        q, k = self.shapes[self.q], self.shapes[self.k]
        divides = isinstance(q[2], int) and isinstance(k[2], int) and k[2] > 0 and q[2] % k[2] == 0
        same_type = tensor_of(self.q).dtype == tensor_of(self.k).dtype
        return divides and same_type and q[:2] == k[:2]

    def result(self, emit: Rewriter) -> Sequence[SSAValue]:
        first = self.queries
        operands = self.q, self.k, None, self.sin, self.cos, first.position_ids
        return emit.op(type(first), *operands, **first.attribute_values()).results[:2]
