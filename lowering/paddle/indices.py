"""Paddle 3 counts a negative index from the end; older kernels fail or read other memory."""

from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import Location
from xpir.dialects.core.op import PdOp, constant_value, operand_position
from xpir.dialects.core.types import DYNAMIC, is_static, tensor_of
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS, forward_class
from xpir.passes.decompose.rewriting import Rewrite

_INDEX_MAKERS = (pd_op.ArgmaxOp, pd_op.ArgminOp, pd_op.NonzeroOp, pd_op.ArgsortOp, pd_op.TopkOp)


def _may_be_negative(index: SSAValue) -> bool:
    while isinstance(index.owner, pd_op.ReshapingOp | pd_op.CastOp):
        index = index.owner.x
    if (numbers := constant_value(index)) is not None and is_static(*numbers):
        return min(numbers, default=0) < 0
    return not (isinstance(index.owner, _INDEX_MAKERS) and index is index.owner.results[-1])


def _size(op: Any, x: SSAValue, emit: Emitter) -> int | SSAValue:
    axis = getattr(op, "axis", 0)
    if isinstance(axis, SSAValue):
        (axis,) = constant_value(axis) or (DYNAMIC,)
    if not is_static(axis):
        start = emit(pd_op.ReshapeOp, op.axis, [1])
        end = emit(pd_op.IncrementOp, start)
        return emit(pd_op.SliceOp, emit(pd_op.ShapeOp, x), start, end, axes=[0])
    return emit.size(x, int(axis))


def from_start(op: Any, emit: Emitter) -> PdOp | None:
    forward = forward_class(op)
    whole, indices = (field.name for field in forward.signature.operands[:2])
    # A scatter's gradient op may lack the whole, whose shape the incoming gradient then has.
    x, index = getattr(op, whole, None) or op.out_grad, getattr(op, indices)
    was_legacy = Location.of(op.location).legacy_op  # so it was never given a negative index
    if was_legacy or not (tensor_of(x).rank and _may_be_negative(index)):
        return None
    # Unlike a comparison with 0, these do not broadcast, which fails for an empty index.
    sign = emit(pd_op.ClipOp, index, -1, 0)
    if forward in (pd_op.GatherNdOp, pd_op.ScatterNdAddOp):
        sizes = emit(pd_op.SliceOp, emit(pd_op.ShapeOp, x), [0], [emit.size(index, -1)], axes=[0])
        shift = emit(pd_op.MultiplyOp, sign, emit.cast(sizes, tensor_of(index).dtype))
    else:
        shift = emit(pd_op.ScaleOp, sign, _size(op, x, emit))
    new = op.clone()
    new.operands[operand_position(op, indices)] = emit(pd_op.SubtractOp, index, shift)
    return new


_INDEXING = (
    *(pd_op.GatherOp, pd_op.GatherNdOp, pd_op.IndexSelectOp, pd_op.TakeAlongAxisOp),
    *(pd_op.ScatterOp, pd_op.ScatterNdAddOp, pd_op.IndexAddOp, pd_op.PutAlongAxisOp),
)
NEGATIVE_INDICES: dict[type[PdOp], Rewrite] = dict.fromkeys(
    (*_INDEXING, *(GRADIENT_OPS[op] for op in _INDEXING)), from_start
)
