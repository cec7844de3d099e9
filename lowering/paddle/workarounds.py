"""Writes around the ops that every Paddle gets wrong or rejects in some of their forms."""

from functools import partial, reduce
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import channels_last, split_image
from xpir.dialects.core.types import FLOATS, is_static, tensor_of
from xpir.dialects.pd_op.gradients.base import forward_class
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle import linalg
from xpir.lowering.paddle.narrowing import fits_float32
from xpir.passes.decompose.rewriting import Rewrite


def number_like(emit: Emitter, value: SSAValue, number: float) -> SSAValue:
    """A 0-d tensor of the value's element type."""
    return emit(pd_op.FullOp, shape=[], value=number, dtype=tensor_of(value).dtype)


def broadcast_where(emit: Emitter, *parts: SSAValue) -> SSAValue:
    """Paddle's `where` does not broadcast."""
    ones = [emit(pd_op.FullLikeOp, value, 1, dtype="bool") for value in parts]
    common = reduce(partial(emit, pd_op.LogicalAndOp), ones)
    shape = [emit.size(common, axis) for axis in range(tensor_of(common).rank)]
    return emit(pd_op.WhereOp, *(emit(pd_op.ExpandOp, part, shape) for part in parts))


def broadcasts(op: PdOp) -> bool:
    shapes = [tensor_of(value).shape for value in op.operands]
    ones = {tuple(size == 1 for size in shape) for shape in shapes}
    return len(ones) > 1


def where(op: pd_op.WhereOp, emit: Emitter) -> SSAValue | None:
    return broadcast_where(emit, *op.operands) if broadcasts(op) else None


def _is_adaptive_maximum(op: Any) -> bool:
    return op.adaptive and op.pooling_type == "max" and not op.global_pooling


def adaptive_pool(op: pd_op.Pool2dOp | pd_op.Pool3dOp, emit: Emitter) -> SSAValue | None:
    """Paddle's maximum ignores `adaptive`, unless it also gives the indices."""
    if not _is_adaptive_maximum(op):
        return None
    _, _, size = split_image(tensor_of(op.out).shape, op.data_format)
    if not is_static(*size):
        raise IllegalOp("its adaptive maximum needs a constant 'kernel_size'")
    indexed = pd_op.MaxPool2dWithIndexOp if len(size) == 2 else pd_op.MaxPool3dWithIndexOp
    pool = partial(emit, indexed, kernel_size=size, adaptive=True)
    if not channels_last(op.data_format):
        return pool(op.x)
    spatial = range(1, len(size) + 1)
    pooled = pool(emit(pd_op.TransposeOp, op.x, perm=[0, len(size) + 1, *spatial]))
    return emit(pd_op.TransposeOp, pooled, perm=[0, *(axis + 1 for axis in spatial), 1])


def adaptive_pool_gradient(op: Any, emit: Emitter) -> None:
    if _is_adaptive_maximum(op):
        raise IllegalOp("its maximum ignores 'adaptive'; use max_pool2d_with_index or its kin")


def expand_as(op: pd_op.ExpandAsOp, emit: Emitter) -> SSAValue | None:
    """Paddle checks the rank against `target_shape`, even where `y` is given."""
    if op.y is None or op.target_shape or not tensor_of(op.y).rank:
        return None
    return emit(pd_op.ExpandOp, op.x, emit(pd_op.ShapeOp, op.y))


def shuffle_channel(op: Any, emit: Emitter) -> SSAValue | None:
    """Paddle copies four bytes for each element."""
    if op.kernel_dtype() != "float64":
        return None
    is_forward = forward_class(op) is type(op)
    newer = pd_op.ChannelShuffleOp if is_forward else pd_op.ChannelShuffleGradOp
    return emit(newer, *op.operands, groups=op.group)


def wide_bias(op: pd_op.ScaleOp, emit: Emitter) -> SSAValue | None:
    """Paddle holds the bias as a float32, and Paddle Inference crashes on any other."""
    if fits_float32(op, op.bias):
        return None
    bias = number_like(emit, op.x, op.bias)
    if op.bias_after_scale:
        return emit(pd_op.AddOp, emit(pd_op.ScaleOp, op.x, op.scale), bias)
    return emit(pd_op.ScaleOp, emit(pd_op.AddOp, op.x, bias), op.scale)


def wide_exponent(op: pd_op.PowOp, emit: Emitter) -> SSAValue | None:
    """Paddle holds the exponent as a float32."""
    if fits_float32(op, op.y):
        return None
    return emit(pd_op.ElementwisePowOp, op.x, number_like(emit, op.x, op.y))


def on_floats(op: pd_op.FloatResultOp, emit: Emitter) -> SSAValue | None:
    """Paddle has an integer kernel for few of these."""
    if tensor_of(op.x).dtype in FLOATS:
        return None
    return emit(type(op), emit.cast(op.x, tensor_of(op.out).dtype), **op.attribute_values())


def unsynchronized(op: pd_op.SyncBatchNormOp, emit: Emitter) -> PdOp | None:
    """In inference it is a plain batch norm, which also runs on a CPU."""
    if op.uses_batch_statistics:
        return None
    return emit.op(pd_op.BatchNormOp, *op.arguments(), **op.attribute_values())


def counts(op: pd_op.SegmentPoolOp | pd_op.ReceiveOp, emit: Emitter) -> None:
    if linalg.is_read_forward(op.results[1]):
        raise IllegalOp("it counts the rows only where its gradient needs that")


EVERY_PADDLE: dict[type[PdOp], Rewrite] = {
    **dict.fromkeys((pd_op.Pool2dOp, pd_op.Pool3dOp), adaptive_pool),
    **dict.fromkeys((pd_op.Pool2dGradOp, pd_op.Pool3dGradOp), adaptive_pool_gradient),
    **dict.fromkeys((pd_op.ShuffleChannelOp, pd_op.ShuffleChannelGradOp), shuffle_channel),
    **linalg.WORKAROUNDS,
    **dict.fromkeys((pd_op.SegmentPoolOp, pd_op.ReceiveOp), counts),
    pd_op.ExpandAsOp: expand_as,
    pd_op.FloatResultOp: on_floats,
    pd_op.PowOp: wide_exponent,
    pd_op.ScaleOp: wide_bias,
    pd_op.SyncBatchNormOp: unsynchronized,
    pd_op.WhereOp: where,
}
