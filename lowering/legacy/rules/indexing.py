from xpir.dialects import pd_op
from xpir.dialects.types import tensor_of
from xpir.lowering.legacy.mapping import Ints, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

_STARTS = Ints("starts", "StartsTensor", "StartsTensorList")
_ENDS = Ints("ends", "EndsTensor", "EndsTensorList")

maps(pd_op.SliceOp, starts=_STARTS, ends=_ENDS)
maps(pd_op.DiagonalOp, x="Input")
maps(pd_op.GatherOp, axis=Scalar("axis", "Axis", 0))
maps(pd_op.GatherNdOp)
maps(pd_op.IndexSelectOp, axis="dim")
maps(pd_op.IndexSampleOp)
maps(pd_op.TakeAlongAxisOp, arr="Input", indices="Index", axis="Axis", out="Result")
maps(pd_op.MaskedSelectOp, out="Y")
maps(pd_op.MultiplexOp, inputs="X", index="Ids")
maps(pd_op.GatherTreeOp)
maps(pd_op.ShardIndexOp, input="X")

EMBEDDING = maps(pd_op.EmbeddingOp, x="Ids", weight="W", sparse="is_sparse")
CROP = maps(
    pd_op.CropOp,
    shape=Ints("shape", "Shape", "ShapeTensor", ()),
    offsets=Ints("offsets", "Offsets", "OffsetsTensor", ()),
)
STRIDED_SLICE = maps(
    pd_op.StridedSliceOp,
    x="Input",
    starts=_STARTS,
    ends=_ENDS,
    strides=Ints("strides", "StridesTensor", "StridesTensorList"),
)


@translates("lookup_table")
def lookup_table(op: Translation) -> None:
    """Its indices have a last axis of size 1, which the rows replace."""
    EMBEDDING.translate(op, x=op(pd_op.SqueezeOp, op.input("Ids"), [-1]))


@translates("crop_tensor", "crop")
def crop(op: Translation) -> None:
    fields = CROP.fields(op)
    x, like = fields["x"], op.optional_input("Y")
    shape = op(pd_op.ShapeOp, like) if like else fields["shape"]
    op.bind(op(pd_op.CropOp, x, shape, fields["offsets"] or [0] * tensor_of(x).rank))


@translates("strided_slice")
def strided_slice(op: Translation) -> None:
    sliced = op(pd_op.StridedSliceOp, **STRIDED_SLICE.fields(op))
    dropped = op.attribute("decrease_axis", ())
    op.bind(op(pd_op.SqueezeOp, sliced, dropped) if dropped else sliced)
