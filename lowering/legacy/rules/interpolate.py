from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Tensor, is_static, tensor_of
from xpir.dialects.pd_op.interpolate import scaled_size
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
    if new.align_mode != 0 or new.align_corners:
        return
    axes = [axis for axis in _spatial_axes(op, x) if x.shape[axis] != 1]
    if lone := [axis for axis in axes if result.shape[axis] == 1]:
        new.operands[0] = _first_everywhere(op.before(new), new.x, lone)
    only_enlarges = len(new.operands) == 1 and new.scale and min(new.scale) >= 1
    if (
        unsure := [axis for axis in axes if not is_static(result.shape[axis])]
    ) and not only_enlarges:
        image = new.x  # the first resize only tells the sizes
        for axis in unsure:
            is_lone = op(pd_op.EqualOp, op.size(new.output, axis), op.scalar(1))
            everywhere = op(pd_op.ExpandOp, is_lone, op(pd_op.ShapeOp, image))
            image = op(pd_op.WhereOp, everywhere, _first_everywhere(op, image, [axis]), image)
        op.bind(op(type(new), image, *new.arguments()[1:], **new.attribute_values()))


def _first_everywhere(emit: Emitter, image: SSAValue, axes: list[int]) -> SSAValue:
    first = emit(pd_op.SliceOp, image, [0] * len(axes), [1] * len(axes), axes=axes)
    return emit(pd_op.ExpandOp, first, emit(pd_op.ShapeOp, image))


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
    elif not isinstance(scale, SSAValue) and is_static(*image):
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
