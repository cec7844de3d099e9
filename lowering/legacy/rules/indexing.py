from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.bounds import Bound, legacy_bounds
from xpir.lowering.legacy.mapping import Ints, Scalar, maps
from xpir.lowering.legacy.rules.manipulation import at_least_1d
from xpir.lowering.legacy.translation import Translation, translates

_STARTS = Ints("starts", "StartsTensor", "StartsTensorList")
_ENDS = Ints("ends", "EndsTensor", "EndsTensorList")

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

SLICE = maps(pd_op.SliceOp, starts=_STARTS, ends=_ENDS)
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


@translates("slice")
def take_slice(op: Translation) -> None:
    SLICE.translate(op, input=at_least_1d(op, op.input("Input")))


@translates("strided_slice")
def strided_slice(op: Translation) -> None:
    fields, dropped = STRIDED_SLICE.fields(op), op.attribute("decrease_axis", ())
    x = fields.pop("x")
    bounds = legacy_bounds(op, x, **fields, stops_at_first=True)
    # A dropped axis may be given as the range from -1 to 0, which only `slice` reads as x[-1].
    picks = [bound for bound in bounds if bound.axis in dropped and bound.stride == 1]
    if ranges := [bound for bound in bounds if bound not in picks]:
        axes, starts, ends, strides = zip(*ranges, strict=True)
        x = op(pd_op.StridedSliceOp, x, starts, ends, strides, axes=axes)
    if dropped:
        picks += [Bound(axis, 0, 1, 1) for axis in {*dropped} - {pick.axis for pick in picks}]
    if picks:
        axes, starts, ends, _ = zip(*picks, strict=True)
        flags = [1 if isinstance(start, int) and start != -1 else -1 for start in starts]
        x = op(pd_op.SliceOp, x, starts, ends, axes=axes, infer_flags=flags, decrease_axis=dropped)
    op.bind(x)
