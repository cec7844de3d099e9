"""The derivatives of the ops that rearrange or sample images."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.pd_op import GradOp
from xpir.passes.decompose.common import channel_axis
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    derivative,
    forward,
    zeros_like,
)
from xpir.passes.decompose.registry import decomposition

by_differentiation(
    *(pd_op.AffineGridGradOp, pd_op.GridSampleGradOp, pd_op.DeformableConvGradOp),
    *(pd_op.UnfoldGradOp, pd_op.FoldGradOp),
)


@decomposition(pd_op.PixelShuffleGradOp, exact=True)
def pixel_shuffle_grad(g: Expr, *, upscale_factor: int, data_format: str) -> Expr:
    return g.pixel_unshuffle(downscale_factor=upscale_factor, data_format=data_format)


@decomposition(pd_op.PixelUnshuffleGradOp, exact=True)
def pixel_unshuffle_grad(g: Expr, *, downscale_factor: int, data_format: str) -> Expr:
    return g.pixel_shuffle(upscale_factor=downscale_factor, data_format=data_format)


@decomposition(pd_op.ChannelShuffleGradOp, exact=True)
def channel_shuffle_grad(g: Expr, *, groups: int, data_format: str) -> Expr:
    axis = channel_axis(g, data_format)
    grouped = g.unflatten(axis, [g.size(axis) // groups, groups])
    return grouped.moveaxis(axis, axis + 1).merge_axes(axis, axis + 2)


@decomposition(pd_op.ShuffleChannelGradOp, exact=True)
def shuffle_channel_grad(g: Expr, *, group: int) -> Expr:
    return channel_shuffle_grad(g, groups=group, data_format="NCHW")


@decomposition(pd_op.TemporalShiftGradOp, exact=True)
def temporal_shift_grad(g: Expr, *, op: GradOp) -> Expr:
    """The same shift, with time running backwards."""
    return forward(op, g.flip(axis=[0])).flip(axis=[0])


@decomposition(pd_op.Conv2dGradGradOp, pd_op.DepthwiseConv2dDoubleGradOp, pd_op.Conv3dDoubleGradOp)
def convolution_double_grad(
    x: Expr, filter: Expr, g: Expr, gx: Expr | None, gf: Expr | None, *, op: Any
) -> Gradients:
    """A convolution is linear in each operand."""
    first, attributes = op.as_forward(), op.attribute_values()
    by_x = x.ops.op(op.forward, x, gf, g, **attributes)[0] if gf else zeros_like(x)
    by_filter = x.ops.op(op.forward, gx, filter, g, **attributes)[1] if gx else zeros_like(filter)
    terms = [forward(first, *pair) for pair in ((gx, filter), (x, gf)) if all(pair)]  # pyright: ignore
    return by_x, by_filter, sum(terms[1:], terms[0]) if terms else zeros_like(g)


derivative(
    pd_op.Pool2dDoubleGradOp, lambda x, gg, window, *, op: forward(op.as_forward(), gg, window)
)
