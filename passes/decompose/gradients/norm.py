"""The derivatives of the normalisations."""

from collections.abc import Sequence
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axis_of, channels_last
from xpir.passes.autodiff.engine import vjp
from xpir.passes.decompose.common import channel_axis, per_channel
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    reshaped_like,
    summed,
)
from xpir.passes.decompose.registry import decomposition

Optional = Expr | None


def _affine_grad(
    x: Expr, scale: Optional, bias: Optional, g: Expr, channels: Sequence[int]
) -> tuple[Expr, Optional, Optional]:
    """For `x * scale + bias`, whose parameters lie along the axes `channels`."""
    others = [axis for axis in range(x.rank) if axis not in channels]
    shape = [1 if axis in others else x.size(axis) for axis in range(x.rank)]
    return (
        g * scale.reshape_to(shape) if scale else g,
        scale and reshaped_like(summed(g * x, others), scale),
        bias and reshaped_like(summed(g, others), bias),
    )


def _norm_grad(
    x: Expr,
    affine: tuple[Optional, Optional],
    g: Expr,
    over: Sequence[int],
    channels: Sequence[int],
    epsilon: float,
) -> tuple[Expr, Optional, Optional]:
    """For a norm that takes its statistics `over` some axes."""

    def mean(value: Expr) -> Expr:
        return value.mean(list(over), keepdim=True)

    centred = x - mean(x)
    inverse = (mean(centred * centred) + epsilon).rsqrt()
    normalised = centred * inverse
    pull, scale_grad, bias_grad = _affine_grad(normalised, *affine, g, channels)
    x_grad = (pull - mean(pull) - normalised * mean(pull * normalised)) * inverse
    return x_grad, scale_grad, bias_grad


@decomposition(pd_op.BatchNormGradOp)
def batch_norm_grad(x: Expr, scale: Optional, bias: Optional, *others: Any, op: Any) -> Gradients:
    running_mean, running_variance, mean, inverse, _, g = others
    axis = channel_axis(x, op.data_format)
    if op.as_forward().uses_batch_statistics:
        over = [each for each in range(x.rank) if each != axis]
        return _norm_grad(x, (scale, bias), g, over, [axis], op.epsilon)
    if running_mean and running_variance:
        mean, inverse = running_mean, (running_variance + op.epsilon).rsqrt()
    mean, inverse = (per_channel(each, x, axis) for each in (mean, inverse))
    pull, *affine_grads = _affine_grad((x - mean) * inverse, scale, bias, g, [axis])
    return pull * inverse, *affine_grads


@decomposition(pd_op.SyncBatchNormGradOp)
def sync_batch_norm_grad(
    x: Expr, scale: Optional, bias: Optional, *others: Any, op: Any
) -> Gradients:
    return batch_norm_grad(x, scale, bias, None, None, *others, op=op)


@decomposition(pd_op.LayerNormGradOp)
def layer_norm_grad(x: Expr, scale: Optional, bias: Optional, *others: Expr, op: Any) -> Gradients:
    axes = range(axis_of(op.begin_norm_axis, x.rank), x.rank)
    return _norm_grad(x, (scale, bias), others[-1], axes, axes, op.epsilon)


def _grouped_grad(
    x: Expr,
    affine: tuple[Optional, Optional],
    g: Expr,
    groups: Size,
    data_format: str,
    epsilon: float,
) -> Gradients:
    axis = channel_axis(x, data_format)
    pixels = x.size(*(each for each in range(1, x.rank) if each != axis))
    width = x.size(axis) // groups
    if channels_last(data_format):
        shape, over, channels = [x.size(0), pixels, groups, width], [1, 3], [2, 3]
    else:
        shape, over, channels = [x.size(0), groups, width, pixels], [2, 3], [1, 2]
    pull, *others = _norm_grad(
        x.reshape_to(shape), affine, g.reshape_to(shape), over, channels, epsilon
    )
    return reshaped_like(pull, x), *others


@decomposition(pd_op.GroupNormGradOp)
def group_norm_grad(x: Expr, scale: Optional, bias: Optional, *others: Expr, op: Any) -> Gradients:
    return _grouped_grad(x, (scale, bias), others[-1], op.groups, op.data_format, op.epsilon)


@decomposition(pd_op.InstanceNormGradOp)
def instance_norm_grad(
    x: Expr, scale: Optional, bias: Optional, *others: Expr, epsilon: float
) -> Gradients:
    return _grouped_grad(x, (scale, bias), others[-1], x.size(1), "NCHW", epsilon)


by_differentiation(pd_op.AffineChannelGradOp, pd_op.LrnGradOp)

# Neither second-order op is given the bias. Only its shape matters, which its gradient has too.


@decomposition(pd_op.BatchNormDoubleGradOp)
def batch_norm_double_grad(x: Expr, scale: Optional, *others: Any, op: Any) -> Gradients:
    statistics, g, gg = others[:4], others[4], others[5:]

    def first_order(x: Expr, scale: Optional, g: Expr) -> Gradients:
        return batch_norm_grad(x, scale, gg[2], *statistics, None, g, op=op.as_forward())

    return vjp(first_order, [x, scale, g], gg)


@decomposition(pd_op.InstanceNormDoubleGradOp)
def instance_norm_double_grad(x: Expr, scale: Optional, *others: Any, epsilon: float) -> Gradients:
    g, gg = others[2], others[3:]

    def first_order(x: Expr, scale: Optional, g: Expr) -> Gradients:
        return instance_norm_grad(x, scale, gg[2], g, epsilon=epsilon)

    return vjp(first_order, [x, scale, g], gg)
