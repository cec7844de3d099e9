"""Counts axes from the front where Paddle's Python API does, since its kernels rely on that.

Given a negative axis, these kernels fail, crash or silently compute something else.
"""

from functools import cache
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp, constant_value, operand_position
from xpir.dialects.core.types import DYNAMIC, is_static, tensor_of
from xpir.dialects.pd_op.gradients.base import forward_class

_AXES: dict[type[PdOp], tuple[str, ...]] = {
    **dict.fromkeys((pd_op.GatherOp, pd_op.TakeAlongAxisOp, pd_op.PutAlongAxisOp), ("axis",)),
    **dict.fromkeys((pd_op.SplitOp, pd_op.SplitWithNumOp, pd_op.ArrayToTensorOp), ("axis",)),
    **dict.fromkeys((pd_op.SetValueOp, pd_op.SetValueWithTensorOp), ("axes", "decrease_axes")),
    **dict.fromkeys((pd_op.StridedSliceOp, pd_op.FftOp), ("axes",)),
    pd_op.SliceOp: ("axes", "decrease_axis"),
    pd_op.TraceOp: ("axis1", "axis2"),
    pd_op.RenormOp: ("axis",),
    pd_op.SpectralNormOp: ("dim",),
    pd_op.LayerNormOp: ("begin_norm_axis",),
}
"""The fields that hold axes, in these ops, their subclasses and their gradient ops."""


@cache
def has_axes(op_class: type[PdOp]) -> bool:
    return not _AXES.keys().isdisjoint(op_class.__mro__)


def count_axes_from_the_front(op: PdOp, emit: Emitter) -> None:
    """Changes the op in place, so that the workarounds after it see its new axes."""
    forward = forward_class(op)
    for base in forward.__mro__:
        for name in _AXES.get(base, ()):
            if hasattr(op, name):
                _wrap(op, name, max(_rank(op), 1), emit)
    if forward is pd_op.TraceOp:
        _order_axes(op)


def _order_axes(op: Any) -> None:
    """Before 3.3, Paddle sorts the two and forgets to mirror the offset."""
    if op.axis1 > op.axis2:
        op.axis1, op.axis2, op.offset = op.axis2, op.axis1, -op.offset


def _rank(op: PdOp) -> int:
    if isinstance(op, pd_op.ArrayToTensorOp):
        return tensor_of(op.out).rank
    if not isinstance(op, pd_op.GradOp):
        return tensor_of(op.operands[0]).rank
    first = getattr(op, op.forward.signature.operands[0].name, None)
    return tensor_of(first or op.incoming()["out"]).rank


def _wrap(op: PdOp, name: str, rank: int, emit: Emitter) -> None:
    given = getattr(op, name)
    if isinstance(given, int | tuple):
        setattr(op, name, given % rank if isinstance(given, int) else [a % rank for a in given])
        return
    (axis,) = constant_value(given) or (DYNAMIC,)
    if not is_static(axis):
        wrapped = emit(pd_op.RemainderOp, given, emit.scalar(rank, tensor_of(given).dtype))
    else:
        wrapped = given if axis >= 0 else emit.scalar(int(axis) + rank)
    op.operands[operand_position(op, name)] = wrapped
