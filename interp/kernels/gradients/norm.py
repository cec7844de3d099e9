import math
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import Array, Ints
from xpir.interp.compiled import Compiled
from xpir.interp.kernels.gradients.common import Gradients, Wanted, summed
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
    compiled: Compiled = None,
) -> Gradients:
    from_batch, data_format = op.as_forward().uses_batch_statistics, op.data_format
    mean, inverse = _used_statistics(op.as_forward(), running_mean, running_variance, mean, inverse)
    share = mean.size / max(x.size, 1)
    factor = inverse if scale is None else inverse * scale.ravel()
    image = to_channels_last(x, data_format)
    if compiled and from_batch and image.flags.c_contiguous and compiled.takes(x, g, mean, factor):
        given = (image, np.ascontiguousarray(to_channels_last(g, data_format)), mean)
        products, bias_grad = compiled.by_rows("batch_norm_sums", "mmcSS", *given)
        terms = (products * inverse * inverse * share, bias_grad * share, factor)
        (result,) = compiled.by_rows("batch_norm_grad", "mmccccM", *given, *terms)
        result = from_channels_last(result, data_format)
        return result, _shaped_as(scale, products * inverse), _shaped_as(bias, bias_grad)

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
            centred *= spread(scale_grad * inverse * share)
            centred += spread(bias_grad * share)
            g = np.subtract(g, centred, out=result)
        np.multiply(g, spread(factor), out=result)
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
    compiled: Compiled = None,
) -> Gradients:
    shape = mean.size, math.prod(x.shape[axis_of(begin_norm_axis, x.ndim) :])
    if compiled and compiled.takes(x, g, scale, mean.ravel(), variance.ravel()):
        gain = np.ones(shape[1], x.dtype) if scale is None else scale
        given = (x.reshape(shape), g.reshape(shape), gain, mean.ravel(), variance.ravel())
        x_grad, *sums = compiled.by_rows("layer_norm_grad", "mmcrrMSS", *given, numbers=[epsilon])
        return x_grad.reshape(x.shape), *map(_shaped_as, (scale, bias), sums)
    g, inverse = g.reshape(shape), 1 / np.sqrt(variance.reshape(-1, 1) + epsilon)
    normalised = x.reshape(shape) - mean.reshape(-1, 1)
    normalised *= inverse
    scale_grad, bias_grad = summed(g * normalised, (0,)), summed(g, (0,))
    x_grad = _standardized_grad(
        normalised, inverse, g if scale is None else g * scale.ravel(), (1,)
    )
    return x_grad.reshape(x.shape), _shaped_as(scale, scale_grad), _shaped_as(bias, bias_grad)
