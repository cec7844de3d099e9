"""Both gradients of a convolution are matrix products on channels-last patches."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.dialects.pd_op.window import Window
from xpir.interp.compiled import Compiled
from xpir.interp.kernels.conv import conv, geometry, has_contiguous_taps, patches
from xpir.interp.kernels.gradients.common import Gradients, Wanted, only
from xpir.interp.kernels.linalg import matmul
from xpir.interp.layout import from_channels_last, padded, to_channels_last
from xpir.interp.registry import kernel

_PATCH_ELEMENTS = 1 << 17


def _window(op: Any, image: Array, filter: Array) -> Window:
    sizes = image.shape[1:-1], filter.shape[2:]
    return geometry(*sizes, op.strides, op.paddings, op.padding_algorithm, op.dilations)[0]


def _correlate(
    image: Array, filter: Array, window: Window, groups: int, compiled: Compiled = None
) -> Array:
    return conv(
        image,
        filter,
        strides=window.strides,
        paddings=tuple(pad for pads in window.padding for pad in pads),
        padding_algorithm="EXPLICIT",
        dilations=window.dilations,
        groups=groups,
        data_format="NHWC",
        compiled=compiled,
    )


def _pieces(view: Array) -> Iterator[slice]:
    """Runs of images whose patches stay in the cache."""
    count = max(1, _PATCH_ELEMENTS // max(math.prod(view.shape[1:]), 1))
    return (slice(start, start + count) for start in range(0, len(view), count))


def _by_group(x: Array, groups: int, leading: int) -> Array:
    """[groups, the first `leading` axes, all other axes]. The channels are last."""
    grouped = np.moveaxis(x.reshape(*x.shape[:-1], groups, x.shape[-1] // groups), -2, 0)
    return grouped.reshape(groups, math.prod(x.shape[:leading]), -1)


def filter_gradient(
    image: Array, g: Array, window: Window, groups: int, compiled: Compiled = None
) -> Array:
    positions, g = g.shape[1:-1], np.ascontiguousarray(g)
    view = patches(image := padded(image, window.covering_padding(positions)), window, positions)
    suits = has_contiguous_taps(window, groups) and len(image) == len(g)
    if compiled and suits and compiled.takes(image, g):
        return compiled.filter_gradient(image, g, window)
    inputs, outputs = image.shape[-1] // groups, g.shape[-1] // groups
    if compiled and inputs == outputs == 1 and g.ndim == 4 and compiled.takes(image, g):
        taps = compiled.depthwise.filter_gradient(g, image, window)
        return np.ascontiguousarray(taps.transpose(2, 0, 1)[:, None])
    result = np.zeros((groups, outputs, math.prod(window.size) * inputs), g.dtype)
    if groups > 1 and inputs == outputs == 1:
        # Summing along a row last lets numpy's inner loop run over a whole row of pixels.
        axes = list(range(g.ndim))
        for index, tap in enumerate(np.ndindex(window.size)):
            result[:, 0, index] = np.einsum(view[..., *tap, :], axes, g, axes, axes[-2:]).sum(0)
    elif g.size:
        for piece in _pieces(view):
            rows = _by_group(view[piece], groups, g.ndim - 1)
            result += matmul(_by_group(g[piece], groups, g.ndim - 1).mT, rows, compiled=compiled)
    return np.ascontiguousarray(np.moveaxis(result.reshape(-1, *window.size, inputs), -1, 1))


def image_gradient(
    g: Array, filter: Array, window: Window, groups: int, compiled: Compiled = None
) -> Array:
    inputs, outputs = filter.shape[1], len(filter) // groups
    grouped = filter.reshape(groups, outputs, inputs, *window.size)
    margins = tuple(
        (extent - 1 - before, extent - 1 - after)
        for extent, (before, after) in zip(window.extent, window.padding, strict=True)
    )
    is_cheap = outputs <= 2 * inputs or (compiled and has_contiguous_taps(window, groups))
    if set(window.strides) == {1} and min(map(min, margins)) >= 0 and is_cheap:
        mirrored = np.flip(grouped.swapaxes(1, 2), tuple(range(3, grouped.ndim)))
        mirrored = mirrored.reshape(groups * inputs, outputs, *window.size)
        return _correlate(g, mirrored, replace(window, padding=margins), groups, compiled)

    # Otherwise each tap's share is added to the pixels that it was read from.
    padding = window.covering_padding(g.shape[1:-1])
    sizes = [size + sum(pads) for size, pads in zip(window.image, padding, strict=True)]
    shape = (len(g), *sizes, groups * inputs)
    if compiled and inputs == outputs == 1 and g.ndim == 4 and compiled.takes(g, filter):
        taps = filter[:, 0].transpose(1, 2, 0)
        return inside(compiled.depthwise.image_gradient(g, taps, window, shape), window)
    canvas = np.zeros(shape, g.dtype)
    view = patches(canvas, window, g.shape[1:-1])
    taps = np.ascontiguousarray(np.moveaxis(grouped, (0, 1, 2), (-3, -2, -1)))
    for piece in _pieces(view) if g.size else ():
        part = g[piece] if inputs == outputs == 1 else _by_group(g[piece], groups, g.ndim - 1)
        for tap in np.ndindex(window.size):
            target = view[piece][..., *tap, :]
            if inputs == outputs == 1:
                target += part * taps[tap].ravel()
            else:
                shares = matmul(part, taps[tap], compiled=compiled)
                target += shares.swapaxes(0, 1).reshape(target.shape)
    return inside(canvas, window)


def inside(canvas: Array, window: Window) -> Array:
    """A channels-last image without its border."""
    bounds = zip(window.image, window.padding, strict=True)
    return np.ascontiguousarray(canvas[:, *(slice(pad, pad + size) for size, (pad, _) in bounds)])


@kernel(pd_op.Conv2dGradOp, pd_op.DepthwiseConv2dGradOp, pd_op.Conv3dGradOp, fresh=True)
def conv_grad(
    x: Array, filter: Array, g: Array, *, op: Any, wanted: Wanted, compiled: Compiled = None
) -> Gradients:
    layout, groups = op.data_format, op.groups
    image, g = to_channels_last(x, layout), to_channels_last(g, layout)
    window = _window(op, image, filter)
    return only(
        wanted,
        lambda: from_channels_last(image_gradient(g, filter, window, groups, compiled), layout),
        lambda: filter_gradient(image, g, window, groups, compiled),
    )


@kernel(
    pd_op.Conv2dTransposeGradOp,
    pd_op.DepthwiseConv2dTransposeGradOp,
    pd_op.Conv3dTransposeGradOp,
    fresh=True,
)
def conv_transpose_grad(
    x: Array,
    filter: Array,
    g: Array,
    output_size: Ints = (),
    *,
    op: Any,
    wanted: Wanted,
    compiled: Compiled = None,
) -> Gradients:
    """It is the transpose of a convolution from `g` to `x`."""
    layout, groups = op.data_format, op.groups
    image, g = to_channels_last(x, layout), to_channels_last(g, layout)
    sizes = image.shape[1:-1], filter.shape[2:]
    window = Window.over(*sizes, op.strides, op.paddings, op.padding_algorithm, op.dilations)
    padding = tuple(
        (before, max(0, spread + after - size))
        for size, spread, (before, after) in zip(
            g.shape[1:], window.spread(), window.padding, strict=False
        )
    )
    window = replace(window, image=g.shape[1:-1], padding=padding)

    def by_x() -> Array:
        result = _correlate(g, filter, window, groups, compiled)
        return from_channels_last(result[*map(slice, image.shape)], layout)

    return only(wanted, by_x, lambda: filter_gradient(g, image, window, groups, compiled))
