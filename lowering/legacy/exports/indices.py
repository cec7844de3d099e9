"""Paddle 3 counts a negative index from the end; legacy kernels fail or read other memory."""

from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.locations import Location
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.export import Export, constant, constants, exports, exports_expanded
from xpir.lowering.paddle.expansions import CHANGED_OPS

_INDEX_MAKERS = (pd_op.ArgmaxOp, pd_op.ArgminOp, pd_op.NonzeroOp, pd_op.ArgsortOp, pd_op.TopkOp)


def _may_be_negative(index: SSAValue) -> bool:
    while isinstance(index.owner, pd_op.ReshapingOp | pd_op.CastOp):
        index = index.owner.x
    if (numbers := constants(index)) is not None:
        return min(numbers, default=0) < 0
    return not (isinstance(index.owner, _INDEX_MAKERS) and index is index.owner.results[-1])


def _size(op: Any, x: SSAValue, out: Export) -> int | SSAValue:
    axis = getattr(op, "axis", 0)
    if isinstance(axis, SSAValue) and (axis := constant(axis)) is None:
        start = out(pd_op.ReshapeOp, op.axis, [1])
        end = out(pd_op.IncrementOp, start)
        return out(pd_op.SliceOp, out(pd_op.ShapeOp, x), start, end, axes=[0])
    return out.size(x, int(axis))


def from_start(op: Any, out: Export) -> None:
    x, index = op.operands[:2]
    was_legacy = Location.of(op.location).legacy_op  # so it was never given a negative index
    if not was_legacy and tensor_of(x).rank and _may_be_negative(index):
        # Unlike a comparison with 0, these do not broadcast, which fails for an empty index.
        sign = out(pd_op.ClipOp, index, -1, 0)
        if isinstance(op, pd_op.GatherNdOp | pd_op.ScatterNdAddOp):
            sizes = out(pd_op.SliceOp, out(pd_op.ShapeOp, x), [0], [out.size(index, -1)], axes=[0])
            shift = out(pd_op.MultiplyOp, sign, out.cast(sizes, tensor_of(index).dtype))
        else:
            shift = out(pd_op.ScaleOp, sign, _size(op, x, out))
        index = out(pd_op.SubtractOp, index, shift)
    instead: dict[str, Any] = {op.signature.operands[1].name: index}
    out.draft(op, **instead).writes_results(op)


exports(pd_op.GatherOp, pd_op.GatherNdOp, pd_op.IndexSelectOp, pd_op.IndexAddOp)(from_start)
exports(pd_op.ScatterOp, pd_op.ScatterNdAddOp)(from_start)
for op_class in (pd_op.TakeAlongAxisOp, pd_op.PutAlongAxisOp):
    exports_expanded(op_class, CHANGED_OPS[op_class], from_start)
