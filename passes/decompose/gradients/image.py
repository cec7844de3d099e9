"""The derivatives of the ops that rearrange images, and the second ones of those with a window."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.pd_op import GradOp
from xpir.passes.decompose.gradients.common import Gradients, derivative, forward, zeros_like
from xpir.passes.decompose.registry import decomposition, static


@decomposition(pd_op.PixelShuffleGradOp, exact=True)
def pixel_shuffle_grad(g: Expr, *, upscale_factor: int, data_format: str) -> Expr:
    return g.pixel_unshuffle(downscale_factor=upscale_factor, data_format=data_format)


@decomposition(pd_op.PixelUnshuffleGradOp, exact=True)
def pixel_unshuffle_grad(g: Expr, *, downscale_factor: int, data_format: str) -> Expr:
    return g.pixel_shuffle(upscale_factor=downscale_factor, data_format=data_format)


@decomposition(pd_op.ChannelShuffleGradOp, exact=True)
def channel_shuffle_grad(g: Expr, *, groups: int, data_format: str) -> Expr:
    axis, sizes = 3 if channels_last(data_format) else 1, g.sizes()
    grouped = g.reshape([*sizes[:axis], sizes[axis] // groups, groups, *sizes[axis + 1 :]])
    return grouped.transpose(perm=[*range(axis), axis + 1, axis, *range(axis + 2, 5)]).reshape(
        sizes
    )


@decomposition(pd_op.ShuffleChannelGradOp, exact=True)
def shuffle_channel_grad(g: Expr, *, group: int) -> Expr:
    return channel_shuffle_grad(g, groups=group, data_format="NCHW")


@decomposition(pd_op.TemporalShiftGradOp, exact=True)
def temporal_shift_grad(g: Expr, *, op: GradOp) -> Expr:
    """The same shift, with time running backwards."""
    return forward(op, g.flip(axis=[0])).flip(axis=[0])


@decomposition(pd_op.AffineGridGradOp)
def affine_grid_grad(theta: Expr, g: Expr, shape: list[Size], *, align_corners: bool) -> Expr:
    rank, count = g.rank - 2, g.size(*range(1, g.rank - 1))
    identity = g.ops.eye(rank, rank + 1, dtype=g.dtype)[None]
    points = identity.affine_grid([1, *shape[1:]], align_corners=align_corners)
    points = points.reshape([count, rank]).pad(1, paddings=[0, 0, 0, 1])
    return g.reshape([g.size(0), count, rank]).matmul(points, transpose_x=True)


@decomposition(pd_op.UnfoldGradOp)
def unfold_grad(x: Expr, g: Expr, *, op: GradOp) -> Expr:
    return g.fold(output_sizes=static(x.sizes()[2:], "image size"), **op.attribute_values())


@decomposition(pd_op.FoldGradOp, exact=True)
def fold_grad(x: Expr, g: Expr, *, op: GradOp) -> Expr:
    return g.unfold(**{k: v for k, v in op.attribute_values().items() if k != "output_sizes"})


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
