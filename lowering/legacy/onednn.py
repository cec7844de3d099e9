"""Writes around what oneDNN, Paddle Inference's default on a CPU, gets wrong in Paddle 2.6.

Where it can, this keeps to float32 and to ops that converters have.
"""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.locations import Location
from xpir.dialects.core.shapes import split_image
from xpir.dialects.core.types import is_static, tensor_of
from xpir.dialects.pd_op.interpolate import scales_of
from xpir.lowering.legacy.draft import constant
from xpir.lowering.paddle import onednn
from xpir.passes.decompose.rewriting import Rewrite


def workarounds(op: Operation) -> Iterator[Rewrite]:
    match op:
        case pd_op.PadOp() if tensor_of(op.x).dtype == "float32":
            yield _pad_otherwise
        case pd_op.InterpolateOp() if not (
            _read_as_second_generation(op) or first_generation_sizes(op) is not None
        ):
            yield from onednn.workarounds(op, before_3_3=True)
        case pd_op.DivideOp() | pd_op.SplitOp():
            yield from onednn.workarounds(op, before_3_3=True)
        case _:
            pass


def _read_as_second_generation(op: pd_op.InterpolateOp) -> bool:
    """Such a resize is written as it was, so that every engine that took the file still does."""
    return Location.of(op.location).legacy_op == op.legacy_names[0]


def first_generation_sizes(op: pd_op.InterpolateOp) -> dict[str, float] | None:
    """For a resize that oneDNN would get wrong, the attributes of an older op that it leaves alone.

    That op spaces pixels by the ratio of the sizes, so a scale must give exactly that ratio.
    OpenVINO cannot read it, so a nearest resize, which has another form, is one only if it was.
    """
    was_first = Location.of(op.location).legacy_op == op.legacy_names[-1]
    if _read_as_second_generation(op) or not (was_first or isinstance(op, pd_op.BilinearInterpOp)):
        return None
    if tensor_of(op.x).dtype != "float32" or not any(onednn.workarounds(op, before_3_3=True)):
        return None
    old, new = (split_image(tensor_of(v).shape, op.data_format)[2] for v in (op.x, op.output))
    scales = () if op.size_tensor else scales_of(None, op.scale, len(old))
    if len(old) != 2 or op.scale_tensor or (scales and op.out_size):
        return None
    if not scales:
        return {}
    if scales[0] == scales[1] and scales[0] % 1 == 0:
        return {"scale": scales[0]}
    is_exact = all(a * scale == b for a, b, scale in zip(old, new, scales, strict=True))
    if is_static(*old, *new) and (is_exact or op.align_corners):
        return {"out_h": new[0], "out_w": new[1]}
    return None


def _pad_otherwise(op: pd_op.PadOp, emit: Emitter) -> SSAValue:
    """oneDNN reads the paddings as those of `pad3d`, and writes out of bounds."""
    x, value = Ops(emit).wrap(op.x), constant(op.pad_value)
    widths = [op.paddings[2 * axis : 2 * axis + 2] for axis in range(x.rank)]
    if value is not None and 0 < x.rank <= 5 and not any(op.paddings[:-6]):
        added = list(range(5 - x.rank))
        paddings = [*(width for pair in widths[::-1] for width in pair), 0, 0, 0, 0][:6]
        volume = (x.unsqueeze(added) if added else x).pad3d(paddings, pad_value=value)
        return (volume.squeeze(added) if added else volume).ir
    for axis, pair in enumerate(widths):
        before, after = (
            [x.ops.full_with_tensor(op.pad_value, [*x.sizes()[:axis], n, *x.sizes()[axis + 1 :]])]
            if n
            else []
            for n in pair
        )
        x = x.ops.concat([*before, x, *after], axis) if before or after else x
    return x.ir
