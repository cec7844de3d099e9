from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.rules import channels_last
from xpir.dialects.types import known, tensor_of
from xpir.lowering.legacy.mapping import Ints, Mapping, Named, maps
from xpir.lowering.legacy.translation import Translation, translates


def first_generation(mapping: Mapping, op: Translation) -> None:
    """Its one `scale` only decides the result's size; pixels are spaced by the ratio of sizes."""
    x, scale = op.input(), op.scalar_from("scale", "Scale", default=0.0)
    shape, sized = tensor_of(x).shape, op.inputs("OutSize") or op.inputs("SizeTensor")
    first = 1 if channels_last(op.attribute("data_layout", "NCHW")) else 2
    image = shape[first : first + len(shape) - 2]
    if sized or (not isinstance(scale, SSAValue) and scale <= 0):
        mapping.translate(op, scale=(), scale_tensor=None)
    elif not isinstance(scale, SSAValue) and scale == int(scale):
        mapping.translate(op, scale=(scale,) * len(image), scale_tensor=None)
    elif not isinstance(scale, SSAValue) and known(*image):
        sizes = (np.array(image, np.float32) * np.float32(scale)).astype(int).tolist()
        stated = dict(zip(("out_w", "out_h", "out_d"), reversed(sizes), strict=False))
        mapping.translate(op, scale=(), scale_tensor=None, **stated)
    else:
        sizes = op(pd_op.SliceOp, op(pd_op.ShapeOp, x), [first], [first + len(image)], axes=[0])
        factor = scale if isinstance(scale, SSAValue) else op.scalar(scale, "float32")
        scaled = op(pd_op.MultiplyOp, op.cast(sizes, "float32"), factor)
        mapping.translate(op, scale=(), scale_tensor=None, out_size=op.cast(scaled, "int32"))


for op_class in (
    pd_op.NearestInterpOp,
    pd_op.LinearInterpOp,
    pd_op.BilinearInterpOp,
    pd_op.TrilinearInterpOp,
    pd_op.BicubicInterpOp,
):
    second_generation = maps(
        op_class,
        out_size=Ints("", tensor="OutSize", default=None),
        size_tensor=Ints("", tensors="SizeTensor", default=None),
        scale_tensor="Scale",
        data_format="data_layout",
        align_corners=Named("align_corners", True),
        align_mode=Named("align_mode", 1),
        output="Out",
    )
    translates(op_class.legacy_names[1])(partial(first_generation, second_generation))
