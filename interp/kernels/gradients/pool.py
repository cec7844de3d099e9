"""The gradients of pooling and resizing, channels-last."""

import math
from itertools import product
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.dialects.pd_op.window import Window
from xpir.interp.compiled import Compiled
from xpir.interp.kernels.conv import patches
from xpir.interp.kernels.gradients.conv import inside
from xpir.interp.kernels.interpolate import axis_taps
from xpir.interp.kernels.pool import adaptive_bounds, window_areas
from xpir.interp.layout import from_channels_last, padded, to_channels_last
from xpir.interp.registry import kernel


@kernel(pd_op.Pool2dGradOp, fresh=True)
def pool_grad(
    x: Array, out: Array, g: Array, kernel_size: Ints, *, op: Any, compiled: Compiled = None
) -> Array:
    """Of several equal maxima, the first gets the gradient."""
    image, out, g = (to_channels_last(array, op.data_format) for array in (x, out, g))
    maximum = op.pooling_type == "max"
    if op.global_pooling or op.adaptive:
        result = _adaptive(image, g, maximum)
    else:
        sizes = image.shape[1:-1], kernel_size
        window = Window.over(*sizes, op.strides, op.paddings, op.padding_algorithm)
        if not maximum:
            g = g / window_areas(window, g.shape[1:-1], op.exclusive).astype(g.dtype)
        if compiled and x.ndim == 4 and compiled.takes(image, out, g):
            result = compiled.pool_gradient(image, out, g, window, maximum)
        else:
            result = _sliding(image, out, np.ascontiguousarray(g), window, maximum)
    return from_channels_last(result, op.data_format)


@kernel(pd_op.Pool3dGradOp, fresh=True)
def pool3d_grad(x: Array, out: Array, g: Array, *, op: Any) -> Array:
    return pool_grad(x, out, g, op.kernel_size, op=op)


def add_at_pixels(x: Array, images: Array, pixels: Array, g: Array) -> Array:
    """For `g` [rows, channels, ...], from the image of each row and the pixel of each element."""
    planes = images[:, None] * x.shape[1] + np.arange(x.shape[1])
    first = np.expand_dims(planes * math.prod(x.shape[2:]) + 1, tuple(range(2, g.ndim)))
    sums = np.bincount(np.where(pixels < 0, 0, first + pixels).ravel(), g.ravel(), x.size + 1)
    return sums[1:].reshape(x.shape).astype(g.dtype)


@kernel(pd_op.MaxPool2dWithIndexGradOp, pd_op.MaxPool3dWithIndexGradOp, fresh=True)
def max_pool_with_index_grad(x: Array, mask: Array, g: Array) -> Array:
    return add_at_pixels(x, np.arange(len(x)), mask, g)


def _adaptive(image: Array, g: Array, maximum: bool) -> Array:
    result = np.zeros(image.shape, g.dtype)
    bounds = map(adaptive_bounds, image.shape[1:-1], g.shape[1:-1])
    for position, box in zip(np.ndindex(g.shape[1:-1]), product(*bounds), strict=True):
        index = (slice(None), *(slice(start, end) for start, end in box))
        target, share = result[index], g[:, *position][:, *[None] * len(box)]
        count = math.prod(target.shape[1:-1])
        if maximum:
            first = image[index].reshape(len(g), count, g.shape[-1]).argmax(1, keepdims=True)
            target += share * (first == np.arange(count)[:, None]).reshape(target.shape)
        else:
            target += share / count
    return result


def _sliding(image: Array, out: Array, g: Array, window: Window, maximum: bool) -> Array:
    positions = g.shape[1:-1]
    padding = window.covering_padding(positions)
    sizes = (size + sum(pads) for size, pads in zip(window.image, padding, strict=True))
    canvas = np.zeros((len(g), *sizes, g.shape[-1]), g.dtype)
    targets = patches(canvas, window, positions)
    overlaps = any(size > stride for size, stride in zip(window.size, window.strides, strict=True))
    if maximum:
        sources = patches(padded(image, padding, np.nan), window, positions)
        unclaimed = np.ones(g.shape, bool)
    for tap in np.ndindex(window.size):
        share = g
        if maximum:
            hits = np.ascontiguousarray(sources[..., *tap, :]) == out  # pyright: ignore
            hits &= unclaimed  # pyright: ignore
            unclaimed ^= hits  # pyright: ignore
            share = hits.astype(g.dtype)
            share *= g
        if overlaps:
            targets[..., *tap, :] += share
        else:
            targets[..., *tap, :] = share
    return inside(canvas, window)


@kernel(
    pd_op.NearestInterpGradOp,
    pd_op.LinearInterpGradOp,
    pd_op.BilinearInterpGradOp,
    pd_op.TrilinearInterpGradOp,
    pd_op.BicubicInterpGradOp,
    fresh=True,
)
def interpolate_grad(x: Array, *operands: Any, op: Any) -> Array:
    """Along each axis resizing is a product with a small matrix, which is transposed here."""
    *sizes, g = operands
    image, g = to_channels_last(x, op.data_format), to_channels_last(g, op.data_format)
    per_axis = axis_taps(op.as_forward(), image.shape[1:-1], *sizes)
    for axis, taps in enumerate(per_axis, 1):
        before, count, after = g.shape[:axis], g.shape[axis], g.shape[axis + 1 :]
        matrix = np.zeros((image.shape[axis], count), g.dtype)
        for indices, weights in taps:
            matrix[indices, np.arange(count)] += 1 if weights is None else weights
        lines = g.reshape(math.prod(before), count, math.prod(after))
        g = (matrix @ lines).reshape(*before, len(matrix), *after)
    return from_channels_last(g if per_axis else g.copy("K"), op.data_format)
