from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.pd_op.interpolate import scaled_size
from xpir.dialects.rules import channels_last
from xpir.dialects.types import Tensor, known, tensor_of
from xpir.lowering.legacy.mapping import Ints, Mapping, Named, maps
from xpir.lowering.legacy.translation import Translation, translates


def _spatial_axes(op: Translation, x: Tensor) -> range:
    first = 1 if channels_last(op.attribute("data_layout", "NCHW")) else 2
    return range(first, first + x.rank - 2)


def resize(mapping: Mapping, op: Translation, **overrides: Any) -> None:
    """Here a lone pixel is always the first; Paddle 3's linear kinds take it from the middle."""
    new = mapping.translate(op, **overrides)
    if not isinstance(new, pd_op.LinearInterpOp | pd_op.TrilinearInterpOp):
        return
    x, result = tensor_of(new.x), tensor_of(new.output)
    lone = [axis for axis in _spatial_axes(op, x) if result.shape[axis] == 1 != x.shape[axis]]
    if lone and new.align_mode == 0 and not new.align_corners:
        before = op.before(new)
        first = before(pd_op.SliceOp, new.x, [0] * len(lone), [1] * len(lone), axes=lone)
        new.operands[0] = before(pd_op.ExpandOp, first, before(pd_op.ShapeOp, new.x))


def first_generation(mapping: Mapping, op: Translation) -> None:
    """Its one `scale` only decides the result's size; pixels are spaced by the ratio of sizes."""
    x, scale = op.input(), op.scalar_from("scale", "Scale", default=0.0)
    axes, sized = _spatial_axes(op, tensor_of(x)), op.inputs("OutSize") or op.inputs("SizeTensor")
    image = [tensor_of(x).shape[axis] for axis in axes]
    fields: dict[str, Any] = {"scale": (), "scale_tensor": None}
    if sized or (not isinstance(scale, SSAValue) and scale <= 0):
        pass
    elif not isinstance(scale, SSAValue) and scale == int(scale):
        fields["scale"] = (scale,) * len(image)
    elif not isinstance(scale, SSAValue) and known(*image):
        sizes = [scaled_size(size, scale) for size in reversed(image)]
        fields.update(zip(("out_w", "out_h", "out_d"), sizes, strict=False))
    else:
        sizes = op(pd_op.SliceOp, op(pd_op.ShapeOp, x), [axes.start], [axes.stop], axes=[0])
        factor = scale if isinstance(scale, SSAValue) else op.scalar(scale, "float32")
        scaled = op(pd_op.MultiplyOp, op.cast(sizes, "float32"), factor)
        fields["out_size"] = op.cast(scaled, "int32")
    resize(mapping, op, **fields)


for op_class in (
    pd_op.NearestInterpOp,
    pd_op.LinearInterpOp,
    pd_op.BilinearInterpOp,
    pd_op.TrilinearInterpOp,
    pd_op.BicubicInterpOp,
):
    mapping = maps(
        op_class,
        out_size=Ints("", tensor="OutSize", default=None),
        size_tensor=Ints("", tensors="SizeTensor", default=None),
        scale_tensor="Scale",
        data_format="data_layout",
        align_corners=Named("align_corners", True),
        align_mode=Named("align_mode", 1),
        output="Out",
    )
    second, first = op_class.legacy_names
    translates(second)(partial(resize, mapping))
    translates(first)(partial(first_generation, mapping))
