from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.bounds import items
from xpir.lowering.legacy.mapping import Ints, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.PadOp, pad_value=Scalar("pad_value", default=0.0))
maps(pd_op.Pad3dOp, paddings=Ints("paddings", "Paddings"), pad_value="value")


@translates("pad2d")
def pad2d(op: Translation) -> None:
    """An image is a volume of depth 1. Its widths are given top, bottom, left and right."""
    top, bottom, left, right = items(op, op.ints_from("paddings", "Paddings"), 4)
    data_format = op.attribute("data_format", "NCHW").replace("H", "DH")
    depth, mode = [data_format.index("D")], op.attribute("mode", "constant")
    volume = op(
        pd_op.Pad3dOp,
        op(pd_op.UnsqueezeOp, op.input(), depth),
        [left, right, top, bottom, 0, 0],
        mode="replicate" if mode == "edge" else mode,
        pad_value=op.attribute("pad_value", 0.0),
        data_format=data_format,
    )
    op.bind(op(pd_op.SqueezeOp, volume, depth))


@translates("pad_constant_like")
def pad_constant_like(op: Translation) -> None:
    """`Y` in the first corner of a constant of the shape of `X`."""
    y = op.input("Y")
    axes = range(tensor_of(y).rank)
    filled = op(
        pd_op.FullLikeOp, op.input(), op.attribute("pad_value", 0.0), dtype=tensor_of(y).dtype
    )
    corner = [0] * len(axes), [op.size(y, axis) for axis in axes], [1] * len(axes)
    op.bind(op(pd_op.SetValueWithTensorOp, filled, y, *corner, axes=axes))
