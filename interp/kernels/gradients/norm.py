import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import Array, Ints
from xpir.interp.kernels.gradients.common import Gradients, Wanted, summed, total
from xpir.interp.kernels.norm import neighbour_sums
from xpir.interp.layout import from_channels_last, per_channel, to_channels_last
from xpir.interp.registry import kernel


def _shaped_as(parameter: Array | None, gradient: Array) -> Array | None:
    return None if parameter is None else gradient.reshape(parameter.shape)


def _channel_sums(x: Array, data_format: str) -> Array:
    return summed(to_channels_last(x, data_format), tuple(range(x.ndim - 1))).ravel()


def _used_statistics(
    forward: Any,
    running_mean: Array | None,
    running_variance: Array | None,
    mean: Array,
    inverse: Array,
) -> tuple[Array, Array]:
    if forward.uses_batch_statistics or running_mean is None or running_variance is None:
        return mean, inverse
    return running_mean.ravel(), 1 / np.sqrt(running_variance.ravel() + forward.epsilon)


@kernel(pd_op.BatchNormGradOp, fresh=True)
def batch_norm_grad(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_variance: Array | None,
    mean: Array,
    inverse: Array,
    reserve_space: Array | None,
    g: Array,
    *,
    op: Any,
    wanted: Wanted,
) -> Gradients:
    from_batch, data_format = op.as_forward().uses_batch_statistics, op.data_format
    mean, inverse = _used_statistics(op.as_forward(), running_mean, running_variance, mean, inverse)

    def spread(vector: Array) -> Array:
        return per_channel(vector, x, data_format)

    centred = x - spread(mean)
    result = np.multiply(g, centred, out=np.empty_like(centred))
    scale_grad, bias_grad = (
        _channel_sums(result, data_format) * inverse,
        _channel_sums(g, data_format),
    )
    if wanted[0]:
        if from_batch:
            share = mean.size / max(x.size, 1)
            centred *= spread(scale_grad * inverse * share)
            centred += spread(bias_grad * share)
            g = np.subtract(g, centred, out=result)
        np.multiply(g, spread(inverse if scale is None else inverse * scale.ravel()), out=result)
    return result, _shaped_as(scale, scale_grad), _shaped_as(bias, bias_grad)


def _standardized_grad(normalised: Array, inverse: Array, g: Array, axes: Ints) -> Array:
    """The gradient of `x`, from that of `(x - mean) * inverse`. It overwrites `normalised`."""
    share = 1 / max(math.prod(g.shape[axis] for axis in axes), 1)
    normalised *= summed(g * normalised, axes) * share
    normalised += summed(g, axes) * share
    np.subtract(g, normalised, out=normalised)
    normalised *= inverse
    return normalised


@kernel(pd_op.LayerNormGradOp, fresh=True)
def layer_norm_grad(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    mean: Array,
    variance: Array,
    g: Array,
    *,
    epsilon: float,
    begin_norm_axis: int,
) -> Gradients:
    shape = mean.size, math.prod(x.shape[axis_of(begin_norm_axis, x.ndim) :])
    g, inverse = g.reshape(shape), 1 / np.sqrt(variance.reshape(-1, 1) + epsilon)
    normalised = x.reshape(shape) - mean.reshape(-1, 1)
    normalised *= inverse
    scale_grad, bias_grad = summed(g * normalised, (0,)), summed(g, (0,))
    x_grad = _standardized_grad(
        normalised, inverse, g if scale is None else g * scale.ravel(), (1,)
    )
    return x_grad.reshape(x.shape), _shaped_as(scale, scale_grad), _shaped_as(bias, bias_grad)


def _grouped_grad(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    mean: Array,
    inverse: Array,
    g: Array,
    data_format: str,
) -> Gradients:
    """The statistics are [batch, groups]. The sums over a group come from those by channel."""
    x, g = to_channels_last(x, data_format), to_channels_last(g, data_format)
    batch, groups = mean.shape
    channels, pixels = x.shape[-1], math.prod(x.shape[1:-1])
    g, width = g.reshape(batch, pixels, channels), channels // groups
    mean, inverse = (each.repeat(width, 1)[:, None] for each in (mean, inverse))
    centred = x.reshape(g.shape) - mean
    result = g * centred
    by_scale, by_bias = summed(result, (1,)) * inverse, summed(g, (1,))
    factor = 1 if scale is None else scale.ravel()

    def group_mean(sums: Array) -> Array:
        means = (sums * factor).reshape(batch, 1, groups, width).sum(3) / (pixels * width)
        return means.repeat(width, 2)

    centred *= group_mean(by_scale) * inverse * inverse
    centred += group_mean(by_bias) * inverse
    np.multiply(g, inverse * factor, out=result)
    result -= centred
    affine = _shaped_as(scale, by_scale.sum(0)), _shaped_as(bias, by_bias.sum(0))
    return from_channels_last(result.reshape(x.shape), data_format), *affine


@kernel(pd_op.GroupNormGradOp, fresh=True)
def group_norm_grad(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    y: Array,
    mean: Array,
    variance: Array,
    g: Array,
    *,
    epsilon: float,
    data_format: str,
) -> Gradients:
    return _grouped_grad(x, scale, bias, mean, 1 / np.sqrt(variance + epsilon), g, data_format)


@kernel(pd_op.InstanceNormGradOp, fresh=True)
def instance_norm_grad(
    x: Array, scale: Array | None, bias: Array | None, mean: Array, inverse: Array, g: Array
) -> Gradients:
    return _grouped_grad(
        x, scale, bias, mean.reshape(x.shape[:2]), inverse.reshape(x.shape[:2]), g, "NCHW"
    )


@kernel(pd_op.SyncBatchNormGradOp, fresh=True)
def sync_batch_norm_grad(*operands: Any, op: Any, wanted: Wanted) -> Gradients:
    without_running: Any = (*operands[:3], None, None, *operands[3:])
    return batch_norm_grad(*without_running, op=op, wanted=wanted)


@kernel(pd_op.AffineChannelGradOp, fresh=True)
def affine_channel_grad(x: Array, scale: Array, bias: Array, g: Array, *, op: Any) -> Gradients:
    layout = op.as_forward().channel_format
    by_scale, by_bias = _channel_sums(g * x, layout), _channel_sums(g, layout)
    return g * per_channel(scale, g, layout), _shaped_as(scale, by_scale), _shaped_as(bias, by_bias)


@kernel(pd_op.LrnGradOp, fresh=True)
def lrn_grad(
    x: Array,
    out: Array,
    mid: Array,
    g: Array,
    *,
    n: int,
    alpha: float,
    beta: float,
    data_format: str,
) -> Array:
    return g * mid**-beta - 2 * alpha * beta * x * neighbour_sums(g * out / mid, n, data_format)


def _normalised_double_grad(
    x: Array,
    scale: Array | None,
    mean: Array,
    inverse: Array,
    g: Array,
    gg: Sequence[Array | None],
    axes: Ints | None,
    data_format: str,
) -> Gradients:
    """The statistics were taken over `axes` of the channels-last image, or are fixed."""
    x, g, gx = (to_channels_last(each, data_format) for each in (x, g, total(gg[:1], x)))
    factor = 1 if scale is None else scale.ravel()
    by_scale, by_bias = (0 if each is None else each.ravel() for each in gg[1:])
    normalised = (x - mean) * inverse

    def average(v: Array) -> Any:
        return 0 if axes is None else v.mean(axes, keepdims=True)

    g_along, gx_along = average(g * normalised), average(gx * normalised)
    g_across = g - average(g) - normalised * g_along
    gx_across = gx - average(gx) - normalised * gx_along
    bend = normalised * average(gx * g_across) + gx_across * g_along + g_across * gx_along
    x_grad = inverse * (by_scale * g_across - factor * inverse * bend)
    scale_grad = _shaped_as(scale, _channel_sums(gx * inverse * g_across, "NHWC"))
    g_grad = factor * inverse * gx_across + by_scale * normalised + by_bias
    return (
        from_channels_last(x_grad, data_format),
        scale_grad,
        from_channels_last(g_grad, data_format),
    )


@kernel(pd_op.BatchNormDoubleGradOp, fresh=True)
def batch_norm_double_grad(x: Array, scale: Array | None, *operands: Any, op: Any) -> Gradients:
    forward, (g, *gg) = op.as_forward().as_forward(), operands[4:]
    axes = tuple(range(x.ndim - 1)) if forward.uses_batch_statistics else None
    mean, inverse = _used_statistics(forward, *operands[:4])
    return _normalised_double_grad(x, scale, mean, inverse, g, gg, axes, op.data_format)


@kernel(pd_op.InstanceNormDoubleGradOp, fresh=True)
def instance_norm_double_grad(
    x: Array, scale: Array | None, mean: Array, inverse: Array, g: Array, *gg: Array | None
) -> Gradients:
    axes = tuple(range(1, x.ndim - 1))
    mean, inverse = (np.expand_dims(each.reshape(x.shape[:2]), axes) for each in (mean, inverse))
    return _normalised_double_grad(x, scale, mean, inverse, g, gg, axes, "NCHW")
