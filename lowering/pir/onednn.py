"""Keeps resizing away from oneDNN, Paddle Inference's default on a CPU, where that fails."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.attributes import F32S
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.shapes import channels_last, split_image
from xpir.dialects.core.types import is_static, tensor_of
from xpir.dialects.pd_op.interpolate import scales_of
from xpir.passes.decompose.rewriting import Rewrite

ONEDNN_TYPES = ("float32", "bfloat16", "uint8", "int8")
"""The element types that oneDNN computes in."""


def workarounds(op: Operation, before_3_3: bool) -> Iterator[Rewrite]:
    """Paddle gives oneDNN an op by its name and element type, so these change the type.

    Paddle 3.3 fails on any resize that it gives to oneDNN, over the op's list of doubles.
    """
    match op:
        case pd_op.BilinearInterpOp() if tensor_of(op.x).dtype == "float32":
            rewrite = _in_float64
        case pd_op.NearestInterpOp() if tensor_of(op.x).dtype in ONEDNN_TYPES:
            rewrite = _nearest_by_positions
        case _:
            return
    if not before_3_3:
        yield rewrite
    elif not _samples_like_onednn(op):
        yield _round_scale
        yield rewrite


def _samples_like_onednn(op: pd_op.InterpolateOp) -> bool:
    """oneDNN takes channels first and samples at pixel centres, whatever the op's attributes."""
    if op.align_corners or channels_last(op.data_format) or op.scale_tensor:
        return False
    old, new = (split_image(tensor_of(v).shape, op.data_format)[2] for v in (op.x, op.output))
    scales = () if op.size_tensor else scales_of(None, op.scale, len(old))
    if scales:
        is_multiple = not op.out_size and all(scale % 1 == 0 for scale in scales)
    else:
        is_multiple = is_static(*old, *new) and all(
            a and b % a == 0 for a, b in zip(old, new, strict=True)
        )
    if isinstance(op, pd_op.NearestInterpOp):
        return is_multiple
    # Paddle takes a lone pixel from the start, and a stated scale over the ratio of the sizes.
    return op.align_mode == 0 and (is_multiple or (not scales and 1 not in new))


def _round_scale(op: pd_op.InterpolateOp, emit: Emitter) -> None:
    """The release holds it as a float32, which is refused once the op has another type."""
    op.scale = F32S.coerce(op.scale)


def _resized(op: pd_op.InterpolateOp, x: SSAValue, emit: Emitter) -> SSAValue:
    return emit(type(op), x, *op.arguments()[1:], **op.attribute_values())


def _in_float64(op: pd_op.InterpolateOp, emit: Emitter) -> SSAValue:
    return emit.cast(_resized(op, emit.cast(op.x, "float64"), emit), "float32")


def _nearest_by_positions(op: pd_op.InterpolateOp, emit: Emitter) -> SSAValue:
    """Resizes a plane of positions, and gathers by it. In float64 Paddle picks other pixels."""
    ops = Ops(emit)
    x, first = ops.wrap(op.x), 1 if channels_last(op.data_format) else 2
    axes = range(first, first + x.rank - 2)
    plane = [x.size(axis) if axis in axes else 1 for axis in range(x.rank)]
    positions = ops.iota(x.size(*axes), "int32").reshape(plane)
    picked = ops.wrap(_resized(op, positions.ir, emit))
    pixels = x.flatten(start_axis=axes[0], stop_axis=axes[-1]).gather(picked.reshape([-1]), first)
    return pixels.reshape([(picked if a in axes else x).size(a) for a in range(x.rank)]).ir
