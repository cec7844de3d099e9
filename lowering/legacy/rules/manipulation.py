from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.ShapeOp)
maps(pd_op.FlattenOp)
maps(pd_op.SqueezeOp, axis=Ints("axes", default=()))
maps(pd_op.UnsqueezeOp, axis=Ints("axes", "AxesTensor", "AxesTensorList"))
maps(pd_op.TransposeOp, perm="axis")
maps(pd_op.ConcatOp, axis=Scalar("axis", "AxisTensor", 0))
maps(pd_op.StackOp, out="Y")

RESHAPE = maps(pd_op.ReshapeOp, shape=Ints("shape", "Shape", "ShapeTensor"))


@translates("reshape2")
def reshape(op: Translation) -> None:
    """Unlike other ops, it prefers the list of tensors to the single one."""
    fallback = op.ints_from("shape", tensor="Shape", default=())
    RESHAPE.translate(op, shape=op.inputs("ShapeTensor") or fallback)


_SPLIT_AXIS = Scalar("axis", "AxisTensor", 0)
SPLIT_WITH_NUM = maps(pd_op.SplitWithNumOp, axis=_SPLIT_AXIS)
SPLIT = maps(
    pd_op.SplitOp, sections=Ints("sections", tensors="SectionsTensorList"), axis=_SPLIT_AXIS
)


@translates("split")
def split(op: Translation) -> None:
    (SPLIT_WITH_NUM if op.attribute("num", 0) > 0 else SPLIT).translate(op)
