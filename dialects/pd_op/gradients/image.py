"""The gradients of convolution, pooling, normalisation and resizing."""

from xpir.dialects.pd_op import conv, interpolate, norm, pool
from xpir.dialects.pd_op.gradients.base import gradient

_CONV = "input filter out_grad", "input_grad filter_grad"
_CONV_TRANSPOSE = "x filter out_grad output_size", "x_grad filter_grad"
_CONV_AGAIN = (
    "input filter grad_out grad_input_grad? grad_filter_grad?",
    "input_grad filter_grad grad_out_grad",
)
_AFFINE = "x_grad scale_grad bias_grad"
_RESIZE = "x out_size size_tensor scale_tensor output_grad"

Conv2dGradOp = gradient(conv.Conv2dOp, *_CONV)
DepthwiseConv2dGradOp = gradient(conv.DepthwiseConv2dOp, *_CONV)
Conv2dTransposeGradOp = gradient(conv.Conv2dTransposeOp, *_CONV_TRANSPOSE)
DepthwiseConv2dTransposeGradOp = gradient(conv.DepthwiseConv2dTransposeOp, *_CONV_TRANSPOSE)
Conv2dGradGradOp = gradient(Conv2dGradOp, *_CONV_AGAIN, name="conv2d_grad_grad")
DepthwiseConv2dDoubleGradOp = gradient(DepthwiseConv2dGradOp, *_CONV_AGAIN)

Pool2dGradOp = gradient(pool.Pool2dOp, "x out out_grad kernel_size")

BatchNormGradOp = gradient(
    norm.BatchNormOp,
    "x scale bias mean_out? variance_out? saved_mean saved_variance reserve_space? out_grad",
    _AFFINE,
)
LayerNormGradOp = gradient(norm.LayerNormOp, "x scale bias mean variance out_grad", _AFFINE)
GroupNormGradOp = gradient(norm.GroupNormOp, "x scale bias y mean variance y_grad", _AFFINE)

NearestInterpGradOp = gradient(interpolate.NearestInterpOp, _RESIZE)
BilinearInterpGradOp = gradient(interpolate.BilinearInterpOp, _RESIZE)
