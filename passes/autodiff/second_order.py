"""The gradients of those gradient ops that are not differentiated through their decomposition.

`g` is the gradient that the first-order op is given, and `gg` the gradient of what it returns.
"""

from typing import Any

from xdsl.dialects.builtin import NoneType
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import constant_value, require
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import COMPLEX, is_static, tensors_in, type_of
from xpir.dialects.pd_op import GradOp
from xpir.errors import XpirError
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule


def _incoming(op: GradOp) -> SSAValue:
    (g,) = op.incoming().values()
    return g


def _forward_fields(back: Backward, op: GradOp) -> dict[str, Any]:
    """The arguments of the forward op, with `gg` for each operand that has a gradient."""
    attributes = op.attribute_values()
    fields = {
        f.name: attributes[f.name] for f in op.forward.signature.attributes if f.name in attributes
    }
    operands = {field.name for field in op.forward.signature.operands}
    fields |= {name: getattr(op, name) for name in op.sources if name in operands}
    for name, target in op.targets.items():
        if isinstance(getattr(op, name).type, NoneType):
            fields[target] = back.zeros_like(fields.get(target) or _incoming(op))
        else:
            fields[target] = back.dense(getattr(op, name))
    return fields


@gradient_rule(
    *(pd_op.TransposeGradOp, pd_op.ConcatGradOp, pd_op.StackGradOp, pd_op.UnstackGradOp),
    *(pd_op.SliceGradOp, pd_op.StridedSliceGradOp, pd_op.DiagonalGradOp, pd_op.DiagGradOp),
    *(pd_op.EmbeddingGradOp, pd_op.GatherGradOp, pd_op.GatherNdGradOp, pd_op.IndexSelectGradOp),
    *(pd_op.IndexSampleGradOp, pd_op.TakeAlongAxisGradOp, pd_op.MaskedSelectGradOp),
    *(pd_op.TrilGradOp, pd_op.TriuGradOp, pd_op.RollGradOp, pd_op.TileGradOp, pd_op.ExpandGradOp),
    *(pd_op.MeshgridGradOp, pd_op.BroadcastTensorsGradOp, pd_op.RepeatInterleaveGradOp),
    *(pd_op.WhereGradOp, pd_op.MaskedFillGradOp, pd_op.ScatterNdAddGradOp, pd_op.IndexAddGradOp),
    *(pd_op.IndexPutGradOp, pd_op.SetValueWithTensorGradOp),
    *(pd_op.SumGradOp, pd_op.MeanGradOp, pd_op.MeanAllGradOp, pd_op.CumsumGradOp),
    *(pd_op.NearestInterpGradOp, pd_op.LinearInterpGradOp, pd_op.BilinearInterpGradOp),
    *(pd_op.TrilinearInterpGradOp, pd_op.BicubicInterpGradOp, pd_op.UnfoldGradOp, pd_op.FoldGradOp),
    *(pd_op.PixelShuffleGradOp, pd_op.PixelUnshuffleGradOp, pd_op.ChannelShuffleGradOp),
    *(pd_op.RealGradOp, pd_op.ImagGradOp, pd_op.ComplexGradOp, pd_op.FrameGradOp),
    *(pd_op.OverlapAddGradOp, pd_op.FftC2cGradOp, pd_op.FftR2cGradOp, pd_op.FftC2rGradOp),
)
def of_linear_op(back: Backward, op: GradOp) -> Gradients:
    """The gradient op is the transpose of the forward op, whose own transpose is that op again."""
    fields = _forward_fields(back, op)
    if getattr(op, "reduce_all", False):
        fields["axis"] = ()
    if isinstance(op, pd_op.UnstackGradOp):
        fields["num"] = len(tensors_in(type_of(_incoming(op))))
    if isinstance(op, pd_op.SumGradOp):
        fields["dtype"] = op.kernel_dtype()
    return [(_incoming(op), back(op.forward, **fields))]


@gradient_rule(pd_op.ReshapeGradOp, pd_op.FlattenGradOp, pd_op.SqueezeGradOp, pd_op.UnsqueezeGradOp)
def of_reshaping(back: Backward, op: Any) -> Gradients:
    """Only the shape of `g` matters, so it need not be computed where an operand has that shape."""
    like, owner = op.out_grad, op.out_grad.owner
    if isinstance(owner, GradOp) and (name := owner.typed_like.get([*owner.targets][like.index])):
        like = getattr(owner, name)
    return {"out_grad": back(pd_op.ReshapeGradOp, like, back.gradient(op.x_grad))}


@gradient_rule(pd_op.CumprodGradOp, pd_op.LogcumsumexpGradOp, pd_op.PutAlongAxisGradOp)
def of_op_that_skips_zeros(back: Backward, op: Any) -> Gradients:
    """Its decomposition takes another way at a zero, which has the right value but not slope."""
    if op.forward is pd_op.PutAlongAxisOp and op.reduce not in ("mul", "multiply"):
        return back.through_decomposition(op)
    raise XpirError(
        f"{describe(op)} has no gradient rule, and the loss depends on it; "
        "write its forward op with simpler ops"
    )


@gradient_rule(pd_op.PadGradOp, pd_op.Pad3dGradOp)
def of_padding(back: Backward, op: GradOp) -> Gradients:
    if op.kernel_dtype() in COMPLEX:
        return back.through_decomposition(op)
    return back.gradient_op(op, pad_value=0.0)


@gradient_rule(pd_op.Pool2dGradOp)
def of_pooling(back: Backward, op: Any) -> Gradients:
    if op.pooling_type == "avg":
        return back.gradient_op(op)
    window = constant_value(op.kernel_size)
    require(
        window
        and is_static(*window)
        and op.padding_algorithm == "EXPLICIT"
        and len(op.paddings) == 2,
        f"{describe(op)} has a gradient only with a fixed window and symmetric padding",
    )
    last = channels_last(op.data_format)

    def planes(value: SSAValue) -> SSAValue:
        return back(pd_op.TransposeOp, value, perm=[0, 3, 1, 2]) if last else value

    def flat(value: SSAValue) -> SSAValue:
        return back(pd_op.FlattenOp, value, start_axis=2, stop_axis=3)

    names = ("strides", "paddings", "ceil_mode", "global_pooling", "adaptive")
    attributes = {name: getattr(op, name) for name in names}
    pooled = back.op(pd_op.MaxPool2dWithIndexOp, planes(op.x), kernel_size=window, **attributes)
    picked = back(
        pd_op.TakeAlongAxisOp, flat(planes(back.dense(op.x_grad))), flat(pooled.mask), axis=2
    )
    picked = back(pd_op.TransposeOp, picked, perm=[0, 2, 1]) if last else picked
    return {"out_grad": back(pd_op.ReshapeGradOp, op.out_grad, picked)}


@gradient_rule(
    pd_op.Conv2dTransposeGradOp, pd_op.DepthwiseConv2dTransposeGradOp, pd_op.Conv3dTransposeGradOp
)
def of_transposed_convolution(back: Backward, op: Any) -> Gradients:
    """The forward op is linear in each operand."""
    swapped = _forward_fields(back, op)
    for name, other in (("x", "filter"), ("filter", "x")):
        if back.gradient(getattr(op, f"{name}_grad")):
            yield op.out_grad, back(op.forward, **swapped | {other: getattr(op, other)})
    yield from zip(
        op.operands, back.op(type(op), out_grad=op.out_grad, **swapped).results, strict=False
    )
