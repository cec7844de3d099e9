import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axis_of, channels_last
from xpir.dialects.core.types import Array, Ints
from xpir.interp.compiled import Compiled
from xpir.interp.layout import from_channels_last, per_channel, to_channels_last
from xpir.interp.registry import Remember, kernel, no_memo

_NO_RESERVE = np.empty(0, np.uint8)


def _affine(
    mean: Array, variance: Array, scale: Array | None, bias: Array | None, epsilon: float
) -> tuple[Array, Array, Array]:
    """The inverse deviation, and the factor and shift that normalise and rescale in one go."""
    inverse = 1 / np.sqrt(variance.ravel() + epsilon)
    factor = inverse if scale is None else inverse * scale.ravel()
    return inverse, factor, (0 if bias is None else bias.ravel()) - mean.ravel() * factor


def moments(x: Array, axes: Ints) -> tuple[Array, Array, Array]:
    """The mean, the variance and the centred values, all with their axes kept."""
    count = math.prod(x.shape[axis] for axis in axes)
    mean = x.sum(axes, keepdims=True) / count
    centred = x - mean
    return mean, np.square(centred).sum(axes, keepdims=True) / count, centred


@kernel(pd_op.BatchNormOp, pd_op.SyncBatchNormOp, fresh=True)
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array | None,
    bias: Array | None,
    *,
    op: pd_op.BatchNormOp,
    momentum: float,
    epsilon: float,
    data_format: str,
    out: Array | None = None,
    memo: Remember = no_memo,
    compiled: Compiled = None,
) -> tuple[Array, ...]:
    channel_axis = x.ndim - 1 if channels_last(data_format) else 1
    if x.shape[channel_axis] != mean.size:
        raise ValueError("the channels do not match the statistics")
    if not op.uses_batch_statistics:
        inverse, factor, shift = memo(_affine, mean, variance, scale, bias, epsilon)
        result = _scaled(x, factor, shift, data_format, out)
        return result, mean.copy(), variance.copy(), mean.flatten(), inverse.copy(), _NO_RESERVE

    image, zeros = to_channels_last(x, data_format), np.zeros_like(mean)
    if compiled and image.flags.c_contiguous and compiled.takes(x, mean, scale, bias):
        count = x.size // mean.size
        used_mean = compiled.by_rows("column_sums", "mS", image)[0] / count
        used_variance = compiled.by_rows("centred_squares", "mcS", image, used_mean)[0] / count
        inverse, factor, shift = _affine(zeros, used_variance, scale, bias, epsilon)
        (result,) = compiled.by_rows("normalise", "mcccM", image, used_mean, factor, shift)
        result = from_channels_last(result, data_format)
    else:
        others = tuple(axis for axis in range(x.ndim) if axis != channel_axis)
        used_mean, used_variance, x = moments(x, others)
        inverse, factor, shift = _affine(zeros, used_variance, scale, bias, epsilon)
        result = _scaled(x, factor, shift, data_format, x)
    mean = mean * momentum + used_mean.reshape(mean.shape) * (1 - momentum)
    variance = variance * momentum + used_variance.reshape(variance.shape) * (1 - momentum)
    return result, mean, variance, used_mean.flatten(), inverse.copy(), _NO_RESERVE


def _scaled(x: Array, factor: Array, shift: Array, data_format: str, out: Array | None) -> Array:
    result = np.multiply(x, per_channel(factor, x, data_format), out=out)
    result += per_channel(shift, x, data_format)
    return result


@kernel(pd_op.LayerNormOp, fresh=True)
def layer_norm(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    *,
    epsilon: float,
    begin_norm_axis: int,
    compiled: Compiled = None,
) -> tuple[Array, Array, Array]:
    axis = axis_of(begin_norm_axis, x.ndim)
    outer, size = x.shape[:axis], math.prod(x.shape[axis:])
    rows = x.reshape(math.prod(outer), size)
    if compiled and compiled.takes(x, scale, bias):
        gain = np.ones(size, x.dtype) if scale is None else scale
        given = (rows, gain, np.zeros(size, x.dtype) if bias is None else bias)
        result, mean, variance = compiled.by_rows("layer_norm", "mccMRR", *given, numbers=[epsilon])
        return result.reshape(x.shape), mean.reshape(outer), variance.reshape(outer)
    mean, variance, result = moments(rows, (1,))
    result *= 1 / np.sqrt(variance + epsilon)
    if scale is not None:
        result *= scale.ravel()
    if bias is not None:
        result += bias.ravel()
    return result.reshape(x.shape), mean.reshape(outer), variance.reshape(outer)


@kernel(pd_op.GroupNormOp, fresh=True)
def group_norm(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    *,
    epsilon: float,
    groups: int,
    data_format: str,
) -> tuple[Array, Array, Array]:
    image = np.moveaxis(x, -1, 1) if channels_last(data_format) else x
    grouped = image.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    mean, variance, result = moments(grouped, (2,))
    result *= 1 / np.sqrt(variance + epsilon)
    result = result.reshape(image.shape)
    if scale is not None:
        result *= per_channel(scale, result, "NCHW")
    if bias is not None:
        result += per_channel(bias, result, "NCHW")
    result = np.moveaxis(result, 1, -1) if channels_last(data_format) else result
    return result, mean[..., 0], variance[..., 0]


@kernel(pd_op.InstanceNormOp, fresh=True)
def instance_norm(
    x: Array, scale: Array | None, bias: Array | None, *, epsilon: float
) -> tuple[Array, Array, Array]:
    mean, variance, result = moments(x, tuple(range(2, x.ndim)))
    inverse = 1 / np.sqrt(variance + epsilon)
    result *= inverse
    if scale is not None:
        result *= per_channel(scale, result, "NCHW")
    if bias is not None:
        result += per_channel(bias, result, "NCHW")
    return result, mean.ravel(), inverse.ravel()


@kernel(pd_op.AffineChannelOp, fresh=True)
def affine_channel(x: Array, scale: Array, bias: Array, *, op: pd_op.AffineChannelOp) -> Array:
    result = x * per_channel(scale, x, op.channel_format)
    result += per_channel(bias, x, op.channel_format)
    return result
