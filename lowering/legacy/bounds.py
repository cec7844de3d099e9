"""Restates the bounds of legacy slices as Python's, which `pd_op` ops follow.

They differ for a negative stride: an end of -1 then lies before the first element, and a start
that lies before the first element is moved onto it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import is_static

Number = int | SSAValue
Numbers = SSAValue | Sequence[Number]

BEFORE_FIRST = -(2**31) + 1


class Bound(NamedTuple):
    axis: int
    start: Number
    end: Number
    stride: Number


def legacy_bounds(
    emit: Emitter,
    x: SSAValue,
    axes: Sequence[int],
    starts: Numbers,
    ends: Numbers,
    strides: Numbers,
    *,
    stops_at_first: bool,
) -> list[Bound]:
    """With `stops_at_first`, any other end before the first element is moved onto it too."""
    columns = (items(emit, numbers, len(axes)) for numbers in (starts, ends, strides))
    bounds: list[Bound] = []
    for axis, start, end, stride in zip(axes, *columns, strict=True):
        if isinstance(stride, SSAValue) or stride < 0:
            start = _onto_axis(emit, start, x, axis)
            inside = _onto_axis(emit, end, x, axis) if stops_at_first else end
            end = _unless_open(emit, inside, end, stride)
        bounds.append(Bound(axis, start, end, stride))
    return bounds


def items(emit: Emitter, numbers: Numbers, count: int) -> list[Number]:
    """Each of the numbers on its own, as an integer where it is a constant."""
    if isinstance(numbers, SSAValue):
        numbers = [emit(pd_op.SliceOp, numbers, [i], [i + 1], axes=[0]) for i in range(count)]
    return [_folded(number) for number in numbers]


def _folded(number: Number) -> Number:
    folded = constant_value(number) if isinstance(number, SSAValue) else None
    return folded[0] if folded and is_static(*folded) else number


def _tensor(emit: Emitter, number: Number) -> SSAValue:
    return emit.scalar(number, "int64") if isinstance(number, int) else emit.cast(number, "int64")


def _onto_axis(emit: Emitter, position: Number, x: SSAValue, axis: int) -> Number:
    if isinstance(position, int) and position >= -1:
        return position
    size = emit.size(x, axis)
    if isinstance(position, int) and isinstance(size, int):
        return max(position, -size)
    first = emit(pd_op.SubtractOp, _tensor(emit, 0), _tensor(emit, size))
    return emit(pd_op.MaximumOp, _tensor(emit, position), first)


def _unless_open(emit: Emitter, closed: Number, end: Number, stride: Number) -> Number:
    if isinstance(end, int) and end != -1:
        return closed
    if isinstance(end, int) and isinstance(stride, int):
        return BEFORE_FIRST
    is_open = emit(
        pd_op.LogicalAndOp,
        emit(pd_op.EqualOp, _tensor(emit, end), _tensor(emit, -1)),
        emit(pd_op.LessThanOp, _tensor(emit, stride), _tensor(emit, 0)),
    )
    closed = emit(pd_op.ReshapeOp, _tensor(emit, closed), [1])
    return emit(pd_op.WhereOp, is_open, _tensor(emit, BEFORE_FIRST), closed)
