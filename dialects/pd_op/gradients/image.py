"""The gradients of convolution, pooling, normalisation and resizing."""

from collections.abc import Callable
from typing import Any

from xpir.dialects.core.attributes import STR
from xpir.dialects.core.fields import attribute
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor
from xpir.dialects.pd_op import conv, interpolate, norm, pool, vision
from xpir.dialects.pd_op.gradients.base import GradOp, as_forward_result, gradient

_CONV = "input filter out_grad", "input_grad filter_grad"
_CONV_TRANSPOSE = "x filter out_grad output_size", "x_grad filter_grad"
_CONV_AGAIN = (
    "input filter grad_out grad_input_grad? grad_filter_grad?",
    "input_grad filter_grad grad_out_grad",
)
_AFFINE = "x_grad scale_grad bias_grad"
_AFFINE_AGAIN = "grad_x_grad? grad_scale_grad? grad_bias_grad?"
_RESIZE = "x out_size size_tensor scale_tensor output_grad"

Conv2dGradOp = gradient(conv.Conv2dOp, *_CONV)
DepthwiseConv2dGradOp = gradient(conv.DepthwiseConv2dOp, *_CONV)
Conv2dTransposeGradOp = gradient(conv.Conv2dTransposeOp, *_CONV_TRANSPOSE)
DepthwiseConv2dTransposeGradOp = gradient(conv.DepthwiseConv2dTransposeOp, *_CONV_TRANSPOSE)
Conv3dGradOp = gradient(conv.Conv3dOp, *_CONV)
Conv3dTransposeGradOp = gradient(conv.Conv3dTransposeOp, "x filter out_grad", "x_grad filter_grad")
DeformableConvGradOp = gradient(
    conv.DeformableConvOp,
    "x offset filter mask out_grad",
    "x_grad offset_grad filter_grad mask_grad",
)
UnfoldGradOp = gradient(conv.UnfoldOp, "x out_grad")
FoldGradOp = gradient(conv.FoldOp, "x out_grad")
Conv3dDoubleGradOp = gradient(Conv3dGradOp, *_CONV_AGAIN)
Conv2dGradGradOp = gradient(Conv2dGradOp, *_CONV_AGAIN, name="conv2d_grad_grad")
DepthwiseConv2dDoubleGradOp = gradient(DepthwiseConv2dGradOp, *_CONV_AGAIN)

Pool2dGradOp = gradient(pool.Pool2dOp, "x out out_grad kernel_size")
Pool2dDoubleGradOp = gradient(
    Pool2dGradOp,
    "x grad_x_grad kernel_size",
    "grad_out_grad",
    infer=lambda op, x, *others: as_forward_result(op, *others),
    pooling_type=attribute(STR, choices=("avg",)),
)
Pool3dGradOp = gradient(pool.Pool3dOp, "x out out_grad")
MaxPool2dWithIndexGradOp = gradient(pool.MaxPool2dWithIndexOp, "x mask out_grad")
MaxPool3dWithIndexGradOp = gradient(pool.MaxPool3dWithIndexOp, "x mask out_grad")

BatchNormGradOp = gradient(
    norm.BatchNormOp,
    "x scale bias mean_out? variance_out? saved_mean saved_variance reserve_space? out_grad",
    _AFFINE,
)
LayerNormGradOp = gradient(norm.LayerNormOp, "x scale bias mean variance out_grad", _AFFINE)
GroupNormGradOp = gradient(norm.GroupNormOp, "x scale bias y mean variance y_grad", _AFFINE)
InstanceNormGradOp = gradient(
    norm.InstanceNormOp, "x scale bias saved_mean saved_variance y_grad", _AFFINE
)
SyncBatchNormGradOp = gradient(
    norm.SyncBatchNormOp, "x scale bias saved_mean saved_variance reserve_space? out_grad", _AFFINE
)
BatchNormDoubleGradOp = gradient(
    BatchNormGradOp,
    f"x scale mean_out variance_out saved_mean saved_variance grad_out {_AFFINE_AGAIN}",
    "x_grad scale_grad grad_out_grad",
)
InstanceNormDoubleGradOp = gradient(
    InstanceNormGradOp,
    f"x scale saved_mean saved_variance grad_y {_AFFINE_AGAIN}",
    "x_grad scale_grad grad_y_grad",
)
AffineChannelGradOp = gradient(norm.AffineChannelOp, "x scale bias out_grad", _AFFINE)
LrnGradOp = gradient(norm.LrnOp, "x out mid_out out_grad")

NearestInterpGradOp = gradient(interpolate.NearestInterpOp, _RESIZE)
BilinearInterpGradOp = gradient(interpolate.BilinearInterpOp, _RESIZE)
LinearInterpGradOp = gradient(interpolate.LinearInterpOp, _RESIZE)
TrilinearInterpGradOp = gradient(interpolate.TrilinearInterpOp, _RESIZE)
BicubicInterpGradOp = gradient(interpolate.BicubicInterpOp, _RESIZE)


def _undone_by(inverse: type[PdOp]) -> Callable[[GradOp, Tensor], Any]:
    """For two ops whose attributes correspond in order."""

    def infer(op: GradOp, out_grad: Tensor) -> Any:
        names = (field.name for field in inverse.signature.attributes)
        values = (op.properties[field.name] for field in op.signature.attributes)
        return inverse.adaptor((), dict(zip(names, values, strict=True))).infer(out_grad)

    return infer


PixelShuffleGradOp = gradient(
    vision.PixelShuffleOp, "out_grad", infer=_undone_by(vision.PixelUnshuffleOp)
)
PixelUnshuffleGradOp = gradient(
    vision.PixelUnshuffleOp, "out_grad", infer=_undone_by(vision.PixelShuffleOp)
)
ChannelShuffleGradOp = gradient(vision.ChannelShuffleOp, "out_grad")
ShuffleChannelGradOp = gradient(vision.ShuffleChannelOp, "out_grad")
TemporalShiftGradOp = gradient(vision.TemporalShiftOp, "out_grad")
GridSampleGradOp = gradient(vision.GridSampleOp, "x grid out_grad", "x_grad grid_grad")
AffineGridGradOp = gradient(vision.AffineGridOp, "input output_grad output_shape", "input_grad")
RoiAlignGradOp = gradient(vision.RoiAlignOp, "x boxes boxes_num out_grad")
RoiPoolGradOp = gradient(vision.RoiPoolOp, "x boxes boxes_num arg_max out_grad")
PsroiPoolGradOp = gradient(vision.PsroiPoolOp, "x boxes boxes_num out_grad")
