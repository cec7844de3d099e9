"""Writes around the ops that oneDNN, Paddle Inference's default on a CPU, gets wrong or rejects.

Paddle gives oneDNN an op by its name and element type alone, so another type keeps it away.
"""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.attributes import F32S
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.shapes import channels_last, split_image
from xpir.dialects.core.types import is_static, tensor_of
from xpir.dialects.pd_op.interpolate import scales_of
from xpir.passes.decompose.rewriting import Rewrite

ONEDNN_TYPES = ("float32", "bfloat16", "uint8", "int8")
"""The element types that oneDNN computes in."""


def workarounds(op: Operation, before_3_3: bool) -> Iterator[Rewrite]:
    match op:
        case pd_op.BilinearInterpOp() if tensor_of(op.x).dtype == "float32":
            yield from _for_resizing(op, _in_float64, before_3_3)
        case pd_op.NearestInterpOp() if tensor_of(op.x).dtype in ONEDNN_TYPES:
            yield from _for_resizing(op, _nearest_by_positions, before_3_3)
        case pd_op.DivideOp() if before_3_3 and tensor_of(op.x).dtype == "float32":
            yield _broadcast_dividend
        case pd_op.PadOp() if tensor_of(op.x).dtype == "float32":
            # oneDNN reads the paddings from the last axis on, as pad3d has them.
            yield _in_float64
        case pd_op.LayerNormOp() if tensor_of(op.x).dtype == "float32":
            yield _norm_over_the_last_axis
        case pd_op.SplitOp() if tensor_of(op.x).dtype in ONEDNN_TYPES:
            yield _state_every_section
        case _:
            pass


def _for_resizing(op: pd_op.InterpolateOp, rewrite: Rewrite, before_3_3: bool) -> list[Rewrite]:
    """Paddle 3.3 fails on any resize that it gives to oneDNN, over the op's list of doubles."""
    if not before_3_3:
        return [rewrite]
    return [] if _samples_like_onednn(op) else [_round_scale, rewrite]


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


def _applied_to(op: PdOp, x: SSAValue, emit: Emitter) -> SSAValue:
    return emit(type(op), x, *op.arguments()[1:], **op.attribute_values())


def _in_float64(op: pd_op.InterpolateOp | pd_op.PadOp, emit: Emitter) -> SSAValue:
    return emit.cast(_applied_to(op, emit.cast(op.x, "float64"), emit), "float32")


def _nearest_by_positions(op: pd_op.InterpolateOp, emit: Emitter) -> SSAValue:
    """Resizes a plane of positions, and gathers by it. In float64 Paddle picks other pixels."""
    ops = Ops(emit)
    x, first = ops.wrap(op.x), 1 if channels_last(op.data_format) else 2
    axes = range(first, first + x.rank - 2)
    plane = [x.size(axis) if axis in axes else 1 for axis in range(x.rank)]
    positions = ops.iota(x.size(*axes), "int32").reshape(plane)
    picked = ops.wrap(_applied_to(op, positions.ir, emit))
    pixels = x.flatten(start_axis=axes[0], stop_axis=axes[-1]).gather(picked.reshape([-1]), first)
    return pixels.reshape([(picked if a in axes else x).size(a) for a in range(x.rank)]).ir


def _norm_over_the_last_axis(op: pd_op.LayerNormOp, emit: Emitter) -> list[SSAValue] | None:
    """oneDNN normalises over no other."""
    x, axis = Ops(emit).wrap(op.x), op.begin_norm_axis
    if axis == x.rank - 1:
        return None
    rows = x.merge_axes(axis, x.rank)
    out, mean, variance = x.ops.op(type(op), rows, op.scale, op.bias, **op.attribute_values())
    return [out.reshape_to(x.sizes()).ir, mean.ir, variance.ir]


def _state_every_section(op: pd_op.SplitOp, emit: Emitter) -> PdOp | None:
    """oneDNN adds up the sections to find where each starts, even one that is given as -1."""
    sections, axes = constant_value(op.sections), constant_value(op.axis)
    if not (sections and axes and is_static(*sections, *axes) and -1 in sections[:-1]):
        return None
    x = Ops(emit).wrap(op.x)
    rest = x.size(int(axes[0])) - sum(size for size in sections if size != -1)
    stated = [rest if size == -1 else size for size in sections]
    return emit.op(type(op), op.x, [s.ir if isinstance(s, Expr) else s for s in stated], op.axis)


def _broadcast_dividend(op: pd_op.DivideOp, emit: Emitter) -> SSAValue | None:
    """oneDNN broadcasts only the divisor, and swaps the operands if that is the larger."""
    x, y = (Ops(emit).wrap(value) for value in op.operands)
    pairs = zip(reversed((1,) * y.rank + x.shape), reversed(y.shape), strict=False)
    if not any(ours in (1, -1) and theirs != 1 for ours, theirs in pairs):  # a ? may be 1
        return None
    shape = tensor_of(op.out).shape
    return ((x.expand(shape) if is_static(*shape) else x * y.full_like(1)) / y).ir
