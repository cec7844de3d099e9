"""Turns what a model does to its attention scores into one tensor to add to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, OpBuilder
from xpir.dialects.core.types import numpy_dtype, tensor_of, widened
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import constraint
from xpir.passes.core.terms import OneOf, Op, Term, Value
from xpir.passes.fuse.transformer.formulas import (
    Fusion,
    SizedRule,
    cast,
    is_float,
)

Step = tuple[Any, SSAValue]
"""An op, with the scores that it was given."""

_ADDS = pd_op.AddOp | pd_op.SubtractOp | pd_op.FusedSoftmaxMaskOp
_FILLS = pd_op.WhereOp | pd_op.MaskedFillOp
_SCALES = pd_op.ScaleOp | pd_op.MultiplyOp | pd_op.DivideOp


def filling(x: Term[Any]) -> Term[Any]:
    return OneOf(Op(pd_op.MaskedFillOp, x), Op(pd_op.WhereOp, x=x), Op(pd_op.WhereOp, y=x))


def other_operand(op: Any, given: SSAValue) -> SSAValue:
    x, y = op.operands[-2:]
    return y if x is given else x


def is_spread(before: Sequence[object], after: Sequence[object]) -> bool:
    """Whether broadcasting has added an axis, or stretched one that is known to have size 1."""
    return len(before) != len(after) or any(a == 1 != b for a, b in zip(before, after, strict=True))


class Fill(NamedTuple):
    """Puts `filler` where `condition` is `fills_if`. It is NaN unless it is one known number."""

    condition: SSAValue
    fills_if: bool
    filler: float


class Masking:
    """The steps from the product of queries and keys to their shares."""

    def __init__(self, rule: Fusion, steps: Sequence[Step]) -> None:
        self._rule, self._steps = rule, steps
        self.fills = {op: self._fill(op, x) for op, x in steps if isinstance(op, _FILLS)}
        masks = _ADDS | _FILLS | pd_op.FusedSoftmaxMaskUpperTriangleOp
        self.is_one_fill = len(self.fills) == 1 == sum(isinstance(op, masks) for op, _ in steps)

    def applied(self, ops: OpBuilder, start: float, filler: Callable[[Fill], float]) -> Expr | None:
        """What the steps make of scores that all equal `start`; `None` if they leave zeros."""
        wide = widened(self._rule.type.dtype)
        mask = ops.number(start, wide) if start else None

        def filled(condition: Expr, fills_if: bool, number: float) -> Expr:
            kept = mask.astype(wide) if mask else ops.number(0, wide)
            return condition.where(number, kept) if fills_if else condition.where(kept, number)

        scores, is_whole = Expr(ops, self._steps[0][1]), False  # the scores give only their sizes
        for op, before in self._steps:
            if fill := self.fills.get(op):
                mask = filled(Expr(ops, fill.condition), fill.fills_if, filler(fill))
            elif isinstance(op, pd_op.FusedSoftmaxMaskUpperTriangleOp):
                mask = filled(scores.positions(3) > scores.positions(2), True, -math.inf)
            elif isinstance(op, _ADDS):
                term = Expr(ops, other_operand(op, before))
                term = -term if isinstance(op, pd_op.SubtractOp) else term
                mask = mask.astype(wide) + term.astype(wide) if mask else term
            elif isinstance(op, pd_op.ReshapeOp):
                if mask:
                    is_whole = is_whole or (mask.shape == scores.shape and -1 not in mask.shape)
                    mask = mask if is_whole else mask.expand(scores.sizes())
                    mask, is_whole = mask.reshape(Expr(ops, op.shape)), True
                scores = Expr(ops, op.out)
            elif mask and isinstance(op, _SCALES):
                mask = mask.astype(wide) * self._rule.factor([before, op.results[0]])
        return mask

    def _fill(self, op: Any, scores: SSAValue) -> Fill:
        if isinstance(op, pd_op.WhereOp):
            condition, fills_if, value = op.condition, op.x is not scores, other_operand(op, scores)
        else:
            condition, fills_if, value = op.mask, True, op.value
        shapes = self._rule.shapes
        needed = shapes.sizes.broadcast(shapes[scores], shapes[condition])
        adds_no_size = needed[:1] == shapes[op.out][:1] and not is_spread(needed, shapes[op.out])
        return Fill(condition, fills_if, self._one_number(value) if adds_no_size else math.nan)

    def _one_number(self, value: SSAValue, depth: int = 6) -> float:
        """The number that fills the tensor, or NaN."""
        op = value.owner
        if (array := self._rule.constant(value)) is not None:
            numbers = np.unique(array.astype(np.float64))
            return float(numbers[0]) if len(numbers) == 1 else math.nan
        if isinstance(op, pd_op.FullLikeOp | pd_op.FullWithTensorOp):
            number = self._one_number(op.value, 0)
        elif depth and isinstance(op, pd_op.AddOp | pd_op.CastOp):
            number = sum(self._one_number(each, depth - 1) for each in op.operands)
        else:
            return math.nan
        if number == 0:
            return 0
        if not is_float(value):
            return math.nan
        with np.errstate(over="ignore"):
            return float(np.array(number).astype(numpy_dtype(tensor_of(value).dtype)))


class BroadcastingWhere(SizedRule):
    """`paddle.where` broadcasts by adding zeros to each operand, which the op does not need."""

    condition = Value(where=lambda value: tensor_of(value).dtype == "bool")
    x, y, zeros = Value(), Value(), Value()
    spread = cast(Op(pd_op.AddOp, cast(condition), zeros))
    out = Op(pd_op.WhereOp, spread, Op(pd_op.AddOp, x, zeros), Op(pd_op.AddOp, y, zeros))

    @constraint
    def adds_only_zeros(self) -> bool:
        return self._is_zero(self.zeros)

    @constraint
    def zeros_add_no_size(self) -> bool:
        shapes = (self.shapes[each] for each in (self.condition, self.x, self.y))
        same_type = (
            tensor_of(self.x).dtype == tensor_of(self.y).dtype == tensor_of(self.zeros).dtype
        )
        return same_type and self.shapes.sizes.broadcast(*shapes) == self.shapes[self.out.out]

    def result(self, emit: Rewriter) -> SSAValue:
        return emit(pd_op.WhereOp, self.condition, self.x, self.y)

    def _is_zero(self, value: SSAValue, depth: int = 4) -> bool:
        op = value.owner
        if depth and isinstance(op, pd_op.AddOp | pd_op.CastOp):
            return all(self._is_zero(each, depth - 1) for each in op.operands)
        array = self.constant(op.value if isinstance(op, pd_op.FullLikeOp) else value)
        return array is not None and not array.any()
