"""Writes around the ops that every Paddle gets wrong or rejects in some of their forms."""

from functools import partial
from itertools import combinations
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import channels_last, split_image
from xpir.dialects.core.types import compatible_shapes, is_static, tensor_of
from xpir.formats.refusal import Inexpressible, Refusals
from xpir.lowering.paddle.expansions import Expanding, broadcast_where, number_like
from xpir.passes.core.base import apply_patterns


def _broadcasts(op: PdOp) -> bool:
    shapes = [tensor_of(value).shape for value in op.operands]
    return not all(compatible_shapes(a, b) for a, b in combinations(shapes, 2))


def where(op: pd_op.WhereOp, emit: Emitter) -> SSAValue | None:
    return broadcast_where(emit, *op.operands) if _broadcasts(op) else None


def where_gradient(op: Any, emit: Emitter) -> list[SSAValue | None] | None:
    def share(operand: SSAValue, *choices: SSAValue) -> SSAValue:
        whole = broadcast_where(emit, op.condition, *choices)
        return emit(pd_op.AddGradOp, operand, emit(pd_op.AssignOp, whole), whole)

    if not _broadcasts(op):
        return None
    zero = number_like(emit, op.out_grad, 0)
    return [
        share(op.x, op.out_grad, zero) if op.x_grad.uses else None,
        share(op.y, zero, op.out_grad) if op.y_grad.uses else None,
    ]


def _is_adaptive_maximum(op: Any) -> bool:
    return op.adaptive and op.pooling_type == "max" and not op.global_pooling


def adaptive_pool(op: pd_op.Pool2dOp | pd_op.Pool3dOp, emit: Emitter) -> SSAValue | None:
    """Paddle's maximum ignores `adaptive`, unless it also gives the indices."""
    if not _is_adaptive_maximum(op):
        return None
    _, _, size = split_image(tensor_of(op.out).shape, op.data_format)
    if not is_static(*size):
        raise Inexpressible("its adaptive maximum needs a constant 'kernel_size'")
    indexed = pd_op.MaxPool2dWithIndexOp if len(size) == 2 else pd_op.MaxPool3dWithIndexOp
    pool = partial(emit, indexed, kernel_size=size, adaptive=True)
    if not channels_last(op.data_format):
        return pool(op.x)
    spatial = range(1, len(size) + 1)
    pooled = pool(emit(pd_op.TransposeOp, op.x, perm=[0, len(size) + 1, *spatial]))
    return emit(pd_op.TransposeOp, pooled, perm=[0, *(axis + 1 for axis in spatial), 1])


def adaptive_pool_gradient(op: Any, emit: Emitter) -> None:
    if _is_adaptive_maximum(op):
        raise Inexpressible("its maximum ignores 'adaptive'; use max_pool2d_with_index or its kin")


def expand_as(op: pd_op.ExpandAsOp, emit: Emitter) -> SSAValue | None:
    """Paddle checks the rank against `target_shape`, even where `y` is given."""
    if op.y is None or op.target_shape or not tensor_of(op.y).rank:
        return None
    return emit(pd_op.ExpandOp, op.x, emit(pd_op.ShapeOp, op.y))


def shuffle_channel(op: Any, emit: Emitter) -> SSAValue | None:
    """Paddle copies four bytes for each element."""
    newer = pd_op.ChannelShuffleGradOp if op.name.endswith("_grad") else pd_op.ChannelShuffleOp
    return emit(newer, *op.operands, groups=op.group) if op.kernel_dtype() == "float64" else None


_FAULTY: dict[type[PdOp], Any] = {
    **dict.fromkeys((pd_op.Pool2dOp, pd_op.Pool3dOp), adaptive_pool),
    **dict.fromkeys((pd_op.Pool2dGradOp, pd_op.Pool3dGradOp), adaptive_pool_gradient),
    pd_op.ExpandAsOp: expand_as,
    **dict.fromkeys((pd_op.ShuffleChannelOp, pd_op.ShuffleChannelGradOp), shuffle_channel),
    pd_op.WhereOp: where,
    pd_op.WhereGradOp: where_gradient,
}


def avoid_faults(module: ModuleOp, refusals: Refusals) -> None:
    apply_patterns(module, Expanding(_FAULTY, refusals), once=True)
